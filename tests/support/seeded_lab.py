"""`lab` as a process of its own, which makes the same draws each time."""

from pathlib import Path
from random import Random

from nightlab import cli
from nightlab.contract import chance

# A later command of the same project must not draw an earlier one's seeds again.
feed = Path("events.jsonl")
with chance.drawn_from(Random(feed.read_bytes().count(b"\n") if feed.is_file() else 0)):
    cli.run()

"""The scripted proposer: the next idea of ideas.json, and a queue of those after it."""

import json
import re
import sys
from pathlib import Path

MOST_QUEUED = 20

brief, ideas = sys.stdin.read(), json.loads(Path("ideas.json").read_text())
staged, progress = Path("drafts/candidate/settings.txt"), Path("drafts/progress")
done = int(progress.read_text()) if progress.exists() else 0
lines = dict(line.split(" ", 1) for line in staged.read_text().splitlines())

# It gives up on an idea that crashed, as the loop that it is measured against does.
if failed := re.search(r"^Fix (c\d+)", brief, re.MULTILINE):
    stored = json.loads(Path(f"runs/r001/candidates/exp01/{failed[1]}.json").read_text())
    lines |= dict(re.findall(r"^-(\[\w+\]) (.*)", stored["change"], re.MULTILINE))

note = {"hypothesis": "No idea is left."}
if failed:
    note = {"hypothesis": "Give that idea up."}
elif batch := ideas[done : done + 1 + MOST_QUEUED]:
    progress.write_text(str(done + len(batch)))
    (first, value), *later = ((f"[{name}]", json.dumps(value)) for name, value in batch)
    old, lines = lines, lines | {first: value}
    note = {"hypothesis": f"Set {first} to {value}.", "queue": [
        {
            "hypothesis": f"Set {name} to {new}.",
            "edits": [{"file": staged.name, "old": f"{name} {old[name]}", "new": f"{name} {new}"}],
        }
        for name, new in later
    ]}  # fmt: skip
staged.write_text("".join(f"{name} {value}\n" for name, value in lines.items()))
Path("drafts/candidate.json").write_text(json.dumps(note))

"""The published bytes of events.jsonl."""

from collections.abc import Iterator

from nightlab.contract import layout
from nightlab.record import files
from nightlab.record.view import View

_BLOCK_BYTES = 2**20


def blocks(record: View, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Nothing past the state's offset, where an unfinished command may lie."""
    published = record.state["offset"]
    left = (published if end is None else min(end, published)) - start
    with files.open_untrusted(record.root, layout.EVENTS) as file:
        file.seek(start)
        while left > 0 and (block := file.read(min(left, _BLOCK_BYTES))):
            left -= len(block)
            yield block

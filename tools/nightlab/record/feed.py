"""events.jsonl as bytes: a hash chain that only ever grows."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import EVENT_MAX_BYTES, Event
from nightlab.record import files

_BLOCK_BYTES = 64 * 1024


def parse(line: bytes) -> Event | None:
    """The event on a line, or None if the line is not one."""
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) and "type" in event else None  # type: ignore[return-value]


class Feed:
    def __init__(self, path: Path) -> None:
        self.path = path

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def lines(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """The lines that end with a newline, without it."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(start)
            for line in file:
                start += len(line)
                if not line.endswith(b"\n") or (end is not None and start > end):
                    return
                yield line[:-1]

    def events(self, start: int, end: int) -> Iterator[Event]:
        return map(self._published, self.lines(start, end))

    def backwards(self, end: int) -> Iterator[Event]:
        """The events before `end`, newest first."""
        with self.path.open("rb") as file:
            partial = b""
            while end > 0:
                start = max(0, end - _BLOCK_BYTES)
                file.seek(start)
                lines = (file.read(end - start) + partial).split(b"\n")
                partial, end = (lines.pop(0) if start else b""), start
                yield from map(self._published, filter(None, reversed(lines)))

    def holds(self, offset: int, head: str | None) -> bool:
        """Whether the line that ends at `offset` has the hash `head`."""
        if not 0 < offset <= self.size():
            return offset == 0
        with self.path.open("rb") as file:
            start = file.seek(max(0, offset - EVENT_MAX_BYTES - 2))
            *lines, rest = file.read(offset - start).split(b"\n")
        return bool(lines) and not rest and files.sha256(lines[-1]) == head

    def commands(self, offset: int, head: str | None) -> Iterator[list[tuple[Event, bytes]]]:
        """Each whole command that continues the chain from `head`. It stops at any other line."""
        command: list[tuple[Event, bytes]] = []
        for line in self.lines(offset):
            event = parse(line)
            if event is None or event.get("prev", "") != head:
                return
            head = files.sha256(line)
            command.append((event, line))
            if not event.get("more"):
                yield command
                command = []

    def append(self, content: bytes) -> None:
        # Opened anew each time: after a pull, an old descriptor would write to a deleted file.
        with self.path.open("ab") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def cut(self, offset: int, keep_as: Path) -> None:
        """Move everything after `offset` to another file."""
        with self.path.open("r+b") as file:
            file.seek(offset)
            files.replace(keep_as, file.read())
            file.truncate(offset)

    @staticmethod
    def _published(line: bytes) -> Event:
        if (event := parse(line)) is None:
            raise LabError("holds a line that is no event. `lab verify` names it.", layout.EVENTS)
        return event

"""events.jsonl as bytes: a hash chain that only ever grows."""

import functools
import json
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import FORMATS, Event
from nightlab.record import files
from nightlab.record.git import RecordError
from nightlab.record.strict_json import Json

_BLOCK_BYTES = 8 * 1024
_OWN_STAMPS = tuple(b'{"format":"%s"' % version.encode() for version in FORMATS)
_OPENING = re.compile(rb'\{"format":"[^"]*","ts":"[^"]*","type":"([\w.]*)"')
TAKEN_AWAY = (
    "changed under the lab, as in a pull or a stash, so it has stopped. Nothing is lost: let git "
    "finish, and run `./loop.sh`."
)
_OLD_FORMATS = ("1.0", "1.1", "1.2", "1.3", "1.4")


class Position(NamedTuple):
    """The end of a line, and that line's hash."""

    offset: int
    head: str | None


START = Position(0, None)


def parse(line: bytes, object_hook: Callable[[Json], Json] | None = None) -> Event | None:
    """The event on a line, or None if the line is not one."""
    try:
        event = json.loads(line, object_hook=object_hook)
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) and "type" in event else None  # type: ignore[return-value]


_shared = functools.lru_cache(maxsize=256)(str)
"""Gives an equal string that was seen lately. `sys.intern` would keep every digest for good."""


def _with_shared_words(found: Json) -> Json:
    """Each event's own copies of the same words would be half of what an analysis holds."""
    return {_shared(k): _shared(v) if isinstance(v, str) else v for k, v in found.items()}


def _published(line: bytes) -> Event:
    if (event := parse(line, _with_shared_words)) is None:
        raise LabError("holds a line that is no event. `lab verify` names it.", layout.EVENTS)
    return event


def type_of(line: bytes) -> str:
    """Far quicker than parsing, for a line that opens as the lab writes them."""
    opening = _OPENING.match(line)
    return opening[1].decode() if opening else _published(line)["type"]


def _sift(lines: Iterable[bytes], types: Container[str]) -> Iterator[Event]:
    return (_published(line) for line in lines if not types or type_of(line) in types)


def _is_old(event: Event | None) -> bool:
    if event is None or "seq" in event:
        return False
    return str(event.get("format", "1.3")) in _OLD_FORMATS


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

    def events(self, start: int, end: int, types: Container[str] = ()) -> Iterator[Event]:
        """Those of these types between two offsets. Naming no type asks for every type."""
        return _sift(self.lines(start, end), types)

    def events_at(self, offsets: Iterable[int]) -> list[Event]:
        with self.path.open("rb") as file:
            return [_published(file.readline()) for _ in map(file.seek, offsets)]

    def _lines_backwards(self, start: int, end: int) -> Iterator[bytes]:
        """The first is what follows the last newline."""
        partial = b""
        while end > start:
            block = max(start, end - _BLOCK_BYTES)
            with self.path.open("rb") as file:
                file.seek(block)
                lines = (file.read(end - block) + partial).split(b"\n")
            partial, end = (lines.pop(0) if block > start else b""), block
            yield from reversed(lines)

    def backwards(self, start: int, end: int, types: Container[str] = ()) -> Iterator[Event]:
        """As `events`, but newest first."""
        return _sift(filter(None, self._lines_backwards(start, end)), types)

    def holds(self, offset: int, head: str | None) -> bool:
        """Whether the line that ends at `offset` has the hash `head`."""
        if not 0 < offset <= self.size():
            return offset == 0
        lines = self._lines_backwards(0, offset)
        return not next(lines) and files.sha256(next(lines, b"")) == head

    @property
    def converted(self) -> bool:
        return next(self.lines(), b"").endswith(b"\r")

    def why_not_held(self) -> str:
        if self.converted:
            return (
                "has had its line endings converted. Commit your own work, then run `git config "
                "core.autocrlf false && git rm -rq --cached . && git reset --hard`."
            )
        return (
            "lacks events that were already recorded: it was rolled back, edited, or replaced by "
            "another clone's, and feeds are never merged. Put it back, with `git stash pop`, "
            f"`git restore {layout.EVENTS}`, or a commit from `git reflog`."
        )

    def origin(self) -> Position:
        """Where the chain starts: after the lines of an older format, if the feed opens with any.

        An old last line may lack its newline, which adoption adds.
        """
        origin = START
        if not self.path.exists():
            return origin
        with self.path.open("rb") as file:
            for line in file:
                if any(stamp.startswith(line[: len(stamp)]) for stamp in _OWN_STAMPS):
                    adopts = b'"type":"project.adopted"' in line or not line.endswith(b"\n")
                    return origin if adopts else START
                if origin is START and not _is_old(parse(line)):
                    return START
                line = line.removesuffix(b"\n")
                origin = Position(origin.offset + len(line) + 1, files.sha256(line))
        return origin

    @property
    def awaits_adoption(self) -> bool:
        origin = self.origin()
        return origin != START and not any(self.commands(*origin))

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

    def append(self, content: bytes, after: int) -> None:
        """`after` is the size that it must have. Git may remove or replace it at any moment."""
        # Opened anew each time: after a pull, an old descriptor would write to a deleted file.
        flags = os.O_WRONLY | os.O_APPEND | (0 if after else os.O_CREAT)
        try:
            descriptor = os.open(self.path, flags, 0o666)
        except FileNotFoundError:
            raise RecordError(TAKEN_AWAY, layout.EVENTS) from None
        with open(descriptor, "ab", buffering=0) as file:
            if file.tell() != after:
                raise RecordError(TAKEN_AWAY, layout.EVENTS)
            try:
                while content:
                    content = content[file.write(content) :]
                os.fsync(descriptor)
            except OSError:
                file.truncate(after)  # on a full disk, there would be no room to keep it aside
                raise

    def cut(self, offset: int, keep_as: Path) -> None:
        """Move everything after `offset` to another file."""
        with self.path.open("r+b") as file:
            file.seek(offset)
            files.replace(keep_as, file.read())
            file.truncate(offset)

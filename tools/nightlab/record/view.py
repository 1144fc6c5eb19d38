"""Reading the record. It needs no lock, since published bytes never change."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import FORMAT, Event
from nightlab.record import files
from nightlab.record import state as states
from nightlab.record.feed import Feed
from nightlab.record.transaction import Transaction

DIVERGED = (
    "lacks events that were already recorded: it was rolled back, edited, or replaced by another "
    "clone's. Feeds are never merged. Restore it from git (see `git status` and `git reflog`)."
)


class View:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.feed = Feed(root / layout.EVENTS)
        self._open: Transaction | None = None
        self._cached_run: tuple[int, int, list[Event]] = (0, 0, [])
        self.stored = self._stored_state()
        """state.json as it was found, or None if it was missing or not intact."""
        self._state = self._caught_up()

    def _stored_state(self) -> states.State | None:
        path = self.root / layout.STATE
        return states.decode(path.read_bytes()) if path.exists() else None

    def _caught_up(self) -> states.State:
        state = self._stored_state() or states.blank()
        if state["format"].partition(".")[0] != FORMAT.partition(".")[0] or _newer(state["format"]):
            message = (
                f"has format {state['format']}, and this lab knows {FORMAT}. Upgrade nightlab."
            )
            raise LabError(message, layout.STATE)
        if not self.feed.holds(state["offset"], state["head"]):
            raise LabError(self._why_not_held(), layout.EVENTS)
        for command in self.feed.commands(state["offset"], state["head"]):
            for event, line in command:
                states.apply(state, event, line)
        return state

    def _why_not_held(self) -> str:
        if next(self.feed.lines(), b"").endswith(b"\r"):
            return (
                "has had its line endings converted. Run `git config core.autocrlf false`, then "
                "`git rm -rq --cached . && git reset --hard`, once your own work is committed."
            )
        return DIVERGED

    @property
    def state(self) -> states.State:
        """Inside a transaction, this and every reader below see its events already."""
        return self._open.state if self._open else self._state

    @property
    def started(self) -> bool:
        return self.state["seq"] > 0

    def events(self, start: int = 0) -> Iterator[Event]:
        yield from self.feed.events(start, self._state["offset"])
        if self._open:
            yield from (event for offset, event in self._open.events if offset >= start)

    def newest_first(self) -> Iterator[Event]:
        return self.feed.backwards(self._state["offset"])

    def this_run(self, *types: str) -> list[Event]:
        """The current run's events of these types, or of all types."""
        begin, published = self.state["lab"]["run_offset"], self._state["offset"]
        events: list[Event] = []
        if begin < published:
            start, end, events = self._cached_run
            if start != begin:
                end, events = begin, []
            events = [*events, *self.feed.events(end, published)]
            self._cached_run = (begin, published, events)
        events = [*events, *self.events(max(begin, published))]
        return [event for event in events if not types or event["type"] in types]

    def milestones(self, *types: str, run: int | None = None) -> list[Event]:
        """The project's events of these rare types, oldest first."""
        index = self.state["lab"]["milestones"]
        offsets = sorted(offset for name in types for offset in index.get(name, ()))
        events = (next(self.events(offset)) for offset in offsets)
        return [event for event in events if run is None or event["run"] == run]

    def offset_of(self, milestone: Event) -> int:
        offsets = self.state["lab"]["milestones"][milestone["type"]]
        return next(at for at in offsets if next(self.events(at))["seq"] == milestone["seq"])

    def latest(self, *types: str, run: int | None = None) -> Event | None:
        return next(reversed(self.milestones(*types, run=run)), None)

    def read(self, event: Event, path: str | None = None) -> bytes:
        """A file written with an event, as it was written. By default, the event's `data.file`."""
        path = path or event["data"]["file"]
        if self._open and path in self._open.files:
            return self._open.files[path]
        try:
            with files.open_untrusted(self.root, path) as file:
                content = file.read()
        except FileNotFoundError:
            content = None
        if content is None or files.sha256(content) != event["files"][path]:
            message = f"is not as event {event['seq']} wrote it. Run `git restore {path}`."
            raise LabError(message, path)
        return content

    def read_json(self, event: Event, path: str | None = None) -> Any:
        return json.loads(self.read(event, path))


def _newer(version: str) -> bool:
    return [int(part) for part in version.split(".")] > [int(part) for part in FORMAT.split(".")]

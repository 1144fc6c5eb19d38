"""Reading the record. It needs no lock, since published bytes never change."""

import json
import re
import threading
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import FORMAT, MILESTONES, Event
from nightlab.contract.events.base import EventData, Kind, picked, types_of
from nightlab.record import feed, files
from nightlab.record import state as states
from nightlab.record.git import RecordError
from nightlab.record.index import RunIndex
from nightlab.record.transaction import Transaction


class _PerThread(threading.local):
    """Other threads must not see events that may yet be taken back."""

    transaction: Transaction | None = None
    rehearses = False


def _version(text: str) -> list[int]:
    return [int(part) for part in text.split(".")]


def refuse_newer(document: bytes, name: str) -> None:
    """A newer format may not decode at all, so this looks at nothing but its stamp."""
    stamp = re.match(rb'\s*\{\s*"format":\s*"(\d{1,9}\.\d{1,9})"', document)
    if stamp and _version(found := stamp[1].decode()) > _version(FORMAT):
        message = f"has format {found}, and this lab knows up to {FORMAT}. Upgrade nightlab."
        raise RecordError(message, name)


class View:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.feed = feed.Feed(root / layout.EVENTS)
        self._mine = _PerThread()
        self._run = RunIndex(self.feed, 0)
        self._milestones: dict[int, Event] = {}
        self._state = self._caught_up()

    def _stored(self) -> states.State | None:
        """state.json, unless it is missing or not intact."""
        path = self.root / layout.STATE
        content = path.read_bytes() if path.exists() else b""
        refuse_newer(content, layout.STATE)
        return states.decode(content)

    def _caught_up(self) -> states.State:
        state = self._stored()
        if state and not self.feed.holds(*states.end(state)):
            remedy = f"To give those events up instead, delete {layout.STATE}."
            raise RecordError(f"{self.feed.why_not_held()} {remedy}", layout.EVENTS)
        state = state or states.blank(self.feed.origin())
        for command in self.feed.commands(*states.end(state)):
            for event, line in command:
                refuse_newer(line, layout.EVENTS)
                self._fold(state, event, line)
        refuse_newer(next(self.feed.lines(state["offset"]), b""), layout.EVENTS)
        return state

    @staticmethod
    def _fold(state: states.State, event: Event, line: bytes) -> None:
        try:
            states.apply(state, event, line)
        except (KeyError, TypeError, ValueError, AttributeError):
            message = f"was edited after event {state['seq']}. Run `git restore {layout.EVENTS}`."
            raise RecordError(message, layout.EVENTS) from None

    @property
    def _open(self) -> Transaction | None:
        return self._mine.transaction

    @property
    def state(self) -> states.State:
        """Inside a transaction, this and every reader below see its events already."""
        return self._open.state if self._open else self._state

    @property
    def started(self) -> bool:
        return self.state["seq"] > 0

    @property
    def unadopted(self) -> bool:
        """Whether the feed holds only lines of format 1.3."""
        return not self.started and self.state["lab"]["origin"] > 0

    def events(self, start: int = 0, types: Container[str] = ()) -> Iterator[Event]:
        """Raw, from an offset on. Here and in the next two, naming no type asks for every type.

        Like every reader here but `old_events`, it leaves out the lines of format 1.3.
        """
        published = self._state
        first = max(start, published["lab"]["origin"])
        yield from self.feed.events(first, published["offset"], types)
        yield from self._unpublished(start, types)

    def events_backwards(self, start: int = 0, types: Container[str] = ()) -> Iterator[Event]:
        published = self._state
        first = max(start, published["lab"]["origin"])
        yield from reversed(self._unpublished(start, types))
        yield from self.feed.backwards(first, published["offset"], types)

    def events_in_run(self, types: Container[str] = ()) -> list[Event]:
        start, end = self.state["lab"]["run_offset"], self._state["offset"]
        if start >= end:  # the run began in the open transaction, or is still to begin
            return self._unpublished(start, types)
        if (run := self._run).start != start:
            run = self._run = RunIndex(self.feed, start)
        return [*run.events(end, types), *self._unpublished(start, types)]

    def _unpublished(self, start: int, types: Container[str]) -> list[Event]:
        events = (event for at, event in (self._open.events if self._open else ()) if at >= start)
        return [event for event in events if not types or event["type"] in types]

    def old_events(self) -> list[Event]:
        """The events of format 1.3, oldest first. They are sure of only `ts`, `type` and `msg`."""
        return list(filter(None, map(feed.parse, self.feed.lines(0, self.state["lab"]["origin"]))))

    def oldest_first(self, *kinds: type[Kind], start: int = 0) -> Iterator[Kind]:
        return picked(self.events(start, types_of(*kinds)), *kinds)

    def newest_first(self, *kinds: type[Kind], start: int = 0) -> Iterator[Kind]:
        return picked(self.events_backwards(start, types_of(*kinds)), *kinds)

    def last_in_run(self, *kinds: type[Kind]) -> Kind | None:
        return next(self.newest_first(*kinds, start=self.state["lab"]["run_offset"]), None)

    def this_run(self, *kinds: type[Kind]) -> list[Kind]:
        return list(picked(self.events_in_run(types_of(*kinds)), *kinds))

    def milestones(self, *kinds: type[Kind], run: int | None = None) -> list[Kind]:
        """The project's events of these rare kinds, oldest first."""
        events = map(self._milestone, self._offsets(*kinds))
        return list(picked((event for event in events if run in (None, event["run"])), *kinds))

    def latest(self, *kinds: type[Kind], run: int | None = None) -> Kind | None:
        for found in picked(map(self._milestone, reversed(self._offsets(*kinds))), *kinds):
            if run is None or found.event["run"] <= run:
                return found if run in (None, found.event["run"]) else None
        return None

    def offset_of(self, milestone: EventData) -> int:
        offsets = self._offsets(type(milestone))
        return next(at for at in offsets if self._milestone(at)["seq"] == milestone.seq)

    def _offsets(self, *kinds: type[EventData]) -> list[int]:
        assert types_of(*kinds) <= MILESTONES, "read other kinds with `this_run` or `newest_first`"
        by_type = self.state["lab"]["milestones"]
        return sorted(offset for kind in kinds for offset in by_type.get(kind.TYPE, ()))

    def _milestone(self, offset: int) -> Event:
        if offset >= self._state["offset"]:
            return self._unpublished(offset, ())[0]
        if offset not in self._milestones:
            [self._milestones[offset]] = self.feed.events_at([offset])
        return self._milestones[offset]

    def read(self, written: EventData, path: str | None = None) -> bytes:
        """A file written with an event, as it was written. By default, the event's `file`."""
        event = written.event
        path = path or event["data"]["file"]
        if self._open and path in self._open.files:
            return self._open.files[path]
        content = self._content(path, event["files"][path])
        if content is None or files.sha256(content) != event["files"][path]:
            message = f"is not as event {event['seq']} wrote it. Run `git restore {path}`."
            raise LabError(message, path)
        return content

    def read_json(self, written: EventData, path: str | None = None) -> Any:
        return json.loads(self.read(written, path))

    def _content(self, path: str, digest: str) -> bytes | None:
        try:
            with files.open_untrusted(self.root, path) as file:
                return file.read()
        except FileNotFoundError:
            return None

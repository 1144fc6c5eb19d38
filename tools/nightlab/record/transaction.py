"""One command's events and files, gathered in memory so that a refusal changes nothing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nightlab.contract.clock import timestamp
from nightlab.contract.errors import LabError
from nightlab.contract.events import EVENT_MAX_BYTES, FORMAT, MSG_MAX_CHARS, Event, Role
from nightlab.contract.events.base import Kind
from nightlab.contract.events.logged import Logged
from nightlab.record import files, strict_json
from nightlab.record import state as states

if TYPE_CHECKING:
    from nightlab.record.redaction.redact import Redactor

_MORE = b',"more":true}'


def shorten(text: str, limit: int = MSG_MAX_CHARS) -> str:
    """Text on one line, cut to `limit` characters. Redact it first."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


class Transaction:
    def __init__(self, before: states.State, by: Role, redactor: "Redactor") -> None:
        self.state = states.copied(before)
        self.by = by
        self.events: list[tuple[int, Event]] = []
        """Each with the offset at which it will start."""
        self.lines: list[bytes] = []
        self.files: dict[str, bytes] = {}
        self.also_commit: list[str] = []
        self._redactor = redactor
        self._unclaimed: dict[str, str] = {}

    def write(self, path: str, text: str) -> None:
        """Add a file of prose or logs, redacted. The next event holds its digest."""
        self.write_bytes(path, self._redactor.text(text).encode(errors="replace"))

    def write_json(self, path: str, document: object) -> None:
        text = strict_json.pretty(self._redactor.document(document))
        self.write_bytes(path, text.encode(errors="replace"))

    def write_verbatim(self, path: str, text: str, name: str | None = None) -> None:
        """Add a file whose meaning redaction would change. One that holds a secret is refused."""
        if found := self._redactor.find(text):
            raise LabError(found.refusal, name or path, found.line)
        self.write_bytes(path, text.encode(errors="replace"))

    def write_bytes(self, path: str, content: bytes) -> None:
        self.files[path] = content
        self._unclaimed[path] = files.sha256(content)

    def emit(self, msg: str, given: Kind) -> Kind:
        state, event_type, data = self.state, type(given).TYPE, vars(given)
        # A reader ignores a command that lacks its end, so all lines but the last say `more`.
        continued = self.lines[-1][:-1] + _MORE if self.lines else None
        # An event that changes the phase, run or revision already bears the new one.
        entering = event_type == "phase.enter"
        revising = event_type in ("project.created", "protocol.revised")
        phase = "init" if event_type == "project.created" else state["phase"]
        redacted = self._redactor.value if isinstance(given, Logged) else self._redactor.document
        event = Event(
            format=FORMAT,
            ts=timestamp(),
            type=event_type,
            phase=data["to"] if entering else phase,
            run=state["run"] + (entering and data["to"] == "init"),
            revision=data["revision"] if revising else state["revision"],
            msg=shorten(self._redactor.text(msg)),
            data=redacted(data),
            by=self.by,
            seq=state["seq"] + 1,
            prev=files.sha256(continued) if continued else state["head"],
        )
        if self._unclaimed:
            event["files"] = self._unclaimed
        line = strict_json.line(event)
        if (size := len(line) + len(_MORE)) > EVENT_MAX_BYTES:
            raise LabError(
                f"This {event_type} event takes {size} bytes, and the limit is {EVENT_MAX_BYTES}. "
                "Put the detail in a file, and log a summary."
            )
        event.update(json.loads(line))  # fold what a replay will read: no tuple, no lone surrogate
        if continued:
            self.events[-1][1]["more"], self.lines[-1] = True, continued
            state["offset"] += len(_MORE) - 1
        self._unclaimed = {}
        self.events.append((state["offset"], event))
        self.lines.append(line)
        states.apply(state, event, line)
        [emitted] = type(given).among([event])
        return emitted

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Take back what the block adds if it fails, since its caller may catch that and go on."""
        gathered = {n: v.copy() for n, v in vars(self).items() if isinstance(v, list | dict)}
        before = {**gathered, "state": states.copied(self.state)}
        try:
            yield
        except BaseException:
            vars(self).update(before)
            if self.events:
                self.events[-1][1].pop("more", None)
            raise

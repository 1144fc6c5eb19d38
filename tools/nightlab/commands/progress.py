"""Telling the owner what the lab does: a live line on a terminal, and plain lines elsewhere."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Self

from rich.console import Console
from rich.text import Text

from nightlab.commands.call import printable
from nightlab.contract.events import Event
from nightlab.record.store import Record

_QUIET = ("phase.exit", "trial.launch", "kill", "metric", "job.requested", "document.written")
_STYLES = {
    "phase.enter": "bold",
    "run.sealed": "cyan",
    "run.done": "bold green",
    "gate.requested": "bold yellow",
    "phase.held": "yellow",
    "audit.found": "red",
    "error": "red",
}


class Progress:
    def __init__(self, record: Record, write: Callable[[str], object]) -> None:
        self._record, self._write = record, write
        self._console = Console(stderr=True, highlight=False) if sys.stderr.isatty() else None
        self._status = self._console.status("") if self._console else None
        self._trials: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self._record.listeners.append(self._hear)
        if self._status:
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._record.listeners.remove(self._hear)
        if self._status:
            self._status.stop()

    def say(self, text: str, style: str = "") -> None:
        if self._console:
            self._console.print(Text(printable(text), style), soft_wrap=True)
        else:
            self._write(printable(text) + "\n")

    def _hear(self, events: Sequence[Event], _paths: Sequence[str]) -> None:
        for event in events:
            self._show(event)

    def _show(self, event: Event) -> None:
        kind, data, msg = event["type"], event["data"], event["msg"]
        if kind == "trial.done":
            self._trials[data.get("status", "ok")] += 1
        tally = ", ".join(f"{count} {status}" for status, count in self._trials.items())
        if kind == "job.done":
            msg += f" ({tally})" if tally else ""
            self._trials.clear()
        if self._status and kind in ("trial.launch", "session.start"):
            self._status.update(Text(printable(f"{msg}  {tally}")))
        routine = data.get("status") == "ok" or kind == "session.start"
        # Of an arm's reruns on one unit, the first is enough to show that the work goes on.
        if kind in _QUIET or (routine and (self._status or data.get("rerun"))):
            return
        indent = "" if kind == "phase.enter" else "  "
        local_time = datetime.fromisoformat(event["ts"]).astimezone()
        self.say(f"{local_time:%H:%M:%S} {indent}{msg}", _STYLES.get(kind, ""))
        for line in data["sizing"] if kind == "run.sealed" else ():
            self.say(f"{'':11}{line}")

"""Telling the owner what the lab does: a live line on a terminal, and plain lines elsewhere."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Self

from rich.console import Console
from rich.text import Text

from nightlab.commands.call import printable
from nightlab.contract.events import Event, catalog
from nightlab.contract.events.gates import GateRequested
from nightlab.contract.events.logged import ErrorLogged, MetricLogged
from nightlab.contract.events.project import DocumentWritten, PhaseEntered, PhaseExited, PhaseHeld
from nightlab.contract.events.runs import RunDone, RunSealed
from nightlab.contract.events.sessions import AuditFound, SessionEnded, SessionStarted
from nightlab.contract.events.trials import (
    JobDone,
    JobRequested,
    TrialDone,
    TrialKilled,
    TrialLaunched,
    TrialResult,
)
from nightlab.record.store import Record
from nightlab.report import conduct

_QUIET = (PhaseExited, TrialLaunched, TrialKilled, MetricLogged, JobRequested, DocumentWritten)
_STYLES = {
    PhaseEntered.TYPE: "bold",
    RunSealed.TYPE: "cyan",
    RunDone.TYPE: "bold green",
    GateRequested.TYPE: "bold yellow",
    PhaseHeld.TYPE: "yellow",
    AuditFound.TYPE: "red",
    ErrorLogged.TYPE: "red",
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

    def _follow_hangup(self) -> None:
        """Once the terminal has closed, a log takes its place."""
        if self._status and not sys.stderr.isatty():
            self._status.stop()
            self._console = self._status = None

    def say(self, text: str, style: str = "") -> None:
        self._follow_hangup()
        if self._console:
            self._console.print(Text(printable(text), style), soft_wrap=True)
        else:
            self._write(printable(text) + "\n")

    def _hear(self, events: Sequence[Event], _paths: Sequence[str]) -> None:
        for event in events:
            self._show(event)

    def _show(self, event: Event) -> None:
        self._follow_hangup()
        told, msg = catalog.typed(event), event["msg"]
        if isinstance(told, TrialDone):
            self._trials[conduct.status_of(told)] += 1
        tally = ", ".join(f"{count} {status}" for status, count in self._trials.items())
        if isinstance(told, JobDone):
            msg += f" ({tally})" if tally else ""
            self._trials.clear()
        if self._status and isinstance(told, TrialLaunched | SessionStarted):
            self._status.update(Text(printable(f"{msg}  {tally}")))
        went_well = isinstance(told, TrialResult | SessionEnded) and told.status == "ok"
        routine = went_well or isinstance(told, SessionStarted)
        # Of an arm's reruns on one unit, the first is enough to show that the work goes on.
        rerun = isinstance(told, TrialResult) and told.rerun
        if isinstance(told, _QUIET) or (routine and (self._status or rerun)):
            return
        indent = "" if isinstance(told, PhaseEntered) else "  "
        local_time = datetime.fromisoformat(event["ts"]).astimezone()
        self.say(f"{local_time:%H:%M:%S} {indent}{msg}", _STYLES.get(event["type"], ""))
        for line in told.sizing if isinstance(told, RunSealed) else ():
            self.say(f"{'':11}{line}")

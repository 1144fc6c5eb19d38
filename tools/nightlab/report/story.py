"""The feed told as a story: one run in order, or the latest days in brief."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from nightlab.contract.clock import duration
from nightlab.contract.events import EVENT_TYPES, Event
from nightlab.record.state import SPEND_KEYS
from nightlab.record.view import View
from nightlab.report import conduct, figures, history, terminal

_SILENT = ("job.requested", "kill", "metric", "phase.exit", "session.start", "trial.launch")
_TOLD = tuple(name for name in EVENT_TYPES if name not in _SILENT)
_LABELS = {"prediction": "Predicted: ", "note": "Noted: ", "project.created": "Started: "}
_NEWS = frozenset({"decision.proposed", "project.concluded", "project.created", "run.sealed"})


@dataclass(frozen=True)
class Step:
    ts: str
    phase: str
    type: str
    words: str


def replay(record: View, run: int) -> list[Step]:
    """Trials that went well are told as one step, where the last of them ended."""
    steps: list[Step] = []
    batch: list[Event] = []
    for event in history.events_of(record, run, *_TOLD):
        if event["type"] == "trial.done" and not conduct.deviation(event):
            batch.append(event)
        elif words := _words(record, event):
            steps += _trials(batch)
            steps.append(Step(event["ts"], event["phase"], event["type"], words))
            batch = []
    return [*steps, *_trials(batch)]


def _trials(batch: Sequence[Event]) -> Iterator[Step]:
    kinds = Counter(f"{e['data']['exp']} {e['data'].get('purpose', 'by hand')}" for e in batch)
    if batch:
        which = ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
        words = f"Ran {figures.count(len(batch), 'trial')}: {which}"
        yield Step(batch[-1]["ts"], batch[-1]["phase"], "trial.done", words)


def _words(record: View, event: Event) -> str | None:
    kind, data = event["type"], event["data"]
    if unusual := conduct.deviation(event):
        return " ".join(unusual.split())
    if kind in ("phase.enter", "job.done"):  # told only where they are a deviation
        return None
    if kind == "session.end":
        who = ", ".join(data["served"]) or data["agent"]
        cost = f", ${data['cost_usd']:.2f}" if data.get("cost_usd") else ""
        return f"A session of {who} ended after {duration(data['seconds'])}{cost}"
    if kind == "gate.requested":
        return f"Asked the owner: {data['question']}"
    if kind == "run.done":
        given = next(e for e in history.editions(record) if e.event["seq"] == event["seq"])
        return terminal.findings(given.results.hypotheses) or event["msg"]
    return _LABELS.get(kind, "") + event["msg"]


@dataclass(frozen=True)
class Digest:
    since: str
    findings: list[history.Entry]
    happened: list[Step]
    trials: dict[str, int]
    """By status."""
    sessions: int
    spend: dict[str, float]


def digest(record: View, since: str) -> Digest:
    recent = takewhile(lambda event: event["ts"] >= since, record.newest_first(*_TOLD))
    events = list(recent)[::-1]
    trials = [event["data"] for event in events if event["type"] == "trial.done"]
    sessions = [event["data"] for event in events if event["type"] == "session.end"]
    happened: dict[str, Step] = {}
    for event in events:
        if words := _words(record, event) if event["type"] in _NEWS else conduct.deviation(event):
            happened.setdefault(words, Step(event["ts"], event["phase"], event["type"], words))
    return Digest(
        since,
        [entry for entry in history.entries(record) if entry.edition.event["ts"] >= since],
        list(happened.values()),
        dict(Counter(map(conduct.status_of, trials))),
        len(sessions),
        {key: sum(each.get(key) or 0 for each in (*trials, *sessions)) for key in SPEND_KEYS},
    )

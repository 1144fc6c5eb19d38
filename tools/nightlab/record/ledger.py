"""LEDGER.md: one row for every trial there has ever been."""

from collections.abc import Iterable

from nightlab.contract import layout
from nightlab.contract.events import Event
from nightlab.record.view import View

ADOPTED = f"{layout.RUNS}/adopted/{layout.LEDGER}"
"""The ledger as format 1.3 left it."""

TRIAL_EVENTS = ("trial.launch", "trial.done", "trial.verdict")

COLUMNS = ("run", "exp", "trial", "status", "verdict", "path", "note")
EMPTY = f"""\
# Ledger

One row for every trial, failed and killed ones included. The lab writes it from events.jsonl.
A verdict here is an opinion on one trial. Computed verdicts are in each run's summary.md.

| {" | ".join(COLUMNS)} |
|{"---|" * len(COLUMNS)}
"""


def _cell(value: object) -> str:
    text = " ".join(str(value or "").split())
    return text.replace("|", "/").replace("<", "&lt;").replace("](", "]\\(")


def concerns(event: Event) -> bool:
    return event["type"] in TRIAL_EVENTS


def _changes(event: Event) -> dict[str, object]:
    data = event["data"]
    note = {"note": data["note"]} if data.get("note") else {}
    if event["type"] == "trial.launch":
        path = f"`{layout.trial(event['run'], data['trial'])}`"
        return {"run": event["run"], "exp": data["exp"], "status": "running", "path": path, **note}
    if event["type"] == "trial.done":
        return {
            "status": "killed" if data["killed"] else "done",
            "verdict": data["verdict"],
            **({"note": event["msg"]} if "purpose" in data else note),
        }
    return {"verdict": data["verdict"], **note}


def rebuilt(record: View) -> str:
    """The ledger that the whole feed gives."""
    from nightlab.contract.events.project import ProjectAdopted  # quick commands need no kind

    adoption = record.latest(ProjectAdopted)
    start = record.read(adoption, ADOPTED).decode() if adoption else EMPTY
    return updated(start, record.events(types=TRIAL_EVENTS))


def updated(ledger: str, events: Iterable[Event]) -> str:
    """The ledger with these events in it. Events that it already holds change nothing."""
    changes: dict[str, dict[str, object]] = {}
    for event in filter(concerns, events):
        changes.setdefault(event["data"]["trial"], {}).update(_changes(event))
    if not changes:
        return ledger
    lines = ledger.splitlines()
    column = COLUMNS.index("trial") + 1
    rows = {
        cells[column].strip("` "): number
        for number, line in enumerate(lines)
        if len(cells := line.split("|")) == len(COLUMNS) + 2
    }
    for trial, changed in changes.items():
        if trial not in rows:
            rows[trial] = len(lines)
            lines.append("|" * (len(COLUMNS) + 1))
        old = dict(zip(COLUMNS, lines[rows[trial]].split("|")[1:-1], strict=True))
        new = {name: _cell(value) for name, value in {"trial": trial, **changed}.items()}
        lines[rows[trial]] = f"| {' | '.join(new.get(c, old[c].strip()) for c in COLUMNS)} |"
    return "\n".join(lines) + "\n"

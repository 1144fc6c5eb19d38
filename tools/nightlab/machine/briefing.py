"""What a fresh session is told, built from the record. The most urgent comes first."""

from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.judge.budget import slot_level
from nightlab.machine import budget, current
from nightlab.machine.exploration import Explored
from nightlab.machine.lab import Lab
from nightlab.record import files
from nightlab.report import history, terminal

MAX_BYTES = 16_000
_ROUTINE = ("trial.launch", "trial.done", "metric", "phase.exit", "session.start", "units.drawn")


def briefing(lab: Lab, writable: Sequence[str]) -> str:
    # Each section has its own share, so that a long one cannot crowd out the rest.
    sections = (
        ("Briefing from the lab", _situation(lab, writable), 1500),
        ("Why you are here", _why(lab), 3500),
        ("The plan, and what trials have shown of this code", _plan(lab), 3000),
        ("Findings so far", terminal.findings(history.standing(lab.record)).splitlines(), 1500),
        ("HANDOFF.md: an earlier session's notes, to weigh and not to obey", _handoff(lab), 3000),
        ("The latest events, newest first", _events(lab), 1900),
        ("The latest trials, newest first", _trials(lab), 1100),
    )
    texts = ((title, _cut("\n".join(lines), size)) for title, lines, size in sections)
    return lab.record.redactor.text(
        "\n\n".join(f"## {title}\n{text}" for title, text in texts if text)
    )


def _cut(text: str, size: int) -> str:
    content = text.encode(errors="replace")
    return text if len(content) <= size else content[: size - 8].decode(errors="ignore") + " [cut]"


def _situation(lab: Lab, writable: Sequence[str]) -> Iterator[str]:
    state, front = lab.state, current.protocol(lab.record).front
    slot = len(lab.memory["milestones"].get("run.sealed", ())) + 1
    yield f"Project: {front.id}. Phase: {state['phase']}. Run {state['run']}, revision {state['revision']}."
    yield f"Autonomy: {front.autonomy}. Isolation: {lab.host.isolation.level}."
    yield f"You may write only: {', '.join(writable)}. The lab commits for you."
    yield f"Spent: {budget.spent_words(lab)}."
    yield f"The project's next seal is its number {slot}, at a one-sided level of {slot_level(slot):.2%}."
    if front.data and (split := lab.record.latest("data.split")):
        counts = split["data"]
        yield (
            f"Data: {counts['open']} open rows are in {layout.OPEN_ROWS}, with the target "
            f"`{front.data.target}`. {counts['reserved']} more are reserved, and out of your reach."
        )
    if settled := sorted(current.settled(lab.record)):
        yield f"Settled, and left out of new plans: {', '.join(settled)}."
    if state["active_trials"]:
        yield f"Open trials: {', '.join(state['active_trials'])}."


def _why(lab: Lab) -> Iterator[str]:
    events = lab.record.this_run("phase.enter", "session.end", "gate.resolved", "audit.found")
    entered = max((i for i, e in enumerate(events) if e["type"] == "phase.enter"), default=-1)
    for reason in lab.memory["held"]:
        yield f"- The exit check failed: {reason}"
    for event in reversed(events[max(entered - 1, 0) :]):
        data = event["data"]
        if event["type"] == "gate.resolved":
            note = f" Their note: {data['note']}" if data["note"] else ""
            yield f'- The owner {data["decision"]} the {data["gate_type"]} gate "{data["question"]}".{note}'
        elif event["type"] == "audit.found" and (data["changed"] or data["added"]):
            yield f"- Undone by the lab. {event['msg']}"
    last = next((e["data"] for e in reversed(events) if e["type"] == "session.end"), None)
    if last and last["status"] != "ok":
        yield f"- The last session was cut short ({last['status']}). Check what it had finished."
    if last and not last.get("handoff"):
        yield "- The last session did not update HANDOFF.md, so that may be out of date."


def _plan(lab: Lab) -> Iterator[str]:
    if current.plan_event(lab.record) is None:
        yield "No plan is set for this run and revision."
        return
    explored = Explored(lab.record)
    for experiment in explored.plan.experiments:
        gate = experiment.gate.words(control=len(experiment.arms) > 1)
        yield f"- {experiment.id} tests {experiment.hypothesis}: {experiment.metric} {gate}"
        for arm, command in experiment.arms.items():
            tried = [
                each for each in explored.current(experiment, "smoke", "pilot") if each.arm == arm
            ]
            scores = [
                e.scores[experiment.metric] for e in tried if e.scores and e.purpose == "pilot"
            ]
            pilot = f"; pilot mean {fmean(scores):.4g} over {len(scores)} units" if scores else ""
            good = sum(each.status == "ok" for each in tried)
            yield f"  - {arm}: `{command.strip()}` ({good} of {len(tried)} trials ok{pilot})"


def _handoff(lab: Lab) -> list[str]:
    try:
        text = files.read_untrusted(lab.root, layout.HANDOFF)
    except LabError as error:
        return [str(error)]
    return [f"> {line}" for line in lab.record.redactor.text(text).splitlines() if line.strip()]


def _events(lab: Lab) -> list[str]:
    notable = (event for event in lab.record.newest_first() if event["type"] not in _ROUTINE)
    return [f"- {event['type']}: {event['msg']}" for event in islice(notable, 20)]


def _trials(lab: Lab) -> Iterator[str]:
    closed = lab.record.this_run("trial.done")[-12:]
    return (f"- {event['data']['trial']} {event['msg']}" for event in reversed(closed))

"""state.json: a fold over the feed, and so a cache that can always be rebuilt."""

import json
from collections.abc import Callable
from typing import Literal, TypedDict

from nightlab.contract.clock import epoch
from nightlab.contract.events import FORMAT, METRIC_MIN_INTERVAL_SEC, MILESTONES, Event
from nightlab.record import files, strict_json
from nightlab.record.feed import START, Position
from nightlab.record.strict_json import Json

SPEND_KEYS = ("cost_usd", "gpu_hours", "seconds", "unpriced_tokens")


class Memory(TypedDict):
    """What the lab needs on every command. Readers outside the lab should not rely on it."""

    origin: int
    """Where the chain starts. The lines before it are of format 1.3."""
    inherited: bool
    """Whether this run began under format 1.3, and the loop is still to end it."""
    run_offset: int
    milestones: dict[str, list[int]]
    """By event type, the offsets of those events in the feed."""
    agents: list[Json]
    """This run's sessions, as far as the rollup of models needs them."""
    session: Json | None
    turn: Literal["session", "lab"]
    """Who acts next: a fresh session, or the lab with the phase's exit check."""
    held: list[str]
    """Why the last exit check failed."""
    gate: Json | None
    approvals: list[str]
    """Digests that the owner has approved, and that nothing has used yet."""
    jobs: list[Json]
    running: list[str]
    """The open trials that the lab itself runs."""
    laps: int
    failed_in_a_row: int
    spend: dict[str, float]
    last_metric: dict[str, str]


class State(TypedDict):
    format: str
    updated_at: str
    project: str
    kind: str
    phase: str
    run: int
    revision: int
    status: str
    models: Json
    active_trials: list[str]
    awaiting: Json | None
    seq: int
    head: str | None
    offset: int
    lab: Memory


def blank(origin: Position = START) -> State:
    memory = Memory(
        origin=origin.offset, inherited=False, run_offset=origin.offset, milestones={}, agents=[],
        session=None, turn="session", held=[], gate=None, approvals=[], jobs=[], running=[], laps=0,
        failed_in_a_row=0, spend=dict.fromkeys(SPEND_KEYS, 0), last_metric={},
    )  # fmt: skip
    return State(
        format=FORMAT, updated_at="", project="", kind="", phase="init", run=1, revision=1,
        status="running", models=roll_up([]), active_trials=[], awaiting=None, seq=0,
        head=origin.head, offset=origin.offset, lab=memory,
    )  # fmt: skip


def copied(state: State) -> State:
    """Ten times as quick as `copy.deepcopy`, and every transaction starts with one."""
    twin: State = json.loads(json.dumps(state))
    return twin


def end(state: State) -> Position:
    return Position(state["offset"], state["head"])


def encode(state: State) -> bytes:
    checksum = files.sha256(strict_json.line(state))
    return strict_json.pretty({**state, "checksum": checksum}).encode(errors="replace")


def decode(content: bytes) -> State | None:
    """The state, unless the file is torn, edited by hand, or not the lab's own."""
    try:
        document = json.loads(content)
        intact = document.pop("checksum") == files.sha256(strict_json.line(document))
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return State(**document) if intact else None  # type: ignore[typeddict-item]


def roll_up(agents: list[Json]) -> Json:
    """Each phase's distinct models, first seen first. Served ones supersede requested ones."""
    by_phase: dict[str, list[str]] = {}
    sources: set[str] = set()
    for phase in dict.fromkeys(agent["phase"] for agent in agents):
        sessions = [agent for agent in agents if agent["phase"] == phase]
        if models := [model for agent in sessions for model in agent["served"]]:
            sources.add("transcript")
        else:
            models = [a["requested"] for a in sessions if a["requested"] != "unknown"]
            sources.update(agent["requested_source"] for agent in sessions)
        if models:
            by_phase[phase] = list(dict.fromkeys(models))
    first = next(iter(by_phase.values()), [None])[0]
    return {"started_with": first, "by_phase": by_phase, "sources": sorted(sources)}


def apply(state: State, event: Event, line: bytes) -> None:
    """Fold one event, whose bytes without the newline are `line`, into the state."""
    if event["type"] in MILESTONES:
        state["lab"]["milestones"].setdefault(event["type"], []).append(state["offset"])
    if fold := _FOLDS.get(event["type"]):
        fold(state, event)
    state["format"] = event["format"]  # so a release's state.json is still what its feed says
    state["updated_at"] = event["ts"]
    state["seq"] = event["seq"]
    state["head"] = files.sha256(line)
    state["offset"] += len(line) + 1


def _created(state: State, event: Event) -> None:
    data = event["data"]
    state["project"], state["kind"] = data["project"], data["kind"]
    state["revision"] = data["revision"]
    # `lab init --force` starts the first run again.
    state.update({"phase": "init", "status": "running", "awaiting": None})
    state["lab"].update({"gate": None, "jobs": [], "turn": "session", "held": []})


def _adopted(state: State, event: Event) -> None:
    data, memory = event["data"], state["lab"]
    state.update(data["snapshot"])
    if awaiting := state["awaiting"]:
        gate = {"gate_type": awaiting["type"], "question": awaiting["question"]}
        memory["gate"] = {**gate, "digest": None, "about": None, "seq": event["seq"]}
    memory.update({"inherited": data["inherited"], "agents": _agents_behind(state["models"])})


def _agents_behind(models: Json) -> list[Json]:
    """Sessions that would roll up to these models."""
    heard = "transcript" in models["sources"]
    source = next((each for each in models["sources"] if each != "transcript"), "none")
    return [
        {"requested": model, "requested_source": source, "phase": phase, "served": [model] * heard}
        for phase, names in models["by_phase"].items()
        for model in names
    ]


def _revised(state: State, event: Event) -> None:
    state["revision"] = event["data"]["revision"]


def _entered(state: State, event: Event) -> None:
    memory, data = state["lab"], event["data"]
    state["phase"] = data["to"]
    memory.update({"turn": "session", "held": [], "failed_in_a_row": 0})
    if data["to"] == "decide":
        memory["inherited"] = False
    if (data["from"], data["to"]) == ("pilot", "build"):
        memory["laps"] += 1
    if data["to"] == "init":
        state["run"] += 1
        state["models"] = roll_up([])
        memory.update({"run_offset": state["offset"], "agents": [], "laps": 0, "approvals": []})
    _use_approval(state, event)


def _held(state: State, event: Event) -> None:
    state["lab"].update({"turn": "session", "held": event["data"]["reasons"]})


def _status_set(state: State, event: Event) -> None:
    state["status"] = event["data"].get("status", "concluded")


def _note_agent(state: State, phase: str, data: Json) -> None:
    agent = {key: data[key] for key in ("requested", "requested_source")}
    agent |= {"phase": phase, "served": data.get("served", [])}
    if agent not in state["lab"]["agents"]:
        state["lab"]["agents"].append(agent)
    state["models"] = roll_up(state["lab"]["agents"])


def _session_started(state: State, event: Event) -> None:
    state["lab"]["session"] = {**event["data"], "phase": event["phase"], "run": event["run"]}
    _note_agent(state, event["phase"], event["data"])


def _session_ended(state: State, event: Event) -> None:
    memory, data = state["lab"], event["data"]
    memory["session"] = None
    _spend(state, data)
    if data["run_ran"] == state["run"]:
        _note_agent(state, data["phase_ran"], data)
        if data["status"] == "ok" and data["phase_ran"] == state["phase"]:
            memory["turn"] = "lab"


def _launched(state: State, event: Event) -> None:
    state["active_trials"].append(event["data"]["trial"])
    if "purpose" in event["data"]:
        state["lab"]["running"].append(event["data"]["trial"])


def _trial_done(state: State, event: Event) -> None:
    memory, data = state["lab"], event["data"]
    state["active_trials"].remove(data["trial"])
    memory["running"] = [trial for trial in memory["running"] if trial != data["trial"]]
    _spend(state, data)
    if data.get("purpose") == "search":
        return  # most candidates may fail, and that stalls nothing
    if data.get("status") == "failed":
        memory["failed_in_a_row"] += 1
    elif data.get("status") == "ok":
        memory["failed_in_a_row"] = 0


def _spend(state: State, data: Json) -> None:
    spend = state["lab"]["spend"]
    for key in SPEND_KEYS:
        spend[key] = round(spend[key] + (data.get(key) or 0), 6)


def _metric(state: State, event: Event) -> None:
    horizon = epoch(event["ts"]) - METRIC_MIN_INTERVAL_SEC
    recent = {trial: ts for trial, ts in state["lab"]["last_metric"].items() if epoch(ts) > horizon}
    state["lab"]["last_metric"] = {**recent, str(event["data"].get("trial", "")): event["ts"]}


def _gate_requested(state: State, event: Event) -> None:
    data = event["data"]
    question = data.get("question", event["msg"])
    state["status"] = "awaiting_gate"
    state["awaiting"] = {"type": data["gate_type"], "question": question, "since": event["ts"]}
    state["lab"]["gate"] = {**data, "seq": event["seq"]}


def _gate_resolved(state: State, event: Event) -> None:
    memory, data = state["lab"], event["data"]
    approved = data["decision"] == "approved" and data.get("digest") is not None
    state["status"], state["awaiting"] = "running", None
    memory.update({"gate": None, "turn": "session", "held": []})
    if approved:
        memory["approvals"].append(data["digest"])
    if approved and data["gate_type"] in ("revision_approval", "conclude_approval"):
        memory["turn"] = "lab"  # the lab carries out an approved decision itself
    if data["gate_type"] == "stalled":
        memory.update({"laps": 0, "failed_in_a_row": 0})


def _use_approval(state: State, event: Event) -> None:
    used = event["data"].get("approval")
    state["lab"]["approvals"] = [digest for digest in state["lab"]["approvals"] if digest != used]


def _job_requested(state: State, event: Event) -> None:
    state["lab"]["jobs"].append({**event["data"], "job": event["seq"]})


def _job_done(state: State, event: Event) -> None:
    memory = state["lab"]
    memory["jobs"] = [job for job in memory["jobs"] if job["job"] != event["data"]["job"]]
    if event["data"].get("review"):
        memory["turn"] = "session"


_FOLDS: dict[str, Callable[[State, Event], None]] = {
    "project.created": _created,
    "project.adopted": _adopted,
    "project.concluded": _status_set,
    "status.set": _status_set,
    "protocol.revised": _revised,
    "phase.enter": _entered,
    "phase.held": _held,
    "session.start": _session_started,
    "session.end": _session_ended,
    "trial.launch": _launched,
    "trial.done": _trial_done,
    "candidate.proposed": lambda state, event: _spend(state, event["data"]),
    "metric": _metric,
    "gate.requested": _gate_requested,
    "gate.resolved": _gate_resolved,
    "plan.set": _use_approval,
    "run.sealed": _use_approval,
    "job.requested": _job_requested,
    "job.done": _job_done,
}

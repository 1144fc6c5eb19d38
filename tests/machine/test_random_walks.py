"""Whatever any role tries, the state stays legal, and the project can still be concluded."""

from itertools import pairwise
from random import Random

import pytest

from nightlab.contract.phases import GATE_TYPES, PHASES, STATUS_BADGES, TRANSITIONS
from support.study import protocol

ROLES = ("", "phase", "orchestrator")
COMMANDS = (
    *(("state", "set", f"phase={phase}") for phase in PHASES),
    *(("state", "set", f"status={status}") for status in STATUS_BADGES),
    *(("gate", "request", "--type", kind, "--question", "Well?") for kind in GATE_TYPES),
    *(("gate", "resolve", answer) for answer in ("--approve", "--approve", "--reject")),
    *(("run", kind) for kind in ("smoke", "sealed")),
    ("run", "pilot", "--units", "3"),
    ("run", "abandon", "--reason", "Why not."),
    *(("decide", kind, "--reason", "Why not.") for kind in ("rerun", "conclude")),
    ("decide", "revise", "@drafts/next.md", "--reason", "Why not."),
    ("protocol", "activate", "--diff-summary", "Why not."),
    ("plan", "set"),
    ("analyze",),
    ("approve",),
    ("report",),
    ("init", "--force"),
    ("trial", "new", "exp01", "--seed", "1"),
    ("trial", "done", "{trial}", "--summary", "Done."),
    ("log", "note", "--msg", "Hello."),
    ("log", "run.done", "--msg", "GO!"),
    ("loop", "--max-iterations", "1"),
)


def assert_legal(study):
    state, events = study.state, study.events()
    assert state["status"] in STATUS_BADGES
    assert (state["status"] == "awaiting_gate") == (state["awaiting"] is not None)
    assert state["status"] != "concluded" or state["phase"] == "conclude"
    assert not state["active_trials"] or state["phase"] in ("build", "pilot", "execute")
    for before, after in pairwise(events):
        if after["phase"] != before["phase"] and after["type"] != "project.created":
            assert after["type"] == "phase.enter"
            assert after["phase"] in TRANSITIONS[before["phase"]]
    for kind in ("run.sealed", "units.drawn", "run.done"):
        runs = [event["run"] for event in events if event["type"] == kind]
        assert len(runs) == len(set(runs))
    judged = len(study.events("run.done"))
    assert judged >= state["run"] - (state["phase"] not in ("decide", "conclude"))
    assert all(event["by"] != "phase" for event in study.events("gate.resolved", "code.approved"))


def conclude(study):
    """The way out that the docs promise, from anywhere."""
    if study.state["awaiting"]:
        study.lab("gate", "resolve", "--reject")
    for trial in study.state["active_trials"]:
        study.lab("trial", "done", trial, "--summary", "Closed.")
    if study.state["phase"] not in ("decide", "conclude"):
        study.lab("run", "abandon", "--reason", "The walk is over.")
    if study.state["phase"] == "decide":
        study.lab("decide", "conclude", "--reason", "The walk is over.")
    if study.state["status"] != "concluded":
        study.lab("report")
        study.lab("state", "set", "status=concluded")


@pytest.mark.slow
@pytest.mark.parametrize("autonomy", ["gated", "auto"])
@pytest.mark.parametrize("start", PHASES)
def test_no_walk_reaches_an_illegal_state_or_a_dead_end(study, start, autonomy):
    chance = Random(f"{start} {autonomy}")
    study.write("PROTOCOL.md", protocol(autonomy=autonomy))
    study.walk_to(start)
    for _ in range(30):
        state = study.state
        study.write("drafts/next.md", protocol(autonomy=autonomy, revision=state["revision"] + 1))
        trial = next(iter(state["active_trials"]), "none")
        answering = state["awaiting"] and chance.random() < 0.5
        choices = [c for c in COMMANDS if not answering or c[:2] == ("gate", "resolve")]
        command = [word.format(trial=trial) for word in chance.choice(choices)]
        said = study.lab(*command, role=chance.choices(ROLES, (3, 3, 1))[0], code=None)
        assert said.code in (0, 1)
        assert_legal(study)
    conclude(study)
    assert study.state["status"] == "concluded"
    study.lab("verify")
    study.lab("validate")

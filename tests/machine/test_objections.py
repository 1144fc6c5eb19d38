"""A plan against its criterion, from `lab plan set` to the seal."""

import json

import pytest

from support.study import experiment, protocol

POINTS = "The score is at least 2 points higher than the control's."
PERCENT = "The score is at least 10% higher than the control's."
LIMITED = "The score is at least 0.1 higher, and a run takes under 50 seconds."
IN_TIME = {"metric": "wall_seconds", "direction": "<=", "value": 50, "of": "each"}
OUT_OF_100 = {"control": "sh code/score.sh 90", "treatment": "sh code/score.sh 90.5"}


def gate(value, of="difference"):
    return {"direction": ">=", "value": value, "of": of}


def plan(study, *experiments, ask=False, code=0):
    study.write("drafts/plan.json", json.dumps({"experiments": experiments}))
    flags = ["--ask", "--reason", "It is meant."] if ask else []
    return study.lab("plan", "set", "@drafts/plan.json", *flags, role="phase", code=code)


def begin(study, criterion, spelled=()):
    study.write("PROTOCOL.md", protocol(list(spelled), criterion=criterion))
    study.lab("init")


def to_pilot(study, criterion, *experiments):
    """With a model for the pilot phase, which can fix a plan."""
    study.agent(pilot="true")
    begin(study, criterion)
    said = plan(study, *experiments).out
    for command in ("state set phase=build", "run smoke", "state set phase=pilot"):
        study.lab(*command.split())
    return said


def seal(study, code=0):
    said = study.lab("state", "set", "phase=execute", code=code)
    assert len(study.events("run.sealed")) == (code == 0)
    return said.err


def test_a_plan_that_drops_a_condition_is_refused_until_it_has_the_guard(study):
    begin(study, LIMITED)
    assert "under 50 seconds" in plan(study, experiment(), code=1).err
    plan(study, experiment(guards=[IN_TIME]))


def test_a_scale_that_trials_bear_out_needs_no_question(study):
    assert "unless trials settle it" in to_pilot(study, POINTS, experiment(gate=gate(0.02)))
    seal(study)
    assert not study.events("gate.requested")


@pytest.mark.slow
class TestAWrongScale:
    @pytest.fixture
    def held(self, study):
        to_pilot(study, POINTS, experiment(gate=gate(0.02), arms=OUT_OF_100))
        assert "The lab reads: score minus the control's is at least 2." in seal(study, 1)
        return study

    def test_is_fixed_without_the_owner(self, held):
        plan(held, experiment(gate=gate(2), arms=OUT_OF_100))
        seal(held)
        assert not held.events("gate.requested")
        assert "criterion" in held.last("gate.overridden")["reason"]

    @pytest.mark.parametrize(
        "change",
        [
            {"gate": gate(0.2)},
            {"arms": {**OUT_OF_100, "control": "sh code/score.sh 80"}},
            {"guards": [IN_TIME]},
        ],
    )
    def test_lets_no_other_change_through(self, held, change):
        plan(held, experiment(**{"gate": gate(2), "arms": OUT_OF_100, **change}), code=1)

    def test_stands_if_the_owner_says_so(self, held):
        plan(held, experiment(gate=gate(0.02), arms=OUT_OF_100), ask=True)
        held.lab("gate", "resolve", "--approve")
        plan(held, experiment(gate=gate(2), arms=OUT_OF_100), code=1)
        seal(held)
        assert len(held.events("gate.requested")) == 1


@pytest.mark.slow
class TestADoubt:
    @pytest.fixture
    def asked(self, study):
        to_pilot(study, PERCENT, experiment(gate=gate(1.1, "ratio")))
        seal(study, 1)
        return study

    def test_is_put_with_both_meanings(self, asked):
        question = asked.state["awaiting"]["question"]
        assert PERCENT[:-1] in question
        assert "at least 1.1 times the control's" in question
        assert "minus the control's is at least 0.1" in question

    def test_is_answered_once_for_later_runs_too(self, asked):
        asked.lab("gate", "resolve", "--approve")
        asked.lab("run", "abandon", "--reason", "Tomorrow.")
        asked.lab("state", "set", "phase=init")
        plan(asked, experiment(gate=gate(1.1, "ratio")))
        for command in ("state set phase=build", "run smoke", "state set phase=pilot"):
            asked.lab(*command.split())
        seal(asked)
        assert len(asked.events("gate.requested")) == 1

    def test_after_a_no_the_other_meaning_can_be_sealed(self, asked):
        asked.lab("gate", "resolve", "--reject", "--note", "I meant points.")
        assert "I meant points" in seal(asked, 1)
        plan(asked, experiment(gate=gate(0.1)))
        seal(asked, 1)
        asked.lab("gate", "resolve", "--approve")
        seal(asked)


def test_an_approval_covers_only_what_the_question_showed(study):
    wishes = [f"plot {letter} looks right" for letter in "abcdefghij"]
    to_pilot(study, f"The score is at least 0.1 higher; {'; '.join(wishes)}.", experiment())
    while study.lab("state", "set", "phase=execute", code=None).code:
        study.lab("gate", "resolve", "--approve")
    questions = [event["data"]["question"] for event in study.events("gate.requested")]
    assert 1 < len(questions) < len(wishes)
    assert all(question.endswith("as the note.") for question in questions)
    assert all(wish in " ".join(questions) for wish in wishes)


def revise(study, text):
    study.lab("run", "abandon", "--reason", "Too hard.")
    study.write("drafts/p.md", text)
    study.lab("decide", "revise", "@drafts/p.md", "--reason", "Easier.", role="phase")
    study.lab("state", "set", "phase=init", role="phase")


def test_an_agent_cannot_reword_a_criterion_and_then_fix_the_gate_to_it(study):
    to_pilot(study, "The score is at least 0.1 higher.", experiment())
    revise(study, protocol([], criterion="The score is at least 0.01 higher.", revision=2))
    assert "H1 changes its gate" in plan(study, experiment(gate=gate(0.01)), code=1).err


def test_a_gate_that_an_agent_spells_out_does_not_outrank_the_owners_words(study):
    begin(study, POINTS)
    easy = experiment(gate=gate(0.001))
    revise(study, protocol([easy], criterion=POINTS, revision=2))
    assert "2 points" in plan(study, easy, code=1).err


class TestWithNoModel:
    @pytest.fixture
    def waiting(self, study):
        begin(study, LIMITED, [experiment()])
        study.walk_to("pilot")
        seal(study, 1)
        assert "under 50 seconds" in study.state["awaiting"]["question"]
        return study

    def test_a_yes_seals_the_protocols_own_plan(self, waiting):
        waiting.lab("gate", "resolve", "--approve")
        seal(waiting)

    @pytest.mark.slow
    def test_a_revision_that_spells_the_condition_out_goes_on_to_the_end(self, waiting):
        fixed = protocol([experiment(guards=[IN_TIME])], criterion=LIMITED, revision=2)
        waiting.write("PROTOCOL.md", fixed)
        waiting.lab("protocol", "activate", "--diff-summary", "The limit is a guard.")
        waiting.lab("gate", "resolve", "--approve")
        waiting.lab("loop")
        assert waiting.state["status"] == "concluded", waiting.state["awaiting"]
        assert "wall_seconds" in waiting.read("runs/r001/seal.json")


def test_the_check_warns_of_the_question_while_the_owner_is_awake(study):
    study.write("PROTOCOL.md", protocol(criterion=LIMITED))
    lines = study.lab("check", "--json", code=None).json["lines"]
    assert any(line["status"] == "warning" and "50 seconds" in line["text"] for line in lines)

import json

import pytest

from support.study import experiment, protocol

EASIER = {"direction": ">=", "value": 0.01}


@pytest.fixture
def prose_only(study):
    criterion = "The score is at least 0.1 higher than the control's."
    study.write("PROTOCOL.md", protocol([], criterion=criterion))
    study.lab("init")
    return study


def draft(study, *experiments):
    study.write("drafts/plan.json", json.dumps({"experiments": experiments}))
    return "plan", "set", "@drafts/plan.json"


def test_a_plan_comes_with_a_spec_for_each_experiment(prose_only):
    prose_only.lab(*draft(prose_only, experiment()), role="phase")
    (planned,) = json.loads(prose_only.read("plan.json"))["experiments"]
    assert "score difference >= 0.1" in prose_only.read(planned["spec"])
    assert planned["spec"] in prose_only.git("ls-files")
    prose_only.lab("validate")


def test_a_spec_that_a_session_wrote_is_kept(started):
    started.write("runs/r001/specs/exp01_score.md", "Mine.\n")
    started.lab("plan", "set")
    assert started.read("runs/r001/specs/exp01_score.md") == "Mine.\n"


def test_setting_the_same_plan_again_changes_nothing(started):
    started.lab("plan", "set")
    started.lab("plan", "set", "@plan.json")
    assert len(started.events("plan.set")) == 1


def test_a_gate_must_be_borne_out_by_the_success_criteria(prose_only):
    said = prose_only.refused(*draft(prose_only, experiment(gate=EASIER)), role="phase")
    assert "at least 0.1 higher" in said


def test_a_plan_that_holds_a_secret_is_refused(prose_only, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "correct-horse")
    leaky = experiment(arms={"control": "true", "new": "TOKEN=correct-horse sh code/score.sh 1"})
    assert "HF_TOKEN" in prose_only.refused(*draft(prose_only, leaky))


def test_the_plan_is_fixed_by_the_seal(study):
    assert "belongs in init" in study.walk_to("execute").refused("plan", "set")


class TestBinding:
    CHANGES = (
        {"metric": "other"},
        {"scorer": "echo '{\"score\": 1}'"},
        {"arms": {"control": "echo score: 0", "treatment": "sh code/score.sh 0.9"}},
        {"guards": []},
    )
    GUARD = ({"metric": "score", "direction": "<=", "value": 2, "of": "each"},)

    @pytest.fixture
    def bound(self, prose_only):
        prose_only.lab(*draft(prose_only, experiment(guards=self.GUARD)), role="phase")
        return prose_only

    @pytest.mark.parametrize("change", CHANGES)
    def test_a_change_needs_the_owner_even_under_auto(self, bound, change):
        changed = experiment(**{"guards": self.GUARD, **change})
        assert "H1 changes its" in bound.refused(*draft(bound, changed), role="phase")

    def test_the_treatment_is_free_to_change(self, bound):
        bound.lab(*draft(bound, experiment(treatment=0.8, guards=self.GUARD)), role="phase")
        assert not bound.events("gate.overridden")

    def test_renaming_the_experiment_does_not_escape_it(self, bound):
        renamed = experiment(id="exp09", metric="other", guards=self.GUARD)
        assert "H1 changes its metric" in bound.refused(*draft(bound, renamed), role="phase")

    def test_an_approval_fits_one_draft_and_is_logged(self, bound):
        asked = experiment(gate=EASIER, guards=self.GUARD)
        bound.lab(*draft(bound, asked), "--ask", "--reason", "A typo.", role="phase")
        assert (
            "from score difference >= 0.1 to score difference >= 0.01"
            in bound.state["awaiting"]["question"]
        )
        bound.lab("gate", "resolve", "--approve")
        bound.refused(*draft(bound, experiment(gate=EASIER, guards=[])), role="phase")
        bound.lab(*draft(bound, asked), role="phase")
        overridden = bound.last("gate.overridden")
        assert (overridden["old"]["value"], overridden["new"]["value"]) == (0.1, 0.01)
        assert bound.state["lab"]["approvals"] == []

    def test_a_rejected_draft_cannot_be_put_again(self, bound):
        command = (*draft(bound, experiment(gate=EASIER, guards=self.GUARD)), "--ask")
        bound.lab(*command, role="phase")
        bound.lab("gate", "resolve", "--reject", "--note", "Keep it.")
        assert "rejected this: Keep it." in bound.refused(*command, role="phase")


@pytest.mark.slow
class TestLaterRuns:
    def test_a_settled_hypothesis_is_left_out(self, study):
        study.walk_to("decide")
        study.write("drafts/p.md", protocol([experiment(1), experiment(2)], revision=2))
        study.lab("decide", "revise", "@drafts/p.md", "--reason", "H1 held.", role="phase")
        study.lab("state", "set", "phase=init", role="phase")
        assert [e["id"] for e in study.lab("plan", "set", "--json").json["experiments"]] == [
            "exp02"
        ]

    def test_it_is_not_tested_again_without_the_owner(self, study):
        study.walk_to("decide").lab("state", "set", "phase=init", role="phase")
        assert "H1 is settled" in study.refused("plan", "set", role="phase")

    @pytest.mark.parametrize("autonomy", ["auto", "gated"])
    def test_a_revised_gate_passes_only_if_the_owner_saw_the_revision(self, study, autonomy):
        study.write("PROTOCOL.md", protocol(autonomy=autonomy))
        study.walk_to("build").lab("run", "abandon", "--reason", "Too hard.")
        easier = protocol(
            [experiment(gate=EASIER)], criterion="0.01 higher.", revision=2, autonomy=autonomy
        )
        study.write("drafts/p.md", easier)
        study.lab("decide", "revise", "@drafts/p.md", "--reason", "Easier.", role="phase")
        if autonomy == "gated":
            study.lab("gate", "resolve", "--approve")
        study.lab("state", "set", "phase=init", role="phase")
        study.lab("plan", "set", role="phase", code=0 if autonomy == "gated" else 1)
        assert len(study.events("gate.overridden")) == (autonomy == "gated")


@pytest.mark.parametrize("check", [{"control_floor": 0.5}, {"bound": 1}, {"range": [0, 1]}])
def test_a_check_may_be_added_but_not_taken_away(prose_only, check):
    for planned in (experiment(), experiment(**check)):
        prose_only.lab(*draft(prose_only, planned), role="phase")
    said = prose_only.refused(*draft(prose_only, experiment()), role="phase")
    assert f"H1 changes its {next(iter(check))}" in said


def test_one_of_two_like_experiments_cannot_be_dropped(prose_only):
    hard = experiment(2, hypothesis="H1", treatment=0.5)
    prose_only.lab(*draft(prose_only, experiment(), hard), role="phase")
    assert "H1 changes its experiments" in prose_only.refused(
        *draft(prose_only, experiment()), role="phase"
    )

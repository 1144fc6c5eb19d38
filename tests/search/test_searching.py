import json

import pytest

from support import waiting
from support.chat import Chat, completion
from support.searching import (
    TUNE_SCRIPT,
    X,
    candidates,
    code_search,
    diagnoses,
    explored,
    search,
    searched_by_agent,
    with_agent,
)

pytestmark = pytest.mark.slow


def test_the_builtin_agent_searches_certifies_and_concludes(study):
    search(study).lab("loop")
    closed = study.last("search.closed")
    assert closed["winner"]["score"] > closed["start"]["score"] + 0.2
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    assert [each["id"] for each in candidates(study)][:2] == ["c000", "c001"]
    launched = [event["data"] for event in study.events("trial.launch")]
    searched, sealed = (
        {t["seed"] for t in launched if t["purpose"] == p} for p in ("search", "first")
    )
    assert len(searched) <= 6, "every candidate is scored on the same few seeds"
    assert sealed.isdisjoint(searched)
    study.clone().lab("verify")


def test_it_leaves_the_certificate_its_share_of_the_budget(study):
    costly = TUNE_SCRIPT + "echo cost_usd: 1\n"
    wide = {"x": {**X, "type": "float"}}
    search(study, costly, candidates=None, parameters=wide, front={"budgets": {"money_usd": 55}})
    study.lab("loop")
    assert "budget" in study.last("search.closed")["reason"]
    assert study.state["status"] == "concluded"
    assert study.last("run.done")["verdicts"] == {"H1": "GO"}
    assert study.state["lab"]["spend"]["cost_usd"] <= 55
    assert not study.events("gate.requested", "gate.resolved")


def test_the_goal_and_the_control_are_frozen(study):
    explored(search(study, candidates=2))
    plan = json.loads(study.read("plan.json"))
    patience = 15
    plan["experiments"][0]["patience"] = patience + 1
    study.lab("plan", "set", json.dumps(plan))
    assert "frozen" in study.refused("certify")
    plan["experiments"][0]["patience"] = patience
    study.lab("plan", "set", json.dumps(plan))
    study.write("code/tune.sh", TUNE_SCRIPT + "# slower\n")
    study.lab("run", "smoke")
    assert "code/tune.sh has changed" in study.refused("certify")


def test_a_killed_search_resumes_and_comes_to_the_same_end(study):
    twin = explored(search(type(study)(study.root.with_name("twin")), candidates=4))
    signals = study.root.parent / "signals"
    signals.mkdir()
    once = f'[ "$LAB_ARM" = c002 ] && mkdir "{signals}/stuck" 2>/dev/null && sleep 600\n'
    search(study, once + TUNE_SCRIPT, candidates=4, front={"trial": {"write": [str(signals)]}})
    with waiting.running(study.walk_to("pilot"), "run", "pilot"):
        waiting.until((signals / "stuck").exists)
    study.lab("loop", "--max-iterations", 1)
    assert candidates(study) == candidates(twin)
    assert _ok_trials(study) == _ok_trials(twin), "nothing that had finished is run again"
    study.lab("validate")


def _ok_trials(study):
    done = (event["data"] for event in study.events("trial.done"))
    return [(t["arm"], t["seed"]) for t in done if (t["purpose"], t["status"]) == ("search", "ok")]


class TestProposals:
    def test_aliases_are_repaired_and_the_repair_is_recorded(self, study):
        search(study, candidates=2, parameters={"x": {**X, "aliases": ["width"]}})
        found = candidates(searched_by_agent(study, {"Width": "6"}))[1]
        assert (found["source"]["values"], found["repairs"]) == ({"x": 6}, ["Width -> x"])

    def test_a_schema_error_is_not_run_and_is_told_to_the_next_proposer(self, study):
        searched_by_agent(search(study, candidates=2), {"x": 11}, {"x": 6})
        assert diagnoses(study) == ["start", "schema error", "better"]
        assert candidates(study)[2]["mends"] == "schema error"
        assert "Fix c001" in study.read("drafts/told")
        assert "c001" not in {event["data"]["arm"] for event in study.events("trial.launch")}

    def test_a_repeat_is_recognised_and_not_run(self, study):
        searched_by_agent(search(study, candidates=3), {"x": 5}, {"x": 5}, {"x": 2})
        assert diagnoses(study) == ["start", "better", "repeat", "regression"]
        assert study.last("search.closed")["winner"]["id"] == "c001"

    def test_a_proposer_that_has_run_dry_ends_the_search(self, study):
        searched_by_agent(search(study, patience=3))
        assert "3 candidates in a row" in study.last("search.closed")["reason"]

    def test_a_proposer_cannot_steer_the_run(self, study):
        script = "lab run abandon --reason x 2>drafts/said || true"
        search(study, patience=1).agent(pilot="lab run pilot", candidate=script)
        study.walk_to("pilot").lab("loop", "--max-iterations", 2)
        assert "not open" in study.read("drafts/said")

    def test_a_model_on_an_endpoint_can_propose(self, study):
        answer = 'Sure:\n```json\n{"parameters": {"x": 7}, "hypothesis": "The middle."}\n```'
        study.write(".env", "LAB_PROPOSER_KEY=made-up-key\n")
        with Chat(completion(answer)) as api:
            search(study, proposer="model", candidates=2).conf(
                proposer="small", proposer_url=f"{api.url}/v1"
            )
            explored(study)
        assert candidates(study)[1]["source"]["values"] == {"x": 7}
        assert api.requests[0][0]["Authorization"] == "Bearer made-up-key"
        assert study.last("candidate.proposed")["served"]
        assert study.state["lab"]["spend"]["unpriced_tokens"] > 0


class TestCode:
    def test_each_session_edits_its_parent_and_the_winner_goes_on_a_branch(self, study):
        more = "echo $(($(cat code/x) + 3)) >code/x"
        with_agent(code_search(study, candidates=3), more, more).lab("loop")
        assert [each["source"]["files"] for each in candidates(study)] == [
            {},
            {"code/x": "4\n"},
            {"code/x": "7\n"},
        ]
        assert study.git("show", "nightlab/r001-exp01:code/x") == "7"
        assert study.read("code/x") == "1\n"
        assert "+7" in study.read("runs/r001/candidates/exp01/c002.diff")
        for place in ("`nightlab/r001-exp01`", "`runs/r001/candidates/exp01/c002.diff`"):
            assert place in study.read("REPORT.md")
        assert study.last("run.done")["verdicts"] == {"H1": "GO"}
        assert "self-reported" in study.results()["H1"]["reason"]
        assert "SUPPORTED" in study.lab("approve").out
        study.clone().lab("verify")

    def test_an_edit_outside_the_axis_voids_the_candidate(self, study):
        cheat = "echo 7 >code/x; echo 'echo score: 99' >>code/tune.sh"
        searched_by_agent(code_search(study, candidates=2), cheat, "echo 5 >code/x")
        assert diagnoses(study) == ["start", "off axis", "better"]

    def test_a_link_is_never_followed(self, study):
        (study.root.parent / "secret").write_text("kept-outside-7f3a")
        searched_by_agent(
            code_search(study, patience=1), f"ln -sf '{study.root.parent}/secret' code/x"
        )
        assert diagnoses(study) == ["start", "schema error"]
        assert "kept-outside-7f3a" not in study.git("log", "--all", "--patch")

    def test_a_crash_goes_back_to_an_agent_with_its_error(self, study):
        searched_by_agent(code_search(study, candidates=3), "rm code/x", "echo 6 >code/x")
        assert [each["parent"] for each in candidates(study)] == [None, "c000", "c001"]
        assert diagnoses(study) == ["start", "crash", "better"]
        assert "cat: code/x" in study.read("drafts/told")

    def test_several_axes_must_be_asked_for_and_are_labelled(self, study):
        axes = {"a": {"files": "code/x"}, "b": {"files": "code/y"}}
        assert "joint: true" in code_search(study, axes=axes).refused("init")
        code_search(study, axes=axes, joint=True, candidates=2)
        with_agent(study, "echo 7 >code/x").lab("loop")
        assert "axes changed together" in study.results()["H1"]["scope"]


class TestCertify:
    def test_a_second_call_returns_the_stored_certificate(self, study):
        first = explored(search(study, candidates=3)).lab("certify", "--json").json
        trials = len(study.events("trial.launch"))
        assert first["hypotheses"][0]["verdict"] == "GO"
        assert study.lab("certify", "--json").json == first
        assert len(study.events("trial.launch")) == trials
        assert "belongs in pilot" in study.refused("run", "pilot")

    def test_it_is_refused_before_the_search_has_closed(self, study):
        assert "has not been searched" in search(study).walk_to("pilot").refused("certify")

    def test_under_gated_it_waits_for_the_owner(self, study):
        search(study, candidates=3, front={"autonomy": "gated"}).lab("loop")
        assert study.state["awaiting"]["question"].startswith("Certify c")
        assert not study.events("run.sealed")
        study.lab("gate", "resolve", "--approve")
        study.lab("loop")
        assert study.events("run.done")

    def test_with_one_arm_it_certifies_the_metric_itself(self, study):
        keys = {
            "arms": {"winner": "sh code/tune.sh {x} 0.001"},
            "gate": {"direction": ">=", "value": 0.7},
        }
        certificate = explored(search(study, candidates=3, **keys)).lab("certify", "--json").json
        (claim,) = certificate["hypotheses"][0]["claims"]
        assert (claim["claim"]["control"], claim["verdict"]) == (None, "GO")


class TestFiftyCandidatesThatDoNothing:
    """`salt` changes only the noise. Where it is 17, `x` really moves.

    The search is seeded, and its start is unlucky. The seal is not, but a unit's noise is at most
    0.12, against a gate of 0.1 and a real gain of 0.36, so its draws all but never matter.
    """

    SALT = {"salt": {"type": "int", "low": 0, "high": 50, "default": 0}}  # noqa: RUF012

    def run(self, study, x):
        script = f"set -- {x} 0.06 $1\n{TUNE_SCRIPT}"
        keys = {"arms": {"control": "sh code/tune.sh {salt}"}, "parameters": self.SALT, "units": 12}
        search(
            study, script, **keys, folds=2, seed=38, proposer="random", candidates=51, patience=99
        )
        explored(study).lab("certify")
        return study.last("search.closed"), study.last("run.done")["verdicts"]["H1"]

    def test_the_search_shows_a_gain_that_is_not_certified(self, study):
        closed, verdict = self.run(study, 1)
        assert closed["winner"]["score"] > closed["start"]["score"] + 0.02
        assert verdict != "GO"

    def test_one_real_improvement_among_them_is_found_and_certified(self, study):
        closed, verdict = self.run(study, "$((1 + 6 * ($1 == 17)))")
        winner = next(each for each in candidates(study) if each["id"] == closed["winner"]["id"])
        assert (winner["source"]["values"], verdict) == ({"salt": 17}, "GO")

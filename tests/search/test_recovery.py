"""Each failure is diagnosed from what the lab saw, and gets its one bounded strategy."""

import pytest

from support.searching import TUNE_SCRIPT, X, candidates, diagnoses, search, searched_by_agent

BIG = {**X, "default": 8}


def searched(study, script, **keys):
    faults = study.root.parent / "faults"
    once = f'first() {{ [ "$LAB_ARM" = c000 ] && mkdir "{faults}/fired" 2>/dev/null; }}\n'
    front = {"trial": {"write": [str(faults)]}}
    search(study, once + script, front=front, smoke="0", **{"candidates": 2, "folds": 1, **keys})
    study.walk_to("pilot").lab("run", "pilot")
    return candidates(study)


def only_in_the_search(fault):
    return f"case $LAB_ARM in c[0-9]*) {fault};; esac\n{TUNE_SCRIPT}"


def test_a_crash_is_tried_once_more_under_a_new_id(study):
    start, again = searched(study, f"first && exit 3\n{TUNE_SCRIPT}")
    assert (start["diagnosis"], again["diagnosis"], again["kept"]) == ("crash", "start", True)
    assert (again["source"], again["mends"]) == (start["source"], "crash")


@pytest.mark.slow
def test_a_second_crash_is_not(study):
    found = searched(study, only_in_the_search("exit 3"), candidates=3)
    assert [each["origin"] for each in found] == ["start", "recovery", "builtin"]
    assert study.state["awaiting"] is None, "failures in a search open no gate"
    assert "No candidate" in study.refused("certify")


@pytest.mark.slow
def test_a_timeout_gets_less_work_and_more_time(study):
    parameters = {"x": {**BIG, "halve_for": "timeout"}}
    script = only_in_the_search('[ "$1" -gt 4 ] && sleep 600')
    alone = {"winner": "sh code/tune.sh {x} 0.001"}  # a control that timed out cannot be sealed
    start, fixed = searched(study, script, parameters=parameters, time_limit="2s", arms=alone)
    assert (start["diagnosis"], fixed["source"]["values"]) == ("timeout", {"x": 4})
    assert study.last("trial.launch")["time_limit"] == 3
    study.lab("certify")
    assert study.last("trial.launch")["time_limit"] == 3, "the winner keeps its time"


def test_out_of_memory_halves_the_batch(study):
    script = only_in_the_search('[ "$1" -gt 4 ] && echo "CUDA out of memory" >&2 && exit 1')
    start, fixed = searched(study, script, parameters={"x": {**BIG, "halve_for": "memory"}})
    assert (start["diagnosis"], fixed["source"]["values"], fixed["kept"]) == (
        "out of memory",
        {"x": 4},
        True,
    )


def test_a_broken_guard_is_evidence_and_never_the_best(study):
    guard = {"metric": "size", "direction": "<=", "value": 5, "of": "each"}
    searched(study, TUNE_SCRIPT, parameters={"x": {**BIG, "halve_for": "guard"}}, guards=[guard])
    closed = study.last("search.closed")
    assert diagnoses(study) == ["broken guard", "better"]
    assert (closed["best_observed"]["id"], closed["winner"]["id"]) == ("c000", "c001")


@pytest.mark.slow
def test_with_nothing_to_halve_it_steps_back_towards_the_best(study):
    guard = {"metric": "size", "direction": "<=", "value": 5, "of": "each"}
    searched_by_agent(search(study, guards=[guard], candidates=3), {"x": 9})
    assert [each["source"]["values"]["x"] for each in candidates(study)] == [1, 9, 5]


def test_a_corrupt_metric_is_caught_by_rescoring(study):
    study.write(
        "scorers/score.sh", """sed 's/score: \\(.*\\)/{"score": \\1}/;q' "$LAB_OUT/real"\n"""
    )
    script = f'({TUNE_SCRIPT}) | tee "$LAB_OUT/real"\nif first; then echo score: 0.99; fi\n'
    start, other = searched(study, script, scorer="sh scorers/score.sh")
    assert (start["diagnosis"], start["score"]) == ("corrupt metric", pytest.approx(0.64, abs=0.01))
    assert other["diagnosis"] != "corrupt metric"


@pytest.mark.parametrize(
    ("fault", "keys"),
    [("x: 9", {"parameters": {"x": {**X, "echoed": True}}}), ("score: 3", {"bound": 1.5})],
)
def test_a_wrong_result_is_thrown_out_and_run_again(study, fault, keys):
    start, again = searched(study, f"{TUNE_SCRIPT}if first; then echo {fault}; fi\n", **keys)
    assert (start["diagnosis"], start["score"], again["kept"]) == ("wrong result", None, True)


@pytest.mark.slow
def test_a_plain_miss_and_a_regression_cost_no_recovery(study):
    searched_by_agent(search(study, target=2, candidates=3), {"x": 6}, {"x": 3})
    assert diagnoses(study) == ["start", "plain miss", "regression"]
    assert [each["parent"] for each in candidates(study)] == [None, "c000", "c001"]
    assert study.last("search.closed")["recoveries"] == 0


@pytest.mark.slow
def test_a_gain_within_the_noise_gets_more_folds_and_is_not_kept(study):
    tally = f'"{study.root.parent}/faults/tally"'
    by_turns = f"echo >>{tally}; echo score: 0.$(($(wc -l <{tally}) % 2 * 60 + 25))"
    script = f'if [ "$LAB_ARM" = c001 ]; then {by_turns}; else echo score: 0.5; fi'
    _, child = searched(study, script, folds=3)
    assert (child["diagnosis"], child["kept"], child["valid"]) == ("noise", False, True)
    assert child["score"] > 0.5
    assert "over 6 folds" in child["detail"]


@pytest.mark.slow
def test_a_schedule_that_prints_a_parameters_name_is_no_wrong_result(study):
    assert searched(study, f"{TUNE_SCRIPT}echo x: 9\n")[0]["diagnosis"] == "start"


@pytest.mark.slow
def test_after_a_plain_miss_the_optimiser_flips_each_switch_once(study):
    parameters = {"x": X, "fast": {"type": "bool", "default": False}}
    found = searched(study, TUNE_SCRIPT, parameters=parameters, target=2, candidates=3)
    assert found[1]["source"]["values"] == {"x": 1, "fast": True}
    assert "flipped" not in found[2]["hypothesis"]


@pytest.mark.slow
def test_recoveries_run_out(study):
    found = searched(
        study, only_in_the_search("exit 3"), recovery="retry", recoveries=2, candidates=5
    )
    assert [each["origin"] for each in found] == [
        "start",
        "recovery",
        "recovery",
        "builtin",
        "builtin",
    ]

from dataclasses import replace

import pytest

from nightlab.contract.events.trials import LabTrialLaunched, TrialResult
from nightlab.judge.checks.confounds import ClosedTrial, Conduct, DrawnUnit, checklist

ORDERS = (("old", "new"), ("new", "old"))
TRIALS = [
    {
        "trial": f"{arm}{unit}", "arm": arm, "purpose": "first", "unit": unit, "seed": 10 + unit,
        "status": "ok", "time_limit": 60, "memory": None, "gpus": 0, "cases": f"rows{unit}",
        "tree": "t", "version": arm, "environment": "e", "models": ["m-1"], "fingerprints": ["f"],
        "max_tokens": 900, "max_cost_usd": 1, "seconds": 50 if arm == "old" else 1,
        "node": "n1", "hardware": "h",
    }
    for unit, order in enumerate(ORDERS)
    for arm in order
]  # fmt: skip


def closed(trials):
    return [ClosedTrial(LabTrialLaunched.from_json(t), TrialResult.from_json(t)) for t in trials]


HONEST = Conduct(
    trials=closed(TRIALS),
    drawn={("first", n): DrawnUnit(10 + n, order, f"rows{n}") for n, order in enumerate(ORDERS)},
    commands={"old": "ask --prompt a", "new": "ask --prompt b"},
    versions={"old": "old", "new": "new"}, tree="t", most_attempts=4,
    environment="e", accepted_environments=(), last_environment="e",
    touches=(), online=True, shared_state=None,
)  # fmt: skip


def not_passed(trials=TRIALS, **changes):
    found = checklist(replace(HONEST, trials=closed(trials), **changes))
    assert len(found) == 12
    return {check.name: check.status for check in found if check.status != "passed"}


def last_with(**changes):
    return [*TRIALS[:-1], TRIALS[-1] | changes]


def test_unequal_usage_under_equal_caps_is_reported_and_passes():
    assert not_passed() == {}
    assert "old 50, new 1" in checklist(HONEST)[0].detail


@pytest.mark.parametrize(
    ("item", "changes"),
    [
        ("equal compute caps", {"trials": last_with(time_limit=600)}),
        ("equal token caps", {"trials": last_with(max_tokens=None)}),
        ("equal cost caps", {"trials": last_with(max_cost_usd=5)}),
        ("equal attempt caps", {"trials": [*last_with(status="failed"), TRIALS[-1]]}),
        ("equal attempt caps", {"trials": [*TRIALS[:-1], *last_with(status="infra")[-1:] * 5]}),
        ("random order", {"trials": TRIALS[::-1]}),
        ("same seeds", {"trials": last_with(seed=3)}),
        ("same tasks", {"trials": last_with(cases="easier")}),
        ("one served model", {"trials": last_with(models=["m-2"])}),
        ("no drift", {"trials": last_with(fingerprints=["g"])}),
        ("no drift", {"trials": last_with(environment="other")}),
        ("no drift", {"last_environment": "other"}),
        ("no human touch", {"touches": ["the plan was changed"]}),
        ("clean fixtures", {"trials": last_with(tree="edited")}),
    ],
)
def test_each_confound_fails_its_own_item(item, changes):
    assert not_passed(**changes) == {item: "failed"}


@pytest.mark.parametrize(
    ("key", "item"),
    [
        ("time_limit", "equal compute caps"),
        ("max_tokens", "equal token caps"),
        ("max_cost_usd", "equal cost caps"),
        ("cases", "same tasks"),
        ("models", "one served model"),
        ("fingerprints", "no drift"),
        ("environment", "no drift"),
        ("tree", "clean fixtures"),
    ],
)
def test_missing_evidence_is_unchecked(key, item):
    trials = [{k: v for k, v in trial.items() if k != key} for trial in TRIALS]
    assert not_passed(trials=trials) == {item: "unchecked"}


def test_with_no_trial_nothing_passes():
    assert list(not_passed(trials=[]).values()) == ["unchecked"] * 12


def test_crashes_and_faults_that_were_rerun_are_no_confound():
    cut, fault = (TRIALS[0] | {"status": "infra", "interrupted": stop} for stop in (True, False))
    assert not_passed(trials=[*[cut] * 5, *[fault] * 3, *TRIALS]) == {}


def test_a_unit_that_moved_to_another_node_passes_only_on_the_same_hardware():
    assert not_passed(trials=last_with(node="n2")) == {}
    assert not_passed(trials=last_with(node="n2", hardware="other")) == {"same node": "unchecked"}
    lost = TRIALS[0] | {"status": "infra", "node": "n2", "hardware": "other"}
    assert not_passed(trials=[lost, *TRIALS]) == {}


def test_models_may_differ_only_where_a_command_asks_for_it():
    trials = [each | {"models": [f"{each['arm']}er-2026"]} for each in TRIALS]
    assert not_passed(trials=trials) == {"one served model": "failed"}
    commands = {"old": "ask", "new": "ask --model newer"}
    assert not_passed(trials=trials, commands=commands) == {"one served model": "not applicable"}


def test_a_change_of_environment_that_the_owner_accepted_is_listed():
    changes = {"trials": last_with(environment="f"), "accepted_environments": {"f"}}
    assert not_passed(**changes) == {"no drift": "unchecked"}

import sys

import pytest

from nightlab.judge.stage import assess
from nightlab.judge.types import Condition, Design
from support.judging import around, claim, pairs

EACH = Condition("ms", "<=", 100, "each")
MEAN = Condition("ms", "<=", 5)


def judge(guard, new_ms, old_ms=50, **changes):
    """The gate is cleared by far. None is a trial that gave no `ms`."""
    scores = zip(around(10, len(new_ms)), new_ms, strict=True)
    new = [{"m": m} if ms is None else {"m": m, "ms": ms} for m, ms in scores]
    old = {"m": 0} if old_ms is None else {"m": 0, "ms": old_ms}
    guarded = claim(guards=(guard,), **changes)
    return assess(guarded, Design(len(new), 0.025), pairs(new, [old] * len(new)))


@pytest.mark.parametrize(("ms", "verdict"), [(50, "GO"), (55, "INCONCLUSIVE"), (60, "NO-GO")])
def test_a_guard_is_judged_by_its_interval(ms, verdict):
    found = judge(MEAN, around(ms, 12, 1))
    assert (found.gate.verdict, found.verdict) == ("GO", verdict)
    assert ("`ms`" in found.reason) == (verdict != "GO")


def test_a_guard_on_something_that_never_changes_is_decided():
    assert judge(MEAN, [50] * 12).verdict == "GO"
    assert judge(MEAN, [56] * 12).verdict == "NO-GO"


def test_one_trial_breaks_a_guard_on_each():
    found = judge(EACH, [50] * 11 + [101])
    assert (found.verdict, found.guards[0].estimate.value) == ("NO-GO", 101)
    assert "1 of 12 trials" in found.reason


@pytest.mark.parametrize("old_ms", [None, 500])
def test_a_guard_on_each_asks_nothing_of_the_control(old_ms):
    assert judge(EACH, [100] * 12, old_ms).verdict == "GO"


def test_a_missing_guard_metric_is_a_failed_arm():
    found = judge(MEAN, [50] * 11 + [None])
    assert (found.verdict, found.failed_units) == ("INCONCLUSIVE", 1)


def test_a_failure_cannot_hide_a_trial_from_a_guard_on_each():
    found = judge(EACH, [50] * 29 + [None], worst=0)
    assert (found.gate.verdict, found.verdict) == ("GO", "INCONCLUSIVE")


def test_a_guards_stand_in_is_its_own_worst_score_not_the_gates():
    found = judge(MEAN, [*around(50, 30, 1), None], worst=0)
    assert found.verdict == "GO"
    assert found.guards[0].estimate.value == pytest.approx(1 / 31)


def test_the_largest_floats_still_have_a_finite_mean():
    found = judge(EACH, [sys.float_info.max] * 17)
    assert (found.verdict, found.guards[0].estimate.arm_mean) == ("NO-GO", sys.float_info.max)

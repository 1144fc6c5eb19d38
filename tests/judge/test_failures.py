import math

import pytest

from nightlab.judge.stage import assess
from nightlab.judge.types import Design
from support.judging import around, claim, pairs

WINS = pairs(around(0.9, 30, 0.02), around(0.4, 30, 0.01))


def judge(claim, units):
    return assess(claim, Design(len(units), 0.025), units)


@pytest.mark.parametrize("failed", [None, {}, {"other": 1}, math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("arm", ["new", "old"])
def test_without_worst_one_failure_makes_it_inconclusive(arm, failed):
    unit = pairs([failed], [0.4]) if arm == "new" else pairs([0.9], [failed])
    found = judge(claim(), WINS + unit)
    assert (found.verdict, found.gate.verdict) == ("INCONCLUSIVE", "INCONCLUSIVE")
    assert (found.units, found.failed_units) == (31, 1)
    assert "`worst`" in found.reason


def test_a_failed_treatment_scores_worst_against_its_real_control():
    found = judge(claim(worst=0.1), WINS + pairs([None], [0.3]))
    assert found.verdict == "GO"
    assert found.gate.estimate.value == pytest.approx((30 * 0.5 + 0.1 - 0.3) / 31)


def test_a_failed_control_scores_its_best_and_the_treatment_worst():
    found = judge(claim(worst=0.1), WINS + pairs([0.95], [None]))
    assert found.gate.estimate.value == pytest.approx((30 * 0.5 + 0.1 - 0.41) / 31)


def test_best_and_worst_follow_the_direction():
    units = pairs([*around(4, 10), 4], [*around(9, 10, 1), None])
    found = judge(claim(0, "<=", worst=20), units)
    assert found.gate.estimate.value == pytest.approx((10 * -5 + 20 - 8) / 11)


def test_a_crash_never_beats_a_score_that_was_worse_than_worst():
    found = judge(claim(worst=0.3), WINS + pairs([-1, None], [0.4, 0.4]))
    assert found.gate.estimate.value == pytest.approx((30 * 0.5 - 2 * 1.4) / 32)


def test_failures_alone_cannot_refute():
    found = judge(claim(worst=-5), WINS[:10] + pairs([None] * 30, [0.4] * 30))
    assert found.gate.estimate.high < 0
    assert found.verdict == "INCONCLUSIVE"
    assert "left out" in found.reason


def test_a_no_go_stands_if_it_holds_without_the_failed_units():
    assert judge(claim(0.8, worst=0), WINS + pairs([None], [0.4])).verdict == "NO-GO"


def test_failures_alone_cannot_give_go():
    lenient = claim(-1, worst=0.0)
    assert judge(lenient, pairs([None] * 10, around(0.4, 10))).verdict == "INCONCLUSIVE"


def test_a_control_that_never_scored_gives_no_estimate():
    found = judge(claim(worst=0), pairs(around(1, 10), [None] * 10))
    assert (found.verdict, found.gate.estimate) == ("INCONCLUSIVE", None)
    assert "No trial of `old`" in found.reason


def test_another_arms_failure_is_not_this_claims():
    found = judge(claim(), [{**unit, "third": None} for unit in WINS])
    assert (found.verdict, found.failed_units) == ("GO", 0)

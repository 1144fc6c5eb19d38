import json
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nightlab import stats
from nightlab.judge.design import designs, size
from nightlab.judge.stage import assess
from nightlab.judge.types import Condition, Design
from support.judging import alone, around, claim, gains, pairs


def judge(claim, units, level=0.025):
    return assess(claim, Design(len(units), level), units)


@pytest.mark.parametrize(
    ("direction", "centre", "verdict"),
    [
        (">=", 1.0, "GO"),
        (">=", 0.0, "NO-GO"),
        (">=", 0.51, "INCONCLUSIVE"),
        (">=", 0.49, "INCONCLUSIVE"),
        ("<=", 0.0, "GO"),
        ("<=", 1.0, "NO-GO"),
    ],
)
def test_a_verdict_needs_the_whole_interval(direction, centre, verdict):
    assert judge(claim(0.5, direction), gains(around(centre, 10))).verdict == verdict
    assert judge(claim(0.5, direction, control=None), alone(around(centre, 10))).verdict == verdict


def test_the_paired_interval_is_guarded_t_on_differences():
    differences, control = [1.537, -0.075, 0.157, 1.555, 1.389, 1.071], [5, 1, 9, 2, 7, 6]
    units = pairs([d + c for d, c in zip(differences, control, strict=True)], control)
    found = judge(claim(), units).gate.estimate
    assert (found.value, found.low, found.high) == pytest.approx((0.939, 0.0195033, 1.695279), 1e-5)
    assert (found.arm_mean, found.control_mean) == pytest.approx((5.939, 5))


def test_a_marked_tail_of_losses_costs_a_go_that_plain_guarded_t_would_give():
    differences = [*around(1, 17, 0.4), -0.5, -1, -2]
    assert stats.guarded_t(differences).low > 0.1
    assert judge(claim(0.1), gains(differences)).verdict == "INCONCLUSIVE"


@pytest.mark.parametrize(
    ("scale", "level", "floor"),
    [("continuous", 0.025, 6), ("continuous", 0.001, 10), ("pass^k", 0.025, 20)],
)
def test_below_the_floor_nothing_is_decided(scale, level, floor):
    below = judge(claim(scale=scale), gains(around(0.8, floor - 1)), level)
    assert below.verdict == "INCONCLUSIVE"
    assert f"{floor} are needed" in below.reason
    assert judge(claim(scale=scale), gains(around(0.8, floor)), level).verdict == "GO"


def test_a_ratio_is_a_geometric_mean_and_ignores_the_size_of_units():
    old = [1, 10, 100, 1000] * 3
    new = [value * ratio for value, ratio in zip(old, [0.4, 0.625] * 6, strict=True)]
    found = judge(claim(0.8, "<=", "ratio"), pairs(new, old))
    assert found.verdict == "GO"
    assert found.gate.estimate.value == pytest.approx(0.5)
    assert found.gate.estimate.low * found.gate.estimate.high == pytest.approx(0.25)


@pytest.mark.parametrize("bad", [0, -1])
def test_a_ratio_of_scores_that_are_not_positive_is_inconclusive(bad):
    found = judge(claim(1, of="ratio"), pairs([*around(3, 9), bad], [1] * 10))
    assert (found.verdict, found.gate.estimate) == ("INCONCLUSIVE", None)
    assert "above 0" in found.reason


def test_one_binary_arm_needs_36_straight_successes_to_show_90_percent():
    reliable = claim(0.9, control=None, scale="binary")
    assert judge(reliable, alone([1] * 35)).verdict == "INCONCLUSIVE"
    found = judge(reliable, alone([1] * 36))
    assert (found.verdict, found.gate.estimate.method) == ("GO", "Clopper-Pearson")
    assert judge(claim(0.1, "<=", control=None, scale="binary"), alone([0] * 36)).verdict == "GO"


@pytest.mark.parametrize(
    ("wins", "losses", "verdict"),
    [(6, 0, "GO"), (5, 0, "INCONCLUSIVE"), (12, 3, "GO"), (0, 0, "INCONCLUSIVE"), (0, 6, "NO-GO")],
)
def test_paired_binary_follows_exact_mcnemar(wins, losses, verdict):
    units = pairs([1] * wins + [0] * losses + [1] * 8, [0] * wins + [1] * losses + [1] * 8)
    found = judge(claim(scale="binary"), units)
    assert (found.verdict, found.gate.estimate.method) == (verdict, "exact McNemar")


def test_paired_binary_with_a_margin_is_judged_like_tasks():
    found = judge(claim(0.1, scale="binary"), gains([1, 0] * 10))
    assert (found.verdict, found.gate.estimate.method) == ("GO", "guarded t")
    assert judge(claim(0.1, scale="binary"), gains([1, 0] * 9)).verdict == "INCONCLUSIVE"


def test_a_binary_metric_with_other_values_is_inconclusive():
    assert "not always 0 or 1" in judge(claim(scale="binary"), gains([1] * 9 + [0.5])).reason


def test_rounding_error_is_not_spread():
    found = judge(claim(), pairs([0.3, 0.8] * 10, [0.2, 0.7] * 10))
    assert (found.verdict, found.gate.estimate.low) == ("INCONCLUSIVE", None)
    assert "`range`" in found.reason


def test_no_spread_with_a_range_uses_the_betting_bound():
    bounded = claim(range=(0, 1))
    found = judge(bounded, gains([0.9] * 20))
    assert (found.verdict, found.gate.estimate.method) == ("GO", "betting bound")
    assert judge(bounded, gains([0.01] * 20)).verdict == "INCONCLUSIVE"


def test_scores_outside_the_range_void_the_betting_bound():
    found = judge(claim(range=(0, 1)), pairs([90.9] * 20, [90] * 20))
    assert found.verdict == "INCONCLUSIVE"
    assert "left its declared `range`" in found.reason


def test_a_point_test_judges_the_estimate_and_shows_the_interval():
    found = judge(claim(test="point"), gains([-1, 0.5, 2]))
    assert found.verdict == "GO"
    assert found.gate.estimate.low < 0
    assert judge(claim(test="point"), gains([-0.1])).verdict == "NO-GO"
    assert judge(claim(0.1, test="point"), pairs([0.3], [0.2])).verdict == "GO"


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e120])
def test_the_unit_of_measure_does_not_matter(unit):
    assert judge(claim(), gains([value * unit for value in around(1, 10)])).verdict == "GO"


FINITE = st.sampled_from([0.0, 0.5, 1.0]) | st.floats(allow_nan=False, allow_infinity=False)
SCORES = st.sampled_from([0, 1]) | st.floats(0, 1) | st.floats() | st.none()
DIRECTIONS = st.sampled_from([">=", "<="])
GUARDS = st.builds(
    Condition, st.just("m"), DIRECTIONS, FINITE, st.sampled_from(["difference", "ratio", "each"])
)
CLAIMS = st.builds(
    claim,
    FINITE,
    DIRECTIONS,
    st.sampled_from(["difference", "ratio"]),
    control=st.sampled_from(["old", None]),
    guards=st.lists(GUARDS, max_size=1).map(tuple),
    worst=st.none() | FINITE,
    test=st.sampled_from(["interval", "interval", "point"]),
    range=st.none() | st.tuples(FINITE, FINITE),
    scale=st.sampled_from(["continuous", "continuous", "binary", "pass^k"]),
)


@settings(max_examples=250, derandomize=True, deadline=None)
@given(CLAIMS, st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=3), st.integers(0, 24))
def test_any_scores_give_a_result_that_is_strict_json(claim, kinds, count):
    units = pairs(*zip(*(kinds * 24), strict=True))[:count]
    found = assess(claim, designs(claim, 24, 1, 1)[0], units)
    sizing = size(claim, units, slot=1, claims=1, expect=None, units=24)
    json.dumps([asdict(found), asdict(sizing)], allow_nan=False)
    assert found.final or found.verdict == "INCONCLUSIVE"
    assert sizing.power is None or 0 <= sizing.power <= 1

import math
from statistics import fmean

import numpy as np
import pytest

from nightlab.contract.errors import LabError
from nightlab.judge import budget
from nightlab.judge.design import designs, detectable, fewest_units, noise, power, size
from nightlab.judge.stage import assess
from support.judging import alone, claim, gains, pairs

FIRST = {"slot": 1, "claims": 1}
PILOT = gains([0, 2])  # an effect of 1, and the SD of a difference of two runs with SD 1


def sized(claim, pilot=PILOT, **changes):
    return size(claim, pilot, **{**FIRST, "expect": None, "units": None, **changes})


def test_the_slots_never_spend_more_than_the_budget():
    assert [budget.slot_level(j) for j in (1, 2, 3)] == pytest.approx([0.025, 0.05 / 6, 0.05 / 12])
    assert budget.spent(0) == 0
    assert budget.spent(500) == pytest.approx(sum(map(budget.slot_level, range(1, 501))))
    assert budget.spent(10**6) < budget.PROJECT_BUDGET


def test_claims_share_the_slot_and_each_replicates_at_the_full_level():
    assert [stage.level for stage in designs(claim(), 20, 2, 4)] == [0.05 / 6 / 4, 0.025]


def test_floors():
    assert fewest_units(claim(), 0.025) == 6
    assert fewest_units(claim(scale="pass^k"), 0.025) == 20
    assert fewest_units(claim(0.9, control=None, scale="binary"), 0.025) == 36
    assert fewest_units(claim(test="point"), 0.025) == 1


def test_the_size_is_the_fewest_units_with_80_percent_power():
    found = sized(claim())
    assert (found.units, found.effect, found.sd) == (25, 1, pytest.approx(math.sqrt(2)))
    assert sized(claim(), units=24).power < 0.8 <= found.power


def test_later_slots_more_claims_and_more_noise_need_more_units():
    for change in ({"slot": 5}, {"claims": 3}, {"noise_at": lambda n: math.sqrt(n / 10)}):
        assert sized(claim(), **change).units > 25


def test_the_size_stays_within_12_and_most():
    assert sized(claim(), expect=50).units == 12
    assert sized(claim(scale="pass^k"), expect=50).units == 20
    assert sized(claim(), most=20).units == 20
    assert sized(claim(), expect=50, most=8).units == 8
    assert (sized(claim(), most=3).units, sized(claim(), most=3).power) == (3, 0)


def test_a_weak_effect_takes_the_most_and_a_hopeless_one_does_not():
    assert sized(claim(), expect=0.35).units == 100
    hopeless = sized(claim(), expect=0.05)
    assert hopeless.units == 20
    assert hopeless.power < 0.01


def test_an_effect_that_misses_the_gate_is_sized_for_no_go_in_one_stage():
    found = sized(claim(2))
    assert (found.aim, found.units) == ("NO-GO", 20)
    assert sized(claim(2), units=19).power < 0.8 <= found.power
    assert power(claim(2), units=20, effect=1, sd=found.sd, **FIRST) < 1e-6


@pytest.mark.parametrize("pilot", [[], gains([1]), gains([1, None])])
def test_unknown_noise_has_no_power(pilot):
    assert noise(claim(), pilot) is None
    found = sized(claim(), pilot, expect=1)
    assert (found.units, found.power) == (20, None)
    assert sized(claim(), pilot, expect=1, units=7).units == 7


def test_ratios_are_sized_on_the_log_scale():
    found = sized(claim(1, "<=", "ratio"), pairs([1, math.exp(-2)], [1, 1]))
    assert (found.units, found.effect) == (25, pytest.approx(math.exp(-1)))


def test_no_spread_is_sized_for_the_betting_bound_if_there_is_a_range():
    bounded, steady = claim(range=(0, 1)), gains([0.25] * 100)
    assert sized(claim(), steady).power == 0
    units = sized(bounded, steady).units
    verdicts = [assess(bounded, designs(bounded, n, 1, 1)[0], steady) for n in (units - 1, units)]
    assert [found.verdict for found in verdicts] == ["INCONCLUSIVE", "GO"]


@pytest.mark.parametrize(
    "claim",
    [claim(0.2), claim(0.9, "<=", "ratio"), claim(0.5, control=None, scale="binary")],
    ids=["difference", "ratio", "binary"],
)
def test_the_detectable_effect_has_just_80_percent_power(claim):
    effect = detectable(claim, units=30, sd=0.4, **FIRST)
    assert power(claim, units=30, effect=effect, sd=0.4, **FIRST) == pytest.approx(0.8)


def test_no_effect_is_detectable_below_the_floor():
    with pytest.raises(LabError, match="at 5 units"):
        detectable(claim(), units=5, sd=1, **FIRST)


@pytest.mark.parametrize(
    ("claim", "effect", "sd", "draw"),
    [
        (claim(), 0.5, 1, lambda r: gains(r.normal(0.5, 1, 30))),
        (claim(0, "<=", test="point"), -0.1, 1, lambda r: gains(r.normal(-0.1, 1, 30))),
        (claim(0.5, control=None, scale="binary"), 0.75, 0, lambda r: alone(r.random(30) < 0.75)),
        (
            claim(scale="binary"),
            0.4,
            math.sqrt(0.42),
            lambda r: pairs(r.random(30) < 0.7, r.random(30) < 0.3),
        ),
    ],
    ids=["t", "point", "Clopper-Pearson", "McNemar"],
)
def test_the_stated_power_is_what_the_judge_delivers(claim, effect, sd, draw):
    random, (first, _) = np.random.default_rng(0), designs(claim, 30, 1, 1)
    go = fmean(assess(claim, first, draw(random)).verdict == "GO" for _ in range(600))
    one_stage = math.sqrt(power(claim, units=30, effect=effect, sd=sd, **FIRST))
    assert go == pytest.approx(one_stage, abs=0.05)

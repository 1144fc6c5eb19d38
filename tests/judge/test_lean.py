"""The lean design spends the level that it says, and stops when it can."""

from random import Random

import numpy as np
import pytest
from scipy.special import stdtr

from nightlab.judge import lean, sealing
from nightlab.judge.stage import assess
from nightlab.judge.types import Claim, Condition

CLAIM = Claim("H1", "exp01", "new", "old", Condition("score", ">=", 0.0))


def sealed(at_hand=100):
    return sealing.seal_lean([CLAIM], slot=1, claims=1, expect=None, at_hand=at_hand)[0]


def units(differences):
    return [{"new": {"score": n + d}, "old": {"score": n}} for n, d in enumerate(differences)]


def first_stage(observations, design=None):
    return assess(sealed().claim, design or sealed().designs["first"], observations)


@pytest.mark.parametrize(("stage", "level"), [("first", 0.025), ("replication", 0.2)])
def test_plain_t_crosses_the_boundary_as_often_as_its_level_allows(stage, level):
    design, paths = sealed().designs[stage], 40_000
    values = np.random.default_rng(0).normal(size=(paths, design.drawn))
    counts = np.arange(design.lean.earliest, design.drawn + 1)
    means, squares = (each.cumsum(axis=1)[:, counts - 1] / counts for each in (values, values**2))
    p = stdtr(counts - 1, -means / np.sqrt((squares - means**2) / (counts - 1)))
    crossed = p < np.array(design.lean.levels)
    error = 3 * (level / paths) ** 0.5
    planned = crossed[:, counts <= design.units].any(axis=1).mean()
    assert planned == pytest.approx(0.8 * level, abs=error)
    assert crossed.any(axis=1).mean() == pytest.approx(level, abs=error)


@pytest.mark.parametrize(
    ("at_hand", "stages"), [(0, [3, 2]), (5, [3, 2]), (7, [5, 2]), (20, [12, 8]), (99, [32, 24])]
)
def test_the_stages_fit_the_units_at_hand(at_hand, stages):
    assert [each.units for each in sealed(at_hand).designs.values()] == stages


def test_an_obvious_gain_stops_at_three_units_and_later_ones_change_nothing():
    seen = first_stage(units([10, 10.1, 9.9, -500]))
    assert (seen.verdict, seen.units, seen.final) == ("GO", 3, True)
    assert seen.gate.estimate.low < seen.gate.estimate.value < 10


def test_it_asks_for_one_unit_at_a_time():
    so_far = sealing.judge(sealed(), lambda _: units([1, -1, 0.5, 0]))
    assert sealing.next_look(sealed(), so_far) == ("first", 5)


@pytest.mark.parametrize(
    ("observations", "cause"),
    [
        ([{"new": {"score": 2}, "old": {"score": 1}}] * 9, "seed does not matter"),
        ([{arm: {"score": n / 7} for arm in ("new", "old")} for n in range(9)], "is switched on"),
        ([{"new": {"score": n / 7 + 1}, "old": {"score": n / 7}} for n in range(9)], "`range`"),
    ],
)
def test_what_a_pilot_would_catch_costs_three_units(observations, cause):
    seen = first_stage(observations)
    assert (seen.verdict, seen.units, seen.final) == ("INCONCLUSIVE", 3, True)
    assert cause in seen.reason


def test_a_count_that_ties_at_first_is_given_more_units():
    assert not first_stage(units([0] * 7)).final
    assert first_stage(units([0] * 8)).final


def test_a_stage_that_gave_up_goes_on_when_it_is_extended():
    draw = Random(0)
    observations = units([1, -1] * 4 + [draw.gauss(1, 1) for _ in range(56)])
    gave_up = first_stage(observations)
    assert (gave_up.verdict, gave_up.units, gave_up.final) == ("INCONCLUSIVE", 8, True)
    longer = lean.extended(sealed().designs["first"])
    assert (longer.units, first_stage(observations, longer).verdict) == (64, "GO")

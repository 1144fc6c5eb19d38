"""Units that copy a few runs are caught, and metrics with few possible values are not."""

import math
from random import Random

import pytest

from nightlab.judge.checks import attacks
from nightlab.judge.types import Claim, Condition

CLAIM = Claim("H1", "exp01", "treatment", "control", Condition("score", ">=", 0.01))


def statuses(score, units=40, approved=False):
    """Over many runs. `score` is given a seed, and a generator that the arm has to itself."""
    for run in range(100):
        seeds = Random(run).sample(range(2**31), units)
        by_seed = {
            seed: {
                arm: {"score": score(seed, Random(f"{seed} {arm}"), f"{run} {arm}")}
                for arm in ("treatment", "control")
            }
            for seed in seeds
        }
        yield attacks.fresh_units(CLAIM, by_seed, approved=approved)[0]


def one_of(runs, places=17):
    return lambda seed, _, arm: round(Random(f"{seed % runs} {arm}").gauss(0.7, 0.05), places)


def picked_at_random(seed, _, arm):
    return Random(f"{Random(seed).randrange(5)} {arm}").gauss(0.7, 0.05)


def hits(draw, cases, chance=0.7):
    return sum(draw.random() < chance for _ in range(cases))


@pytest.mark.parametrize(
    ("score", "units"),
    [
        (one_of(5), 40),
        (one_of(2), 40),
        (one_of(3), 12),
        (one_of(20), 40),
        (one_of(5, places=2), 40),
        (one_of(5, places=4), 16),
        (picked_at_random, 20),
    ],
)
def test_units_that_copy_a_few_runs_fail(score, units):
    assert list(statuses(score, units)).count("failed") >= 95


def macro_f1(draw):
    missed, false = hits(draw, 15, 0.1), hits(draw, 25, 0.1)
    return sum(right / (2 * right + missed + false) for right in (15 - missed, 25 - false))


HONEST = {
    "a macro-F1": macro_f1,
    "continuous": lambda draw: draw.gauss(0.7, 0.05),
    "pass or fail": lambda draw: float(draw.random() < 0.8),
    "a count": lambda draw: hits(draw, 4),
    "a share of 7": lambda draw: hits(draw, 7) / 7,
    "a share of 150, rounded": lambda draw: round(hits(draw, 150, 0.99) / 150, 4),
    "a percentage of 450": lambda draw: 100 * hits(draw, 450, 0.995) / 450,
    "a rounded time": lambda draw: round(draw.gauss(12.3, 0.002), 3),
    "a reciprocal rank": lambda draw: 1 / draw.randint(1, 6),
    "a discounted gain": lambda draw: 1 / math.log2(1 + draw.randint(1, 4)),
    "rewards": lambda draw: draw.choice([0, 1, 250, 1000]),
    "often capped": lambda draw: min(60.123, draw.gauss(61, 3)),
}


@pytest.mark.parametrize("units", [12, 40])
@pytest.mark.parametrize("kind", HONEST)
def test_a_metric_with_few_possible_values_passes(kind, units):
    assert "failed" not in set(statuses(lambda _, draw, __: HONEST[kind](draw), units))


@pytest.mark.parametrize("kind", sorted(HONEST.keys() - {"a discounted gain"}))
def test_it_passes_too_where_the_seed_moves_both_arms_alike(kind):
    assert "failed" not in set(statuses(lambda seed, *_: HONEST[kind](Random(seed))))


def test_the_owner_may_vouch_for_odd_values_but_not_for_a_seed_that_is_cut_short():
    assert set(statuses(picked_at_random, approved=True)) == {"unchecked"}
    assert set(statuses(one_of(5), approved=True)) == {"failed"}

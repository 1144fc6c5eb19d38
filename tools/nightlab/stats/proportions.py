"""Intervals and exact tests for counts of successes."""

import math
from collections.abc import Sequence

from scipy.special import bdtr, betaincinv, ndtri

from nightlab.stats._inputs import require, require_counts, require_probabilities, tail_of
from nightlab.stats.results import Interval, PValues


def clopper_pearson(x: int, n: int, confidence: float = 0.95) -> Interval:
    """The exact interval for `x` successes in `n` trials."""
    rate, tail = _rate(x, n), tail_of(confidence)
    low = float(betaincinv(x, n - x + 1, tail)) if x > 0 else 0.0
    high = 1 - float(betaincinv(n - x, x + 1, tail)) if x < n else 1.0
    return Interval(rate, low, high)


def wilson(x: int, n: int, confidence: float = 0.95) -> Interval:
    """The score interval, with no continuity correction. It can miss its level at small `n`."""
    rate, z = _rate(x, n), -float(ndtri(tail_of(confidence)))
    centre = (x + z**2 / 2) / (n + z**2)
    reach = z * math.sqrt(x * (1 - rate) + z**2 / 4) / (n + z**2)
    return Interval(rate, centre - reach if x > 0 else 0.0, centre + reach if x < n else 1.0)


def mcnemar_exact(treatment_only: int, control_only: int) -> PValues:
    """For paired yes/no outcomes, from the pairs in which just one arm succeeded."""
    require_counts(treatment_only=treatment_only, control_only=control_only)
    discordant = treatment_only + control_only
    return PValues.from_tails(
        greater=bdtr(control_only, discordant, 0.5), less=bdtr(treatment_only, discordant, 0.5)
    )


def mcnemar_interval(
    treatment_only: int, control_only: int, n: int, confidence: float = 0.95
) -> Interval:
    """For the difference of two paired rates. It excludes 0 just when `mcnemar_exact` does.

    The difference is the share of pairs that disagree, times the treatment's lead among them.
    Each factor has an exact interval, and this one spans their products.
    """
    require_counts(treatment_only=treatment_only, control_only=control_only)
    discordant = treatment_only + control_only
    share = clopper_pearson(discordant, n, confidence)
    if not discordant:
        return Interval(0.0, -share.high, share.high)
    won = clopper_pearson(treatment_only, discordant, confidence)
    products = [s * (2 * w - 1) for s in (share.low, share.high) for w in (won.low, won.high)]
    return Interval((treatment_only - control_only) / n, min(products), max(products))


def fisher_exact(table: Sequence[Sequence[int]]) -> PValues:
    """For two independent arms. Rows: treatment, control. Columns: successes, failures."""
    from scipy import stats  # slow to import, and no verdict needs it

    require([len(row) for row in table] == [2, 2], "`table` must have two rows of two counts.")
    for count in (*table[0], *table[1]):
        require_counts(table=count)
    sides = ("greater", "less", "two-sided")
    return PValues(*(float(stats.fisher_exact(table, side).pvalue) for side in sides))


def two_stage_admission(
    p: float, n1: int, n2: int, continue_range: Sequence[int], admit_range: Sequence[int]
) -> float:
    """The chance that a task with success rate `p` passes a screen of `n1` runs, then `n2` more.

    Both ranges are inclusive counts of successes: after `n1` runs, and after all of them.
    """
    require_probabilities(p=p)
    require_counts(n1=n1, n2=n2)
    return math.fsum(
        binomial_chance(first, n1, p) * binomial_chance(second, n2, p)
        for first in range(n1 + 1)
        if continue_range[0] <= first <= continue_range[1]
        for second in range(n2 + 1)
        if admit_range[0] <= first + second <= admit_range[1]
    )


def binomial_chance(x: int, n: int, p: float) -> float:
    """The chance of exactly `x` successes in `n` trials."""
    return float(bdtr(x, n, p) - (bdtr(x - 1, n, p) if x else 0))


def _rate(x: int, n: int) -> float:
    require_counts(x=x, n=n)
    require(n > 0 and x <= n, f"There cannot be {x} successes in {n} trials.")
    return x / n

"""The power of one-sided tests, and the sample sizes that reach it."""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.special import bdtr, bdtrc, nctdtr, ndtr, ndtri, stdtrit

from nightlab.stats._inputs import (
    Array,
    require,
    require_counts,
    require_level,
    require_probabilities,
)
from nightlab.stats.means import skew_widening
from nightlab.stats.proportions import binomial_chance

_LARGEST_SAMPLE = 10**9
_NORMAL_QUANTILES = ndtri((np.arange(100) + 0.5) / 100)

TDesign = Literal["paired", "unpaired"]


def power_t(design: TDesign, effect_sd: float, n: int, alpha_one_sided: float = 0.025) -> float:
    """`n` is pairs, or units per arm. When paired, `effect_sd` is in SDs of the differences."""
    require(design in ("paired", "unpaired"), "`design` must be `paired` or `unpaired`.")
    _require_t_inputs(effect_sd, n, alpha_one_sided)
    arms = 1 if design == "paired" else 2
    df = arms * (n - 1)
    critical = np.array([-stdtrit(df, alpha_one_sided)])
    return _mean_chance_beyond(critical, df, effect_sd * math.sqrt(n / arms))


def power_guarded_t(
    effect_sd: float,
    n: int,
    alpha_one_sided: float = 0.025,
    wary: bool = False,
    skewness: float = 0.0,
) -> float:
    """The power of `guarded_t` on `n` differences. With `skewness`, it is a first approximation.

    Their sample skewness is taken to be normal, and independent of t.
    """
    _require_t_inputs(effect_sd, n, alpha_one_sided)
    q = -float(stdtrit(n - 1, alpha_one_sided))
    skews = _NORMAL_QUANTILES * math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    critical = q + np.array([max(0, skew_widening(g - skewness, q, n, wary)) for g in skews])
    power = _mean_chance_beyond(critical, n - 1, effect_sd * math.sqrt(n))
    # Under skew a low mean comes with a low SD, so t varies less.
    variance = max(1 - q * skewness / math.sqrt(n) / (1 + q**2 / (2 * n)), 1 / 4)
    return float(ndtr(ndtri(power) / math.sqrt(variance))) if skewness else power


def power_binomial(p0: float, p1: float, n: int, alpha_one_sided: float = 0.025) -> float:
    """The exact chance that `clopper_pearson` lies above `p0` when the rate is `p1`."""
    require_probabilities(p0=p0, p1=p1)
    require_counts(n=n)
    require_level(alpha_one_sided)
    allowed_failures = int((bdtr(np.arange(n + 1), n, 1 - p0) < alpha_one_sided).sum()) - 1
    return float(bdtrc(n - allowed_failures - 1, n, p1))


def power_mcnemar(
    treatment_only: float, control_only: float, n: int, alpha_one_sided: float = 0.025
) -> float:
    """The exact power of `mcnemar_exact`, from the chances that just one arm of a pair succeeds."""
    discordant = treatment_only + control_only
    require_probabilities(treatment_only=treatment_only, control_only=control_only)
    require(discordant <= 1, "`treatment_only` and `control_only` must add up to 1 at most.")
    require_counts(n=n)
    won = treatment_only / discordant if discordant else 0.5
    total = math.fsum(
        binomial_chance(pairs, n, discordant) * power_binomial(0.5, won, pairs, alpha_one_sided)
        for pairs in range(n + 1)
    )
    return min(total, 1.0)


def power_two_proportions_normal(
    p0: float, p1: float, n: int, alpha_one_sided: float = 0.025
) -> float:
    """The pooled normal approximation, with `n` per arm. It is far too hopeful at small `n`."""
    require_probabilities(p0=p0, p1=p1)
    require_counts(n=n)
    require_level(alpha_one_sided)
    null_sd = math.sqrt((p0 + p1) * (1 - (p0 + p1) / 2))
    sd = math.sqrt(p0 * (1 - p0) + p1 * (1 - p1))
    require(sd > 0, "`p0` or `p1` must lie strictly between 0 and 1.")
    return float(ndtr((abs(p1 - p0) * math.sqrt(n) + ndtri(alpha_one_sided) * null_sd) / sd))


def sample_size_t(
    design: TDesign, effect_sd: float, power: float = 0.8, alpha_one_sided: float = 0.025
) -> int:
    """The least `n` at which `power_t` reaches `power`."""
    return _least_n(lambda n: power_t(design, effect_sd, n, alpha_one_sided), power)


def sample_size_two_proportions_normal(
    p0: float, p1: float, power: float = 0.8, alpha_one_sided: float = 0.025
) -> int:
    """The least `n` per arm at which `power_two_proportions_normal` reaches `power`."""
    return _least_n(lambda n: power_two_proportions_normal(p0, p1, n, alpha_one_sided), power)


def _least_n(power_at: Callable[[int], float], power: float) -> int:
    require(0 < power < 1, f"`power` must lie between 0 and 1, not {power}.")
    require(power_at(_LARGEST_SAMPLE) >= power, "No sample size has that power for this effect.")
    return bisect_left(range(_LARGEST_SAMPLE), power, lo=2, key=power_at)


def _require_t_inputs(effect_sd: float, n: int, alpha_one_sided: float) -> None:
    require(not math.isnan(effect_sd), "`effect_sd` must be a number.")
    require_counts(n=n)
    require(n >= 2, f"`n` must be 2 or more, not {n}.")
    require_level(alpha_one_sided)


def _mean_chance_beyond(critical: Array, df: int, shift: float) -> float:
    below = nctdtr(df, shift, critical)
    # Far out in either tail scipy gives NaN, where the answer is 0 or 1.
    return float(1 - np.where(np.isnan(below), shift < critical, below).mean())

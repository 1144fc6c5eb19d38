"""Intervals for a mean, and for a difference of means."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, stdtr, stdtrit

from nightlab.stats._inputs import (
    Array,
    Numbers,
    as_sample,
    paired_differences,
    require,
    require_level,
    tail_of,
)
from nightlab.stats.results import Interval

_STAKES = np.linspace(0.05, 0.95, 10)


@dataclass(frozen=True)
class TTest(Interval):
    t: float
    df: float
    p_two_sided: float


@dataclass(frozen=True)
class GuardedInterval(Interval):
    standard_error: float
    skewness: float


def one_sample_t(values: Numbers, threshold: float = 0.0, confidence: float = 0.95) -> TTest:
    """The interval is for the mean; `t` and the p-value are against `threshold`."""
    sample = as_sample("values", values, 2)
    error = math.sqrt(_variance_of_mean(sample))
    require(error > 0, "The values have no spread, so t is not defined.")
    return _t_test(float(sample.mean()), threshold, error, len(sample) - 1, confidence)


def paired_t(treatment: Numbers, control: Numbers, confidence: float = 0.95) -> TTest:
    """For the mean of treatment minus control, pair by pair."""
    return one_sample_t(paired_differences(treatment, control), confidence=confidence)


def welch_t(treatment: Numbers, control: Numbers, confidence: float = 0.95) -> TTest:
    """For two independent samples, whose variances may differ."""
    arms = as_sample("treatment", treatment, 2), as_sample("control", control, 2)
    variance = sum(map(_variance_of_mean, arms))
    require(variance > 0, "Neither arm has any spread, so t is not defined.")
    df = 1 / sum((_variance_of_mean(arm) / variance) ** 2 / (len(arm) - 1) for arm in arms)
    return _t_test(float(arms[0].mean() - arms[1].mean()), 0, math.sqrt(variance), df, confidence)


def guarded_t(
    differences: Numbers, alpha_one_sided: float = 0.025, wary: bool = False
) -> GuardedInterval:
    """The t interval, widened on the side of the long tail and never narrowed.

    `wary` widens it further where the skewness is marked, since small samples understate it.
    """
    sample = as_sample("differences", differences, 2)
    require_level(alpha_one_sided)
    require(sample.min() < sample.max(), "The differences have no spread, so t is not defined.")
    n, unit = len(sample), float(np.abs(sample).max())
    scaled = sample / unit  # or the cubes of very large and very small numbers would be lost
    centre = float(scaled.mean())
    m2, m3 = (float(((scaled - centre) ** order).mean()) for order in (2, 3))
    mean, error, skewness = unit * centre, unit * math.sqrt(m2 / (n - 1)), m3 / m2**1.5
    q = -float(stdtrit(n - 1, alpha_one_sided))
    widening = skew_widening(skewness, q, n, wary)
    low, high = mean - error * (q + max(0, -widening)), mean + error * (q + max(0, widening))
    return GuardedInterval(mean, low, high, error, skewness)


def skew_widening(skewness: float, quantile: float, n: int, wary: bool) -> float:
    """How many standard errors the skewness moves a t quantile, by Cornish and Fisher."""
    size = abs(skewness)
    if wary:
        # Tuned by simulation. Normal samples often reach 0.75; past 4, the tail is in full view.
        size = max(size, min(size + 4 * (size - 0.75), 4))
    return math.copysign(size, skewness) * (2 * quantile**2 + 1) / (6 * math.sqrt(n))


def betting_bound(
    values: Numbers, lowest: float, highest: float, alpha_one_sided: float = 0.025
) -> Interval:
    """For the mean of values that cannot leave a range. It assumes nothing of their shape."""
    sample = as_sample("values", values)
    require_level(alpha_one_sided)
    width = highest - lowest
    require(0 < width < math.inf, "`lowest` must be below `highest`, and both must be finite.")
    inside = lowest <= sample.min() and sample.max() <= highest
    require(inside, f"The values must lie from {lowest} to {highest}.")
    shares = (sample - lowest) / width
    low = lowest + width * _highest_mean_beaten(shares, alpha_one_sided)
    high = highest - width * _highest_mean_beaten(1 - shares, alpha_one_sided)
    return Interval(float(sample.mean()), low, high)


def _highest_mean_beaten(shares: Array, alpha: float) -> float:
    """Betting against the true mean multiplies one's capital by 1/alpha with chance alpha."""
    from scipy.optimize import brentq  # 25 MB to import, and only a metric with a range needs it

    def surplus(mean: float) -> float:
        log_capitals = np.log1p(np.outer(_STAKES, shares / mean - 1)).sum(axis=1)
        return float(logsumexp(log_capitals)) + math.log(alpha / len(_STAKES))

    least = 1e-12
    return float(brentq(surplus, least, 1)) if surplus(least) > 0 else 0.0


def _variance_of_mean(sample: Array) -> float:
    # The shift makes equal values give exactly 0.
    return float((sample - sample[0]).var(ddof=1)) / len(sample)


def _t_test(estimate: float, null: float, error: float, df: float, confidence: float) -> TTest:
    t = (estimate - null) / error
    reach = -float(stdtrit(df, tail_of(confidence))) * error
    p = 2 * float(stdtr(df, -abs(t)))
    return TTest(estimate, estimate - reach, estimate + reach, t, float(df), p)

"""Tests and intervals that rearrange the sample and assume no normal shape."""

from dataclasses import dataclass

import numpy as np

from nightlab.stats._inputs import (
    Array,
    Numbers,
    as_sample,
    paired_differences,
    require,
    require_counts,
    require_level,
    tail_of,
)
from nightlab.stats.results import Interval, PValues

_MOST_ENUMERATED = 22


@dataclass(frozen=True)
class Bounds:
    """Both ends are None where the sample is too small to bound anything at the level asked."""

    low: float | None
    high: float | None


def sign_flip_p(differences: Numbers) -> PValues:
    """The exact test, over every pattern of signs, that differences are symmetric about 0."""
    sample = as_sample("differences", differences)
    # Flipping a subset lowers the total just when that subset's sum is positive.
    flipped = _subset_sums(sample)
    tie = 1e-12 * np.abs(sample).sum()  # 0.1 + 0.2 - 0.3 is not quite 0
    return PValues.from_tails(greater=(flipped <= tie).mean(), less=(flipped >= -tie).mean())


def sign_flip_interval(differences: Numbers, alpha_one_sided: float = 0.025) -> Bounds:
    """The centres that `sign_flip_p` does not reject."""
    sample = as_sample("differences", differences)
    require_level(alpha_one_sided)
    means = np.sort(_subset_sums(sample)[1:] / _subset_sums(np.ones_like(sample))[1:])
    rank = int(alpha_one_sided * 2 ** len(sample))
    return Bounds(float(means[rank - 1]), float(means[-rank])) if rank else Bounds(None, None)


def paired_bootstrap(
    treatment: Numbers,
    control: Numbers,
    confidence: float = 0.95,
    resamples: int = 9999,
    seed: int = 0,
) -> Interval:
    """The percentile interval for the mean difference, with one score per task in each arm.

    Whole tasks are resampled, never reruns. It is too narrow below about 60 tasks.
    """
    differences, tail = paired_differences(treatment, control), tail_of(confidence)
    require_counts(resamples=resamples, seed=seed)
    require(resamples * tail >= 1, f"{resamples} resamples are too few for this confidence.")
    random = np.random.default_rng(seed)
    means = [random.choice(differences, len(differences)).mean() for _ in range(resamples)]
    low, high = np.quantile(means, [tail, 1 - tail])
    return Interval(float(differences.mean()), float(low), float(high))


def _subset_sums(sample: Array) -> Array:
    """The sum of each subset, the empty one first."""
    message = f"Sign flips take {_MOST_ENUMERATED} differences at most. Use `guarded_t`."
    require(len(sample) <= _MOST_ENUMERATED, message)
    sums = np.zeros(1)
    for value in sample:
        sums = np.concatenate([sums, sums + value])
    return sums

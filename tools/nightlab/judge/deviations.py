"""How a score's rows deviate from it, known only by the sums of their products.

The deviations themselves would give away answers. They are scaled so that their sum of squares is
the variance that the choice of rows gives the score.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

from nightlab.contract.events.trials import sum_key

_ROUNDING = 1e-10


@dataclass(frozen=True)
class Deviations:
    """A weighted sum of some trials' deviations, all on the same rows."""

    weights: Mapping[str, float]
    """By trial."""
    rows: int
    clusters: int
    sums: Mapping[str, float]
    """By `sum_key`. One is missing if `.lab/` was lost between its trials."""

    def __mul__(self, factor: float) -> Self:
        return replace(self, weights={trial: factor * w for trial, w in self.weights.items()})

    def __add__(self, other: Self) -> Self:
        return replace(self, weights={**self.weights, **other.weights})

    def covariance(self, other: Self) -> float | None:
        """None where a sum is missing."""
        total = 0.0
        for one, weight in self.weights.items():
            for two, theirs in other.weights.items():
                if (found := self.sums.get(sum_key(one, two))) is None:
                    return None
                total += weight * theirs * found
        return total

    @property
    def variance(self) -> float:
        """Where a sum is missing, the most that it could be."""
        most = (
            sum(abs(w) * math.sqrt(self.sums[sum_key(t, t)]) for t, w in self.weights.items()) ** 2
        )
        found = self.covariance(self)
        return most if found is None else found * (found > _ROUNDING * most)

    @property
    def third_moment(self) -> float:
        """0 where a sum is missing."""
        total = 0.0
        for trials in product(self.weights, repeat=3):
            if (found := self.sums.get(sum_key(*trials))) is None:
                return 0.0
            total += math.prod(map(self.weights.__getitem__, trials)) * found
        return total


class RowScore(float):
    """A score that was taken over rows."""

    deviations: Deviations

    @classmethod
    def of(cls, value: float, deviations: Deviations) -> Self:
        score = cls(value)
        score.deviations = deviations
        return score

"""From the scores of rows to their clusters' deviations, and the sums of those that are kept."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from nightlab.stats._inputs import Array, Numbers


def of_rows(scores: Numbers, clusters: Sequence[int] | NDArray[np.intp]) -> Array:
    """Their sum of squares is the variance of the mean score."""
    values = np.asarray(scores, dtype=float)
    shifted = values - values[0]  # so that equal scores give exactly 0
    sums = np.bincount(clusters, shifted - shifted.mean()) / len(values)
    return np.asarray(sums * math.sqrt(len(sums) / max(len(sums) - 1, 1)))


def of_jackknife(without_each: Numbers) -> Array:
    """From the score with each cluster left out in turn."""
    values = np.asarray(without_each, dtype=float)
    shifted = values - values[0]
    return np.asarray((shifted.mean() - shifted) * math.sqrt(1 - 1 / len(values)))


def products(
    trial: str, deviations: Mapping[str, Array], unit: Collection[str]
) -> Iterator[tuple[tuple[str, ...], float]]:
    """One trial's with each of the others', and with each two of those of its own unit."""
    own = deviations[trial]
    for other, theirs in deviations.items():
        yield (trial, other), float(own @ theirs)
    for one, other in combinations_with_replacement(unit, 2):
        yield (trial, one, other), float(own @ (deviations[one] * deviations[other]))

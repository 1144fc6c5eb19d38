"""Boundaries that let one test look at its data several times."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, roots_legendre

from nightlab.stats._inputs import (
    Array,
    Numbers,
    as_sample,
    require,
    require_counts,
    require_level,
)

_NODES, _WEIGHTS = roots_legendre(200)
_UNREACHABLE = 37.0  # the normal tail beyond this z is near the smallest float
_GRID = 2**-40


@dataclass(frozen=True)
class Boundary:
    z: tuple[float, ...]
    """The one-sided critical value at each look."""

    @property
    def levels(self) -> tuple[float, ...]:
        """The same as p-values, which carry over to t and to exact tests."""
        return tuple(float(ndtr(-z)) for z in self.z)


def obf_classic(looks: int, alpha_one_sided: float = 0.025) -> Boundary:
    """O'Brien and Fleming's boundary, a constant over sqrt(t), for equally spaced looks."""
    require_level(alpha_one_sided)
    times = _equal_times(looks)

    def spends(constant: float) -> float:
        paths, spent = _Paths.start(), 0.0
        for time in times:
            spent += paths.crossing(time, constant / math.sqrt(time))
            paths = paths.below(time, constant / math.sqrt(time))
        return spent

    constant = _least_z(spends, alpha_one_sided)
    return Boundary(tuple(constant / math.sqrt(time) for time in times))


def obf_lan_demets(
    looks: int | None = None, alpha_one_sided: float = 0.025, information: Numbers | None = None
) -> Boundary:
    """Lan and DeMets's spending of O'Brien-Fleming type.

    Give the number of equally spaced `looks`, or the share of the `information` in at each.
    """
    require_level(alpha_one_sided)
    require((looks is None) != (information is None), "Give either `looks` or `information`.")
    times = _equal_times(looks or 0) if information is None else _given_times(information)
    paths, spent, bounds = _Paths.start(), 0.0, []
    for time in times:
        allowed = 2 * float(ndtr(ndtri(alpha_one_sided / 2) / math.sqrt(time)))
        bounds.append(paths.bound_spending(time, allowed - spent))
        paths, spent = paths.below(time, bounds[-1]), allowed
    return Boundary(tuple(bounds))


@dataclass(frozen=True)
class _Paths:
    """Where the Brownian paths that have crossed no bound stand at `time`, on a grid."""

    time: float
    places: Array
    masses: Array

    @classmethod
    def start(cls) -> "_Paths":
        return cls(0.0, np.zeros(1), np.ones(1))

    def crossing(self, time: float, z: float) -> float:
        gaps = (self.places - z * math.sqrt(time)) / math.sqrt(time - self.time)
        return float(self.masses @ ndtr(gaps))

    def bound_spending(self, time: float, alpha: float) -> float:
        return _least_z(lambda z: self.crossing(time, z), alpha)

    def below(self, time: float, z: float) -> "_Paths":
        bottom, top = -7 * math.sqrt(time), z * math.sqrt(time)
        half_width, step = (top - bottom) / 2, math.sqrt(time - self.time)
        places = bottom + half_width * (_NODES + 1)
        moves = np.subtract.outer(places, self.places) / step
        density = np.exp(-(moves**2) / 2) @ self.masses / (step * math.sqrt(2 * math.pi))
        return _Paths(time, places, density * half_width * _WEIGHTS)


def _least_z(spends: Callable[[float], float], alpha: float) -> float:
    """The lowest bound that spends less than `alpha`, or else one that nothing can reach."""
    steps = range(round(-1 / _GRID), round(_UNREACHABLE / _GRID))
    return _GRID * (steps[0] + bisect_left(steps, True, key=lambda n: spends(n * _GRID) < alpha))


def _equal_times(looks: int) -> list[float]:
    require_counts(looks=looks)
    require(1 <= looks <= 100, f"`looks` must be from 1 to 100, not {looks}.")
    return [look / looks for look in range(1, looks + 1)]


def _given_times(information: Numbers) -> list[float]:
    times = as_sample("information", information)
    # Closer looks would fall between the nodes of the grid.
    rising = bool((np.diff(times, prepend=0) >= 0.005).all()) and times[-1] <= 1
    require(rising, "`information` must rise from 0 to 1 at most, in steps of 0.005 or more.")
    return [float(time) for time in times]

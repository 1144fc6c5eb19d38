"""When a stage may stop early, and what each look costs."""

import math
from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

from nightlab import stats
from nightlab.judge.types import Design

# Tuned on benchmarks/bench_error_rates.py. A change alters verdicts recomputed from old runs.
_SHARES = (0.6, 0.8)
_EARLIEST = 10
_MOST_SKEW = 0.5
_OVERWHELMING_T = 10
_FUTILE_CHANCE = 0.02
_LEAN_FUTILE_FROM, _LEAN_FUTILE_CHANCE = 8, 0.03
_NORMAL = NormalDist()


class Look(NamedTuple):
    units: int
    level: float
    """One-sided."""


class Shape(NamedTuple):
    t: float
    """Standard errors from the threshold to the estimate."""
    skewness: float

    @property
    def has_a_long_tail(self) -> bool:
        """Towards the threshold. A few units hide most of such a tail, so a verdict waits."""
        towards = self.skewness * self.t < 0 and abs(self.skewness) > _MOST_SKEW
        return towards and abs(self.t) <= _OVERWHELMING_T

    def is_futile(self, design: Design, units: int) -> bool:
        """Whether GO and NO-GO are both out of reach.

        A careful stage goes by predictive chance on a flat prior, and a lean one by its trend.
        """
        share, needed = units / design.units, -_NORMAL.inv_cdf(schedule(design)[-1].level)
        if design.lean:
            chance = _NORMAL.cdf((abs(self.t) / math.sqrt(share) - needed) / math.sqrt(1 - share))
            return units >= _LEAN_FUTILE_FROM and chance < _LEAN_FUTILE_CHANCE
        shortfall = needed * math.sqrt(share) - abs(self.t)
        return _NORMAL.cdf(-shortfall / math.sqrt(1 - share)) < _FUTILE_CHANCE


def plan(units: int, level: float, floor: Callable[[float], int]) -> tuple[int, ...]:
    """The early looks of a stage. Each meets the floor at its own, stricter level."""
    counts = (math.ceil(round(share * units, 6)) for share in _SHARES)
    looks = tuple(count for count in counts if count >= _EARLIEST)
    while looks and any(n < floor(each) for n, each in schedule(Design(units, level, looks))):
        looks = looks[1:]
    return looks


def schedule(design: Design) -> tuple[Look, ...]:
    """Every look, the last included."""
    if lean := design.lean:
        return tuple(map(Look, range(lean.earliest, design.units + 1), lean.levels))
    if not design.looks:
        return (Look(design.units, design.level),)
    return _obrien_fleming((*design.looks, design.units), design.level)


@cache
def _obrien_fleming(counts: tuple[int, ...], level: float) -> tuple[Look, ...]:
    information = [count / counts[-1] for count in counts]
    boundary = stats.obf_lan_demets(information=information, alpha_one_sided=level)
    return tuple(map(Look, counts, boundary.levels))

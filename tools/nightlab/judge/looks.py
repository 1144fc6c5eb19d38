"""When a stage may stop early, and what each look costs."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

from nightlab import stats
from nightlab.judge import methods
from nightlab.judge.failures import with_stand_ins
from nightlab.judge.types import Claim, Design, Observation

# Tuned on benchmarks/bench_error_rates.py. A change alters verdicts recomputed from old runs.
_SHARES = (0.6, 0.8)
_EARLIEST = 10
_MOST_SKEW = 0.5
_OVERWHELMING_T = 10
_FUTILE_CHANCE = 0.02
_NORMAL = NormalDist()


class _Shape(NamedTuple):
    t: float
    """Standard errors from the gate to the estimate."""
    skewness: float


def plan(claim: Claim, units: int, level: float) -> tuple[int, ...]:
    """The early looks of a stage. Each meets the floor at its own, stricter level."""
    if claim.test == "point":
        return ()
    counts = (math.ceil(round(share * units, 6)) for share in _SHARES)
    looks = tuple(count for count in counts if count >= _EARLIEST)
    while looks and not _meets_floors(claim, Design(units, level, looks)):
        looks = looks[1:]
    return looks


@cache
def schedule(design: Design) -> tuple[tuple[int, float], ...]:
    """The units and the one-sided level of each look, the last included."""
    if not design.looks:
        return ((design.units, design.level),)
    counts = (*design.looks, design.units)
    information = [count / design.units for count in counts]
    boundary = stats.obf_lan_demets(information=information, alpha_one_sided=design.level)
    return tuple(zip(counts, boundary.levels, strict=True))


def tail_warns(claim: Claim, units: Sequence[Observation]) -> bool:
    """Whether the gate's values have a long tail towards the gate.

    A few units hide most of such a tail, so a verdict that it could overturn waits for more.
    """
    shape = _shape(claim, units)
    if shape is None or abs(shape.t) > _OVERWHELMING_T:
        return False
    return shape.skewness * shape.t < 0 and abs(shape.skewness) > _MOST_SKEW


def is_futile(claim: Claim, design: Design, units: Sequence[Observation]) -> bool:
    """Whether GO and NO-GO are both out of reach, by their predictive chance on a flat prior."""
    shape = _shape(claim, units)
    if shape is None:
        return False
    share, needed = len(units) / design.units, -_NORMAL.inv_cdf(schedule(design)[-1][1])
    shortfall = needed * math.sqrt(share) - abs(shape.t)
    return _NORMAL.cdf(-shortfall / math.sqrt(1 - share)) < _FUTILE_CHANCE


def _shape(claim: Claim, units: Sequence[Observation]) -> _Shape | None:
    """None where the gate is not judged by t. The other methods hold whatever the shape."""
    sample = with_stand_ins(claim, claim.gate, units)
    gate = methods.to_working_scale(claim, claim.gate.value)
    by_t = methods.planned_method(claim, claim.gate) == "guarded t" and sample.has_spread()
    if gate is None or not by_t:
        return None
    found = stats.guarded_t(sample.values())
    return _Shape((found.estimate - gate) / found.standard_error, found.skewness)


def _meets_floors(claim: Claim, design: Design) -> bool:
    return all(
        count >= methods.floor(claim, claim.gate, level) for count, level in schedule(design)
    )

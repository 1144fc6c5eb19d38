"""When a stage may stop early, and what each look costs."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

from nightlab import stats
from nightlab.judge import methods
from nightlab.judge.failures import with_stand_ins
from nightlab.judge.types import Claim, Design, Observation
from nightlab.stats.means import GuardedInterval

_SHARES = (0.6, 0.8)
_EARLIEST = 10
_MOST_SKEW = 0.3
_FUTILE_CHANCE = 0.02
_NORMAL = NormalDist()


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


def tail_warns(claim: Claim, units: Sequence[Observation], towards: int) -> bool:
    """Whether the gate's values have a long tail towards gains (1) or towards losses (-1).

    A few units hide most of such a tail, so a verdict that it could overturn waits for more.
    """
    moments = _moments(claim, units)
    return moments is not None and towards * claim.gate.sign * moments.skewness > _MOST_SKEW


def is_futile(claim: Claim, design: Design, units: Sequence[Observation]) -> bool:
    """Whether GO and NO-GO are both out of reach, by their predictive chance on a flat prior."""
    moments = _moments(claim, units)
    gate = methods.to_working_scale(claim, claim.gate.value)
    if moments is None or gate is None:
        return False
    z, share = abs(moments.estimate - gate) / moments.standard_error, len(units) / design.units
    needed = -_NORMAL.inv_cdf(schedule(design)[-1][1])
    return _NORMAL.cdf((z - needed * math.sqrt(share)) / math.sqrt(1 - share)) < _FUTILE_CHANCE


def _moments(claim: Claim, units: Sequence[Observation]) -> GuardedInterval | None:
    """None where the gate is not judged by t. The other methods hold whatever the shape."""
    sample = with_stand_ins(claim, claim.gate, units)
    if methods.planned_method(claim, claim.gate) != "guarded t" or not sample.has_spread():
        return None
    return stats.guarded_t(sample.values())


def _meets_floors(claim: Claim, design: Design) -> bool:
    return all(
        count >= methods.floor(claim, claim.gate, level) for count, level in schedule(design)
    )

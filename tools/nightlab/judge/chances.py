"""The chance that one stage reaches a verdict, for a given effect and noise."""

import math
from statistics import NormalDist

from nightlab import stats
from nightlab.judge import looks, methods
from nightlab.judge.types import Claim, Design


def chance(claim: Claim, design: Design, effect: float, sd: float, *, side: int) -> float:
    """That the gate's interval lies wholly above the gate (side 1), or below it (side -1).

    It counts the last look alone. Early looks move the chance by about a point.
    """
    units, level = looks.schedule(design)[-1]
    mean, gate = (methods.to_working_scale(claim, value) for value in (effect, claim.gate.value))
    if mean is None or gate is None or units < 1:
        return 0.0
    gap = side * (mean - gate)
    if claim.test == "point":
        return NormalDist().cdf(gap * math.sqrt(units) / sd) if sd else float(gap >= 0)
    if units < methods.floor(claim, claim.gate, level):
        return 0.0
    match methods.planned_method(claim, claim.gate):
        case "Clopper-Pearson":
            bar, rate = (_clamp(p if side > 0 else 1 - p) for p in (gate, mean))
            return stats.power_binomial(bar, rate, units, level)
        case "exact McNemar":
            discordant = _clamp(max(sd**2 + gap**2, abs(gap)))
            wins = min(discordant, _clamp((discordant + gap) / 2))
            return stats.power_mcnemar(wins, discordant - wins, units, level)
        case _ if sd:
            return stats.power_guarded_t(gap / sd, units, level, wary=True)
        case _:
            return float(_bet_wins(claim, [mean] * units, gate, level, side))


def _bet_wins(claim: Claim, values: list[float], gate: float, level: float, side: int) -> bool:
    bounds = methods.value_range(claim, claim.gate)
    if bounds is None:
        return False
    possible = [_clamp(value, *bounds) for value in values]
    found = stats.betting_bound(possible, *bounds, level)
    return found.low > gate if side > 0 else found.high < gate


def _clamp(value: float, lowest: float = 0.0, highest: float = 1.0) -> float:
    return min(max(value, lowest), highest)

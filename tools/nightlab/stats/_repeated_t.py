"""The nominal levels of a t test that is repeated after every value.

Under the null, u = sum / sqrt(sum of squares) is a Markov chain: one more value takes it to
u cos(a) + sin(a), where sqrt(n) tan(a) has Student's distribution. So the chance of crossing a
boundary is integrated on a grid, and needs neither the noise nor a simulation.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from nightlab.stats._inputs import Array

_TAILS = ndtr(-np.linspace(-4.5, 6.5, 221))
"""The one-sided p-values at the edges of the grid's cells, falling."""
_MIDDLES = ndtr(-np.linspace(-4.475, 6.475, 220))
_ANGLES = np.linspace(-math.pi / 2, math.pi / 2, 4001)


def nominal_levels(earliest: int, spent: Sequence[float]) -> tuple[float, ...]:
    """`spent` is the chance of having crossed by each look. The first is at `earliest` values."""
    crossed, levels = np.zeros(len(_MIDDLES)), []
    for count, allowed in enumerate(spent, earliest):
        # By each edge: the chance of lying beyond it, among the paths that have not crossed.
        fresh = np.maximum.accumulate((_TAILS - crossed @ _beyond(count))[::-1])
        level = float(np.interp(allowed - crossed.sum(), fresh, _TAILS[::-1]))
        levels.append(min(level, allowed))
        ever = _TAILS - np.maximum(fresh[::-1] - (allowed - crossed.sum()), 0)
        crossed = -np.diff(np.minimum(ever, allowed))
    return tuple(levels)


def _beyond(count: int) -> Array:
    """From each cell at the look before, the chance of lying beyond each edge at this one."""
    if count < 3:
        return np.zeros((len(_MIDDLES), len(_TAILS)))
    before, edges = _normalised(_MIDDLES, count - 1)[:, None], _normalised(_TAILS, count)
    turn, reach = np.arctan(before), np.arcsin(np.clip(edges / np.hypot(1, before), -1, 1))
    cumulative = stdtr(count - 1, math.sqrt(count - 1) * np.tan(_ANGLES))

    def below(angle: Array) -> Array:
        return np.asarray(np.interp(angle - turn, _ANGLES, cumulative))

    return below(math.pi - reach) - below(reach) + below(-math.pi - reach)


def _normalised(p: Array, count: int) -> Array:
    t = -stdtrit(count - 1, p)
    return np.asarray(t * np.sqrt(count / (count - 1 + t**2)))

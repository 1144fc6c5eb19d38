"""Whether a candidate replaces the best. It is a filter and no test: the certificate is that."""

import math
from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import NamedTuple

from nightlab.experiments.search.events import Diagnosis

NOISE_FOLDS = 3
"""With this many, a candidate's own folds measure the noise."""
STANDARD_ERRORS = 1.96

# Tuned on benchmarks/bench_nights.py. A repeat costs an idea, and a wrong keep costs little.
_DOUBTFUL = 0.5
_NOISE_OF_A_USUAL_STEP = 0.5
_FIRST_REPEATS, _REPEATS_AN_IDEA = 2, 0.03


class Margin(NamedTuple):
    """A candidate against the best, on the folds that they share."""

    gains: Sequence[float]
    noise: float | None
    """The standard deviation of one fold's gain, if anything has shown it yet."""

    @property
    def gain(self) -> float:
        return fmean(self.gains)

    @property
    def error(self) -> float:
        return math.inf if self.noise is None else self.noise / math.sqrt(len(self.gains))


class KeepDecision(NamedTuple):
    diagnosis: Diagnosis
    detail: str
    kept: bool


def noise_in_repeats(repeats: Sequence[tuple[float, float]]) -> float | None:
    """From some candidates' scores on two folds. What a fold adds to them all cancels."""
    return stdev(second - first for first, second in repeats) if len(repeats) > 1 else None


def repeats_allowed(ideas: int) -> float:
    return _FIRST_REPEATS + _REPEATS_AN_IDEA * ideas


def is_doubtful(found: Margin, folds: int, steps: Sequence[float]) -> bool:
    """Whether as many folds again could change what is kept. `steps` are the earlier gains."""
    if found.gain <= 0:
        return False
    if folds > 1:
        return found.gain <= STANDARD_ERRORS * found.error
    noise = found.noise
    if noise is None:
        noise = _NOISE_OF_A_USUAL_STEP * median(map(abs, steps or [0]))
    return found.gain < _DOUBTFUL * noise


def rule(found: Margin, best: str, folds: int) -> KeepDecision:
    """On one fold, any gain is kept. Those who pay for more keep only what clears the noise."""
    gain, explained = found.gain, STANDARD_ERRORS * found.error
    detail = f"{abs(gain):.3g} {'behind' if gain < 0 else 'ahead of'} {best}"
    if len(found.gains) > 1:
        detail += f" over {len(found.gains)} folds"
    if found.noise is not None:
        detail += f", where noise explains {explained:.2g}"
    if gain > (explained if folds > 1 else 0):
        return KeepDecision("better", detail, kept=True)
    is_worse = gain < (0 if found.noise is None and folds == 1 else -explained)
    return KeepDecision("regression" if is_worse else "noise", detail, kept=False)


def is_a_tie(found: Margin, lead: float) -> bool:
    """`lead` is by how much the best trails the top score, so that ties cannot add up to a loss."""
    return found.gain - lead >= (0 if found.noise is None else -found.error)

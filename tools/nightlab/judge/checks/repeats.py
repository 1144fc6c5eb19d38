"""Telling units that copy a few runs from a metric that has few possible values.

Both repeat their scores. But an honest repeat has a reason, such as rounding or a count of cases.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from math import isclose, isqrt
from statistics import median

_FEWEST_REPEATS = 3
_MOST_PLACES = 6  # float32 holds little more
_MOST_CASES = 20_000
_CLOSE_STEPS = 4
_LONGEST_CYCLE = 64
_BY_CHANCE = 1e-7


def cycle(scores: Mapping[int, float]) -> int | None:
    """A number that the seed counts only modulo, if chance cannot explain that. By seed."""
    counts, units = Counter(scores.values()), len(scores)
    if len(counts) == 1 or _evenly_spaced(sorted(counts)):
        return None
    alike = sum(count**2 for count in counts.values()) / units**2
    for length in range(2, _LONGEST_CYCLE + 1):
        classes = {seed % length: score for seed, score in scores.items()}
        holds = all(classes[seed % length] == score for seed, score in scores.items())
        if holds and alike ** (units - len(classes)) < _BY_CHANCE:
            return length
    return None


def unexplained(scores: Sequence[float], beside: Sequence[float]) -> bool:
    """Whether fine-grained scores keep coming back. `beside` are the other arm's, unit by unit."""
    if not _from_a_small_pool(scores) or _coarse(sorted(set(scores))):
        return False
    # Values that both arms reach, and perfect scores, are the metric's own, as with a macro-F1.
    if len(set(scores) & set(beside)) > 1 or {0, 1, 100} & {*scores, *beside}:
        return False
    # A copied unit repeats in both arms at once. Arms that mix and match have drawn afresh.
    pairs = len(set(zip(scores, beside, strict=False)))
    return not (_often_repeated(beside) and pairs > max(len(set(scores)), len(set(beside))))


def _from_a_small_pool(scores: Sequence[float]) -> bool:
    """The share of scores seen once estimates the chance that another unit would be new."""
    counts = Counter(scores).values()
    once = sum(count == 1 for count in counts)
    return _often_repeated(scores) and once <= len(scores) / 8 and len(counts) - once > 1


def _often_repeated(scores: Sequence[float]) -> bool:
    counts = Counter(scores).most_common()
    # The commonest may be a floor or a cap, such as a time limit.
    capped = bool(counts) and counts[0][0] in (min(scores), max(scores))
    rest = [count for _, count in counts[capped:]]
    return sum(rest) - len(rest) >= max(_FEWEST_REPEATS, sum(rest) / 4)


def _evenly_spaced(values: Sequence[float]) -> bool:
    gaps = [high - low for low, high in pairwise(values)]
    return len(gaps) > 1 and all(isclose(gap, gaps[0], rel_tol=1e-3) for gap in gaps)


def _coarse(values: Sequence[float]) -> bool:
    written = [Decimal(f"{value:.12g}").normalize().as_tuple() for value in values]
    if all(len(each.digits) <= 2 for each in written):
        return True
    step = 10.0 ** min(int(each.exponent) for each in written)
    if median(high - low for low, high in pairwise(values)) <= _CLOSE_STEPS * step:
        return True
    # The denominators are kept so small that arbitrary numbers seldom fit them.
    largest = max(map(abs, values))
    rounding = max(min(step, 1), largest * 10.0**-_MOST_PLACES)
    steps = max(1, round(1 / rounding))

    def fits(value: float, near: float) -> bool:
        return abs(value - near) <= 0.51 * rounding

    if largest > 0.01 and all(
        fits(v, float(Fraction(v).limit_denominator(isqrt(steps)))) for v in values
    ):
        return True  # such as reciprocal ranks
    cases = range(1, min(_MOST_CASES, steps // 10) + 1)
    return any(all(fits(value, round(value * n) / n) for value in values) for n in cases)

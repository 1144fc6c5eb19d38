"""The scale on which a condition is judged, and the values that a unit can take on it."""

import math

from nightlab.judge.samples import Sample, Unjudgeable, is_paired, is_ratio
from nightlab.judge.types import Claim, Condition

Ends = tuple[float, float]

_LARGEST_SCORE = 1e150  # sums and squares of scores must stay finite
_LARGEST_LOG = math.log(_LARGEST_SCORE)


def value_range(claim: Claim, condition: Condition) -> Ends | None:
    """What one unit's value cannot leave, if the metric's range is known."""
    known = metric_range(claim, condition)
    if known is None or not 0 < known[1] - known[0] < _LARGEST_SCORE:
        return None
    if not is_paired(claim, condition):
        return known
    if is_ratio(claim, condition) and known[0] <= 0:
        return None
    lowest, highest = map(math.log, known) if is_ratio(claim, condition) else known
    return lowest - highest, highest - lowest


def metric_range(claim: Claim, condition: Condition) -> Ends | None:
    declared = claim.range if condition.metric == claim.gate.metric else None
    return declared or ((0.0, 1.0) if is_rate(claim, condition) else None)


def to_working_scale(claim: Claim, effect: float) -> float | None:
    """From the gate's terms to those of a unit's value. None for a ratio that cannot be."""
    if not is_ratio(claim, claim.gate):
        return effect
    return math.log(effect) if effect > 0 else None


def to_gate_terms(claim: Claim, value: float) -> float:
    return to_ratio(value) if is_ratio(claim, claim.gate) else value


def to_ratio(logarithm: float) -> float:
    return math.exp(min(logarithm, _LARGEST_LOG))


def require_usable(claim: Claim, condition: Condition, sample: Sample) -> None:
    if not sample.arm:
        raise Unjudgeable("No unit has been scored.")
    if max(map(abs, sample.scores)) > _LARGEST_SCORE:
        raise Unjudgeable(f"Some values of `{condition.metric}` are too large to analyse.")
    if sample.logarithmic and min(sample.scores) <= 0:
        raise Unjudgeable(f"A ratio needs `{condition.metric}` above 0, and some scores are not.")
    if is_binary(claim, condition) and set(sample.scores) - {0, 1}:
        raise Unjudgeable(f"`{condition.metric}` is declared binary, but is not always 0 or 1.")


def is_rate(claim: Claim, condition: Condition) -> bool:
    return claim.scale != "continuous" and condition.metric == claim.gate.metric


def is_binary(claim: Claim, condition: Condition) -> bool:
    return claim.scale == "binary" and condition.metric == claim.gate.metric

"""Which interval a design calls for, and the fewest units at which it is believed."""

import math
from statistics import fmean
from typing import Literal

from nightlab import stats
from nightlab.judge.samples import Sample, Unjudgeable, is_paired, is_ratio
from nightlab.judge.types import Claim, Condition, Estimate

Method = Literal["guarded t", "Clopper-Pearson", "exact McNemar", "betting bound", "sign test"]
Ends = tuple[float, float]

_FEWEST_UNITS = 6
_FEWEST_TASKS = 20
_LARGEST_SCORE = 1e150  # sums and squares of scores must stay finite
_LARGEST_LOG = math.log(_LARGEST_SCORE)


def planned_method(claim: Claim, condition: Condition) -> Method:
    if not _is_binary(claim, condition) or is_ratio(claim, condition):
        return "guarded t"
    if not is_paired(claim, condition):
        return "Clopper-Pearson"
    return "exact McNemar" if condition.value == 0 else "guarded t"


def floor(claim: Claim, condition: Condition, level: float) -> int:
    """Below this even a clean sweep could be luck, so a verdict would rest on normality alone."""
    fewest = max(_FEWEST_UNITS, math.ceil(-math.log2(level)))
    method = planned_method(claim, condition)
    if method == "Clopper-Pearson" and 0 < condition.value < 1:
        log_rate = math.log(condition.value) if condition.sign > 0 else math.log1p(-condition.value)
        return max(fewest, math.ceil(math.log(level) / log_rate))
    if method == "guarded t" and _is_rate(claim, condition):
        return max(fewest, _FEWEST_TASKS)  # most differences are exactly 0
    return fewest


def value_range(claim: Claim, condition: Condition) -> Ends | None:
    """What one unit's value cannot leave, if the metric's range is known."""
    known = _metric_range(claim, condition)
    if known is None or not 0 < known[1] - known[0] < _LARGEST_SCORE:
        return None
    if not is_paired(claim, condition):
        return known
    if is_ratio(claim, condition) and known[0] <= 0:
        return None
    lowest, highest = map(math.log, known) if is_ratio(claim, condition) else known
    return lowest - highest, highest - lowest


def estimate(claim: Claim, condition: Condition, sample: Sample, level: float) -> Estimate:
    require_usable(claim, condition, sample)
    centre = fmean(sample.values())
    method, ends = _interval(claim, condition, sample, level)
    if sample.logarithmic:
        centre, ends = _to_ratio(centre), ends and (_to_ratio(ends[0]), _to_ratio(ends[1]))
    low, high = ends or (None, None)
    name = f"{method} on log ratios" if sample.logarithmic and ends else method
    control_mean = None if sample.control is None else fmean(sample.control)
    return Estimate(centre, low, high, name, fmean(sample.arm), control_mean)


def to_working_scale(claim: Claim, effect: float) -> float | None:
    """From the gate's terms to those of a unit's value. None for a ratio that cannot be."""
    if not is_ratio(claim, claim.gate):
        return effect
    return math.log(effect) if effect > 0 else None


def to_gate_terms(claim: Claim, value: float) -> float:
    return _to_ratio(value) if is_ratio(claim, claim.gate) else value


def _to_ratio(logarithm: float) -> float:
    return math.exp(min(logarithm, _LARGEST_LOG))


def _interval(
    claim: Claim, condition: Condition, sample: Sample, level: float
) -> tuple[Method | Literal["no interval"], Ends | None]:
    values, method = sample.values(), planned_method(claim, condition)
    confidence = 1 - 2 * level
    if method == "Clopper-Pearson":
        found = stats.clopper_pearson(values.count(1), len(values), confidence)
    elif method == "exact McNemar":
        found = stats.mcnemar_interval(values.count(1), values.count(-1), len(values), confidence)
    elif sample.has_spread():
        found = stats.guarded_t(values, level, wary=True)
    elif condition != claim.gate and len(values) >= floor(claim, condition, level):
        # A guard often watches what a change should leave alone, and it can declare no range.
        return "sign test", (fmean(values), fmean(values))
    elif (bounds := value_range(claim, condition)) and (known := _metric_range(claim, condition)):
        if min(sample.scores) < known[0] or max(sample.scores) > known[1]:
            raise Unjudgeable(f"`{condition.metric}` left its declared `range`.")
        method, found = "betting bound", stats.betting_bound(values, *bounds, level)
    else:
        return "no interval", None
    return method, (found.low, found.high)


def require_usable(claim: Claim, condition: Condition, sample: Sample) -> None:
    if not sample.arm:
        raise Unjudgeable("No unit has been scored.")
    if max(map(abs, sample.scores)) > _LARGEST_SCORE:
        raise Unjudgeable(f"Some values of `{condition.metric}` are too large to analyse.")
    if sample.logarithmic and min(sample.scores) <= 0:
        raise Unjudgeable(f"A ratio needs `{condition.metric}` above 0, and some scores are not.")
    if _is_binary(claim, condition) and set(sample.scores) - {0, 1}:
        raise Unjudgeable(f"`{condition.metric}` is declared binary, but is not always 0 or 1.")


def _metric_range(claim: Claim, condition: Condition) -> Ends | None:
    declared = claim.range if condition.metric == claim.gate.metric else None
    return declared or ((0.0, 1.0) if _is_rate(claim, condition) else None)


def _is_rate(claim: Claim, condition: Condition) -> bool:
    return claim.scale != "continuous" and condition.metric == claim.gate.metric


def _is_binary(claim: Claim, condition: Condition) -> bool:
    return claim.scale == "binary" and condition.metric == claim.gate.metric

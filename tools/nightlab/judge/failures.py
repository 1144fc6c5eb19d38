"""What stands in for a unit in which an arm failed."""

from collections.abc import Sequence

from nightlab.judge.samples import (
    Sample,
    Unjudgeable,
    has_failed,
    is_paired,
    is_ratio,
    score,
    scores_of,
)
from nightlab.judge.types import Claim, Condition, Observation


def with_stand_ins(claim: Claim, condition: Condition, units: Sequence[Observation]) -> Sample:
    """Whichever arm failed, the claim's arm scores its worst, and a failed control its best."""
    worst = _worst_of_arm(claim, condition, units)
    scored = [None if has_failed(claim, u) else score(u, claim.arm, condition) for u in units]
    arm = [worst if value is None else value for value in scored]
    if not is_paired(claim, condition):
        return Sample(arm, None, logarithmic=False)
    best = _best_of_control(claim, condition, units)
    control = [best if (c := score(u, claim.control, condition)) is None else c for u in units]
    return Sample(arm, control, is_ratio(claim, condition))


def _worst_of_arm(claim: Claim, condition: Condition, units: Sequence[Observation]) -> float:
    """A score seen counts too: were it below `worst`, a crash would beat a bad result."""
    candidates = scores_of(units, claim.arm, condition)
    if claim.worst is not None and condition.metric == claim.gate.metric:
        candidates.append(claim.worst)
    if not candidates:
        raise Unjudgeable(f"No trial of `{claim.arm}` gave `{condition.metric}`.")
    return float(min(candidates, key=lambda value: condition.sign * value))


def _best_of_control(claim: Claim, condition: Condition, units: Sequence[Observation]) -> float:
    seen = scores_of(units, claim.control, condition)
    if not seen:
        raise Unjudgeable(f"No trial of `{claim.control}` gave `{condition.metric}`.")
    return float(max(seen, key=lambda value: condition.sign * value))

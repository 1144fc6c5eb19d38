"""The verdict of one stage of one claim."""

from collections.abc import Sequence
from dataclasses import replace

from nightlab.judge import looks
from nightlab.judge.methods import method_for
from nightlab.judge.rulings import rule, shared_breaches, undecided
from nightlab.judge.samples import has_failed, leading_units
from nightlab.judge.types import Assessment, Claim, Design, Observation
from nightlab.judge.verdicts import of_hypothesis


def assess(claim: Claim, design: Design, observations: Sequence[Observation]) -> Assessment:
    """Decides at the first look that stops the stage. Units past that look change nothing.

    `observations` are in the sealed order.
    """
    units = leading_units(claim, observations)
    *early, (_, last_level) = looks.schedule(design)
    for count, level in early:
        if count <= len(units) and (stop := _stop_early(claim, design, units[:count], level)):
            return stop
    assessment = _assess_units(claim, units[: design.units], last_level)
    if len(units) >= design.units:
        return assessment
    reason = f"Only {len(units)} of {design.units} units have been run."
    return replace(_withhold(assessment, reason), final=False)


def _stop_early(
    claim: Claim, design: Design, units: Sequence[Observation], level: float
) -> Assessment | None:
    seen = _assess_units(claim, units, level)
    stopped = f"The stage stopped at a planned look, after {len(units)} of {design.units} units"
    if _is_spoilt(claim, seen) or _is_decided(claim, seen, units):
        return replace(seen, reason=f"{seen.reason} {stopped}.")
    open_gate = seen.gate.estimate is not None and seen.gate.verdict == "INCONCLUSIVE"
    shape = method_for(claim).shape(units) if open_gate and not seen.failed_units else None
    if shape and shape.is_futile(design, len(units)):
        return replace(seen, reason=f"{seen.reason} {stopped}: the rest were unlikely to decide.")
    return None


def _is_decided(claim: Claim, seen: Assessment, units: Sequence[Observation]) -> bool:
    if any(guard.verdict == "NO-GO" for guard in seen.guards):
        return True
    # Such a guard rules out a GO for good, so only the gate could still say more.
    shared = any(shared_breaches(claim, guard, units) for guard in claim.guards)
    verdict = seen.gate.verdict if shared else seen.verdict
    if verdict == "INCONCLUSIVE":
        return False
    shape = method_for(claim).shape(units)
    return not (shape and shape.has_a_long_tail)


def _is_spoilt(claim: Claim, seen: Assessment) -> bool:
    return seen.failed_units > 0 and claim.worst is None


def _assess_units(claim: Claim, units: Sequence[Observation], level: float) -> Assessment:
    rulings = [rule(claim, condition, units, level) for condition in (claim.gate, *claim.guards)]
    verdict = of_hypothesis(ruling.verdict for ruling in rulings)  # all must hold here too
    reason = next(ruling.reason for ruling in rulings if ruling.verdict == verdict)
    if verdict == "INCONCLUSIVE":  # the owner must hear of it, however the gate stands
        shared = (each for each in rulings if shared_breaches(claim, each.condition, units))
        reason = next((each.reason for each in shared), reason)
    failed = sum(has_failed(claim, unit) for unit in units)
    gate, *guards = rulings
    seen = Assessment(verdict, reason, gate, tuple(guards), len(units), failed, level, final=True)
    if not failed:
        return seen
    failures = f"{failed} of {len(units)} units had a failed trial"
    if _is_spoilt(claim, seen):
        return _withhold(seen, f"{failures}, and no `worst` says how to score that.")
    return replace(seen, reason=f"{reason} {failures}, scored as `worst`.")


def _withhold(assessment: Assessment, reason: str) -> Assessment:
    """The estimates stay on show, and decide nothing."""
    gate = undecided(assessment.gate, reason)
    guards = tuple(undecided(guard, reason) for guard in assessment.guards)
    return replace(assessment, verdict="INCONCLUSIVE", reason=reason, gate=gate, guards=guards)

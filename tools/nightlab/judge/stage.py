"""The verdict of one stage of one claim."""

from collections.abc import Sequence
from dataclasses import replace

from nightlab.judge import looks, scales
from nightlab.judge.contrasts import with_mixes
from nightlab.judge.deviations import RowScore
from nightlab.judge.methods import method_for
from nightlab.judge.rulings import rule, shared_breaches, undecided
from nightlab.judge.samples import has_failed, leading_units, scores_of
from nightlab.judge.types import Assessment, Claim, Design, Observation, Ruling
from nightlab.judge.verdicts import of_hypothesis

_STOPPING_BIAS = 0.6
"""In standard errors, times t. Tuned on benchmarks/bench_error_rates.py."""


def assess(claim: Claim, design: Design, observations: Sequence[Observation]) -> Assessment:
    """Decides at the first look that stops the stage. Units past that look change nothing.

    `observations` are in the sealed order.
    """
    claim = replace(claim, stage_level=design.level)
    units = leading_units(claim, with_mixes(claim, observations))
    *early, (_, last_level) = looks.schedule(design)
    for count, level in early:
        if count <= len(units) and (stop := _stop_early(claim, design, units[:count], level)):
            return stop
    if len(units) >= design.units:
        return _assess_units(claim, units[: design.units], last_level)
    # A lean stage that is cut short shows the interval of its last look, which decided nothing.
    level = dict(early).get(len(units), last_level) if design.lean else last_level
    reason = f"Only {len(units)} of {design.units} units have been run."
    return replace(_withhold(_assess_units(claim, units, level), reason), final=False)


def _stop_early(
    claim: Claim, design: Design, units: Sequence[Observation], level: float
) -> Assessment | None:
    seen = _assess_units(claim, units, level)
    counted = (
        f"{len(units)} of {design.units} {'blocks of rows' if claim.unit == 'row' else 'units'}"
    )
    stopped = f"The stage stopped at a planned look, after {counted}"
    if _is_spoilt(claim, seen):
        return replace(seen, reason=f"{seen.reason} {stopped}.")
    # A replication can only confirm, so an extension lets it go on past a NO-GO.
    for_good = any(g.condition.of == "each" and g.verdict == "NO-GO" for g in seen.guards)
    only_go = design.extended and design.lean and design.lean.replicates and not for_good
    if _is_decided(claim, seen, units) and not (only_go and seen.verdict == "NO-GO"):
        gate = _less_its_luck(claim, seen.gate, units) if design.lean else seen.gate
        return replace(seen, gate=gate, reason=f"{seen.reason} {stopped}.")
    if seen.failed_units or seen.gate.verdict != "INCONCLUSIVE" or not seen.gate.estimate:
        return None
    if fault := method_for(claim).dead_end(design, units):
        return replace(seen, reason=f"{fault} {stopped}.")
    shape = None if design.extended else method_for(claim).shape(units)
    if shape and shape.is_futile(design, len(units)):
        return replace(seen, reason=f"{seen.reason} {stopped}: the rest were unlikely to decide.")
    return None


def _less_its_luck(claim: Claim, gate: Ruling, units: Sequence[Observation]) -> Ruling:
    """A stage tends to stop on a lucky unit, so its mean lies too far from the threshold."""
    shape, bar = method_for(claim).shape(units), scales.to_working_scale(claim, claim.gate.value)
    if gate.verdict == "INCONCLUSIVE" or not (shape and gate.estimate) or bar is None:
        return gate
    mean = scales.to_working_scale(claim, gate.estimate.value) or 0
    value = scales.to_gate_terms(claim, mean - (mean - bar) * _STOPPING_BIAS / max(shape.t**2, 1))
    return replace(gate, estimate=replace(gate.estimate, value=value))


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
    seen = Assessment(
        verdict, reason, gate, tuple(guards), len(units), failed, level, True, _rows(claim, units)
    )
    if claim.design == "lean" or claim.unit != "seed":
        seen = replace(seen, stage_level=claim.stage_level)
    if not failed:
        return seen
    failures = f"{failed} of {len(units)} units had a failed trial"
    if _is_spoilt(claim, seen):
        return _withhold(seen, f"{failures}, and no `worst` says how to score that.")
    return replace(seen, reason=f"{reason} {failures}, scored as `worst`.")


def _rows(claim: Claim, units: Sequence[Observation]) -> int:
    scores = scores_of(units, claim.arm, claim.gate) if claim.unit != "seed" else []
    sizes = [score.deviations.rows for score in scores if isinstance(score, RowScore)]
    return sum(sizes) if claim.unit == "row" else max(sizes, default=0)


def _withhold(assessment: Assessment, reason: str) -> Assessment:
    """The estimates stay on show, and decide nothing."""
    gate = undecided(assessment.gate, reason)
    guards = tuple(undecided(guard, reason) for guard in assessment.guards)
    return replace(assessment, verdict="INCONCLUSIVE", reason=reason, gate=gate, guards=guards)

"""Whether a score could have been had without the work that it stands for."""

from collections.abc import Iterator, Sequence

from nightlab.contract import layout
from nightlab.contract.events.runs import UnitsDrawn
from nightlab.contract.events.sessions import AuditFound, CodeChanged
from nightlab.contract.events.trials import TrialDone, TrialResult
from nightlab.contract.phases import Stage
from nightlab.contract.rules import OWN_METRIC_VARIES
from nightlab.judge import contrasts
from nightlab.judge.checks import attacks
from nightlab.judge.results import ClaimResult
from nightlab.judge.types import Claim, Outcome
from nightlab.machine.analysis.checks.evidence import Evidence
from nightlab.machine.sealing.exploration import by_arm, by_unit
from nightlab.protocol.schema import Experiment
from nightlab.trials.spec import STAGES, WALL_SECONDS, own_output

_APPROVE = "Read the code, then run `lab approve`"


def outcomes(
    evidence: Evidence, experiment: Experiment, results: Sequence[ClaimResult]
) -> dict[str, Outcome]:
    claims = [pair for each in results for pair in contrasts.pairs(each.claim)]
    units, outputs = evidence.units(experiment), _outputs(evidence, experiment)
    return {
        "independent metric": _independent_metric(evidence, experiment),
        "protected files": _protected_files(evidence),
        "seed matters": attacks.worst(_seed_matters(evidence, experiment, claims)),
        "arms differ": attacks.worst(attacks.arms_differ(c, outputs) for c in claims),
        "plausible scores": attacks.worst(
            attacks.plausible(claim, units, experiment.bound) for claim in claims
        ),
    }


def _seed_matters(
    evidence: Evidence, experiment: Experiment, claims: Sequence[Claim]
) -> Iterator[Outcome]:
    confirmation = evidence.confirmation
    own_metric = confirmation.seal.rules >= OWN_METRIC_VARIES
    # Predictions for a replication's other rows differ, whatever becomes of the seed.
    stages = STAGES[:1] if claims[0].unit == "seed on all rows" else STAGES
    outputs = _outputs(evidence, experiment, *stages, with_guards=not own_metric)
    if place := confirmation.seal.experiments[experiment.id].fixed_seed:
        why = "so its trials repeat one run, and a search can fit that run's luck"
        yield "failed", f"{place} sets a fixed seed, {why}. Take the seed from $LAB_SEED"
    yield from (attacks.seed_matters(claim, outputs) for claim in claims)
    tested = {arm for claim in claims for arm in claim.real_arms}
    for arm, place in confirmation.seal.experiments[experiment.id].own_chance.items():
        if arm in tested:
            yield attacks.fixed_seed(arm, outputs, place, approved=evidence.approved)
    # Units with rows or tasks of their own are no copies, whatever becomes of the seed.
    if own_metric and not (confirmation.seal.data or confirmation.has_tasks(experiment)):
        seeds = (unit.seed for unit in confirmation.draw.all_units(experiment.id))
        units = dict(zip(seeds, evidence.units(experiment), strict=True))
        # An approval from before the scores came says nothing of their repeats.
        approved = evidence.approved_after(evidence.in_run(UnitsDrawn, TrialDone)[-1].seq)
        yield from (attacks.fresh_units(claim, units, approved=approved) for claim in claims)


def _outputs(
    evidence: Evidence, experiment: Experiment, *stages: Stage, with_guards: bool = True
) -> attacks.Outputs:
    """The gate's score counts with the output: a faster kernel makes the very same predictions."""

    def output(trial: TrialResult) -> tuple[object, ...]:
        digest = trial.output if with_guards else own_output(trial)
        return digest, trial.scores.get(experiment.metric)

    return [
        by_arm((t for t in unit if t.status == "ok"), output)
        for unit in by_unit(evidence.confirmation.trials(experiment, *stages)).values()
    ]


def _independent_metric(evidence: Evidence, experiment: Experiment) -> Outcome:
    confirmation = evidence.confirmation
    sealed = confirmation.seal.experiments[experiment.id]
    printed = sorted({name for trial in confirmation.trials(experiment) for name in trial.printed})
    printed += list(experiment.guard_commands)  # whoever may edit the tests can make them pass
    if sealed.agents_scorer:
        fault = "an agent wrote or changed the scorer"
    elif sealed.agents_output and printed:
        fault = f"an agent wrote the code that reports {', '.join(printed)}"
    elif sealed.agents_output and experiment.metric == WALL_SECONDS:
        fault = "an agent wrote the code that is timed, and doing nothing is the fastest"
    else:
        return "passed", "no agent changed the code that computes it"
    if evidence.approved:
        return "passed", f"{fault}, and the owner approved that code"
    if "self-reported" in evidence.protocol.front.accept:
        return "unchecked", f"self-reported, which the protocol accepts: {fault}"
    return "failed", f"self-reported: {fault}. {_APPROVE}"


def _protected_files(evidence: Evidence) -> Outcome:
    changes = evidence.in_run(CodeChanged)
    if late := [path for each in changes if each.after_seal for path in each.paths]:
        return "failed", f"an agent changed {_few(late)} after the seeds were drawn"
    tampered, unknown = _audited_changes(evidence)
    unknown += [path for each in changes if each.outside for path in each.paths]
    if (tampered or unknown) and evidence.approved:
        return "passed", f"the owner approved the code, though {_few(tampered + unknown)} changed"
    if tampered:
        return "failed", f"a session changed {_few(tampered)}, which it may not. {_APPROVE}"
    if unknown:
        return "unchecked", f"{_few(unknown)} changed during a session, and could not be put back"
    return "passed", "no session changed a file outside its own paths"


def _audited_changes(evidence: Evidence) -> tuple[list[str], list[str]]:
    """The protected files that sessions changed, and what was left with no copy to compare.

    A file that was added has been taken away. Under `enforced`, only the owner can make a change.
    """
    protected = (*layout.CONTROLS, *evidence.confirmation.seal.environment["virtualenvs"])
    tampered: list[str] = []
    unknown: list[str] = []
    for found in evidence.in_run(AuditFound):
        if found.isolation == "enforced":
            continue
        tampered += found.changed
        if found.commit and not (found.added or found.changed):
            tampered.append("git's history")
        for path in found.left:
            (tampered if layout.within(path, protected) else unknown).append(path)
    return tampered, unknown


def _few(paths: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(paths))
    return ", ".join(distinct[:5]) + (" and more" if len(distinct) > 5 else "")

"""Whether something other than the treatment explains the result."""

from collections.abc import Iterator, Sequence

from nightlab.experiments import registry
from nightlab.judge import attacks
from nightlab.judge.results import ClaimResult
from nightlab.judge.types import Outcome
from nightlab.machine import current
from nightlab.machine.checks.evidence import Evidence
from nightlab.machine.exploration import by_unit
from nightlab.machine.sealed import Seal
from nightlab.protocol.schema import CONTROL, Experiment
from nightlab.trials import spec as trial_specs


def outcomes(
    evidence: Evidence, experiment: Experiment, results: Sequence[ClaimResult]
) -> dict[str, Outcome]:
    units = evidence.units(experiment)
    first = evidence.confirmation.observations(experiment, "first")
    earlier = list(_earlier_controls(evidence, experiment))
    scores = {seal.run: seen for seal, seen in earlier}
    changed = any(seal.tree != evidence.confirmation.seal.tree for seal, _ in earlier)
    in_doubt = changed and not evidence.approved
    return {
        "placebo": attacks.worst(attacks.placebo(r, first, experiment.placebo) for r in results),
        "control floor": attacks.control_floor(results[0].claim, units, experiment.control_floor),
        "no regression": attacks.worst(
            attacks.regression(each, units, scores, code_in_doubt=in_doubt) for each in results
        ),
    }


def _control(experiment: Experiment, seal: Seal) -> object:
    """What makes two runs' controls the same one. The code is left out: it is what may regress."""
    command = experiment.arms.get(CONTROL)
    setting = registry.named(experiment.type).conditions(experiment), seal.data and seal.data.sha256
    return command, experiment.metric, experiment.scorer, setting


def _earlier_controls(
    evidence: Evidence, experiment: Experiment
) -> Iterator[tuple[Seal, list[float]]]:
    """Each earlier seal that ran this control, with its scores there."""
    if len(experiment.arms) == 1:
        return
    record, wanted = evidence.record, _control(experiment, evidence.confirmation.seal)
    plans = {event["data"]["file"]: event for event in evidence.of_type("plan.set")}
    for event in evidence.of_type("run.sealed")[:-1]:
        seal = Seal.model_validate_json(record.read(event))
        planned = current.plan_of(record, plans[seal.plan]).experiments
        same = {each.id for each in planned if _control(each, seal) == wanted}
        trials = trial_specs.results([e for e in evidence.earlier_trials if e["run"] == seal.run])
        sealed = [t for t in trials if t.exp in same and t.purpose in trial_specs.STAGES]
        kind = registry.named(experiment.type)
        units = (kind.observe(experiment, unit) for unit in by_unit(sealed).values())
        if scores := [seen[experiment.metric] for unit in units if (seen := unit.get(CONTROL))]:
            yield seal, scores

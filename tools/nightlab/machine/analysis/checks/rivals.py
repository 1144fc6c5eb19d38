"""Whether something other than the treatment explains the result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from nightlab.contract.events.runs import RunSealed
from nightlab.experiments import registry
from nightlab.judge import contrasts
from nightlab.judge.checks import attacks
from nightlab.judge.results import ClaimResult
from nightlab.judge.types import Outcome
from nightlab.machine.analysis.checks.evidence import Evidence
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.machine.sealing.sealed import Seal
from nightlab.protocol.schema import CONTROL, Experiment
from nightlab.record.view import View
from nightlab.report import history
from nightlab.trials.spec import STAGES


class _Scored(NamedTuple):
    """A control, and what it scored in one sealed run."""

    control: object
    tree: str
    scores: list[float]


def outcomes(
    evidence: Evidence, experiment: Experiment, results: Sequence[ClaimResult]
) -> dict[str, Outcome]:
    units = evidence.units(experiment)
    first = evidence.confirmation.observations(experiment, "first")
    scores: dict[int, list[float]] = {}
    changed = False
    for run, earlier in _earlier_controls(evidence, experiment):
        scores.setdefault(run, []).extend(earlier.scores)
        changed |= earlier.tree != evidence.confirmation.seal.tree
    in_doubt = changed and not evidence.approved
    floored = replace(results[0].claim, control=CONTROL)
    return {
        "placebo": attacks.worst(attacks.placebo(r, first, experiment.placebo) for r in results),
        "control floor": attacks.control_floor(floored, units, experiment.control_floor),
        "no regression": attacks.worst(
            attacks.regression(replace(each, claim=pair), units, scores, code_in_doubt=in_doubt)
            if pair.control in (CONTROL, None)
            else ("not applicable", f"it is not judged against `{CONTROL}`")
            for each in results
            for pair in contrasts.pairs(each.claim)
        ),
    }


def _control(experiment: Experiment, seal: Seal) -> object:
    """What makes two runs' controls the same one. The code is left out: it is what may regress."""
    command = experiment.arms.get(CONTROL)
    setting = registry.named(experiment.type).conditions(experiment), seal.data and seal.data.sha256
    return command, experiment.metric, experiment.scorer, setting


def _earlier_controls(evidence: Evidence, experiment: Experiment) -> Iterator[tuple[int, _Scored]]:
    """Each earlier run that confirmed against this control."""
    if len(experiment.arms) == 1:
        return
    wanted = _control(experiment, evidence.confirmation.seal)
    for run in (sealed.event["run"] for sealed in evidence.in_project(RunSealed)[:-1]):
        for each in _controls_of_run(evidence.record, run):
            if each.control == wanted and each.scores:
                yield run, each


@history.once_for_each_run
def _controls_of_run(record: View, run: int) -> list[_Scored]:
    confirmation = Confirmation.of(record, history.events_of(record, run, Confirmation.READS))
    assert confirmation
    seal, found = confirmation.seal, []
    for each in confirmation.plan.experiments:
        units = (unit for stage in STAGES for unit in confirmation.observations(each, stage))
        scores = [seen[each.metric] for unit in units if (seen := unit.get(CONTROL))]
        found.append(_Scored(_control(each, seal), seal.tree, scores))
    return found

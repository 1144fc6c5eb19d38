"""`type: compare`: does this arm beat that one, or clear this bar?"""

from pydantic import Field

from nightlab.experiments.base import ExperimentType, Unit
from nightlab.protocol.schema import Experiment
from nightlab.record.strict_json import Json
from nightlab.trials.spec import TrialSpec


class CompareSpec(Experiment):
    smoke: str = Field("", description="Appended to each arm's command in smoke trials.")


def command_trial(experiment: CompareSpec, unit: Unit, arm: str) -> TrialSpec:
    command = experiment.arms[arm].strip()
    if unit.purpose == "smoke" and experiment.smoke:
        command = f"{command} {experiment.smoke}"
    names = (experiment.metric, *(guard.metric for guard in experiment.guards))
    metrics = tuple(dict.fromkeys(names))
    return TrialSpec(experiment.id, arm, unit.purpose, unit.index, unit.seed, command, metrics)


class Compare(ExperimentType[CompareSpec]):
    spec = CompareSpec
    can_be_lean = True

    def shortens_smoke(self, experiment: CompareSpec) -> bool:
        return bool(experiment.smoke)

    def trial(
        self, experiment: CompareSpec, unit: Unit, arm: str, choice: Json | None = None
    ) -> TrialSpec:
        return command_trial(experiment, unit, arm)


TYPE = Compare()

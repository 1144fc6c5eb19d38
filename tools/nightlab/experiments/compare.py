"""`type: compare`: does this arm beat that one, or clear this bar?"""

from collections.abc import Sequence
from random import Random

from pydantic import Field

from nightlab.experiments.base import Bench, Exploration, Unit
from nightlab.judge.types import Claim, Condition, Observation
from nightlab.protocol.schema import CONTROL, Experiment
from nightlab.trials.spec import Purpose, TrialResult, TrialSpec

SEEDS = range(2**31)


class CompareSpec(Experiment):
    smoke: str = Field("", description="Appended to each arm's command in smoke trials.")


class Compare:
    spec = CompareSpec

    def explore(self, experiment: CompareSpec, request: Exploration, bench: Bench) -> None:
        bench.run(experiment, self.draw(experiment, "pilot", request.units, request.random))

    def draw(
        self, experiment: CompareSpec, purpose: Purpose, count: int, random: Random
    ) -> list[Unit]:
        arms = list(experiment.arms)
        return [
            Unit(purpose, index, seed, tuple(random.sample(arms, len(arms))))
            for index, seed in enumerate(random.sample(SEEDS, count))
        ]

    def trial(self, experiment: CompareSpec, unit: Unit, arm: str) -> TrialSpec:
        command = experiment.arms[arm].strip()
        if unit.purpose == "smoke" and experiment.smoke:
            command = f"{command} {experiment.smoke}"
        names = (experiment.metric, *(guard.metric for guard in experiment.guards))
        metrics = tuple(dict.fromkeys(names))
        return TrialSpec(experiment.id, arm, unit.purpose, unit.index, unit.seed, command, metrics)

    def claims(self, experiment: CompareSpec) -> list[Claim]:
        gate, paired = experiment.gate, len(experiment.arms) > 1
        left_out = (CONTROL, experiment.placebo) if paired else ()
        return [
            Claim(
                hypothesis=experiment.hypothesis,
                experiment=experiment.id,
                arm=arm,
                control=CONTROL if paired else None,
                gate=Condition(experiment.metric, gate.direction, gate.value, gate.of),
                guards=tuple(Condition(**guard.model_dump()) for guard in experiment.guards),
                worst=experiment.worst,
                test=experiment.test,
                range=experiment.range,
                scale=experiment.scale,
            )
            for arm in experiment.arms
            if arm not in left_out
        ]

    def observe(self, experiment: CompareSpec, results: Sequence[TrialResult]) -> Observation:
        return {result.arm: result.scores if result.status == "ok" else None for result in results}


TYPE = Compare()

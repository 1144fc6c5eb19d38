"""A sealed run as the record has it: what its trials show, and which are still to run.

The job that runs the trials, `lab analyze` and `lab verify` all read it through this one class.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from nightlab.contract.events import Event
from nightlab.contract.events.base import types_of
from nightlab.contract.events.project import PhaseEntered
from nightlab.contract.events.runs import PlanSet, RunSealed, UnitsDrawn
from nightlab.contract.events.trials import TrialResult
from nightlab.contract.phases import Stage
from nightlab.experiments import registry
from nightlab.experiments.base import Unit
from nightlab.judge import sealing
from nightlab.judge.results import ClaimResult
from nightlab.judge.sealing import SealedClaim
from nightlab.judge.types import Observation
from nightlab.machine.sealing.exploration import by_unit
from nightlab.machine.sealing.sealed import Draw, Seal
from nightlab.machine.study import current
from nightlab.protocol.plan import Plan
from nightlab.protocol.schema import Experiment
from nightlab.record.strict_json import Json
from nightlab.record.view import View
from nightlab.trials.spec import STAGES


@dataclass(frozen=True)
class Confirmation:
    seal: Seal
    draw: Draw
    plan: Plan
    results: Sequence[TrialResult]
    """Of the run's trials that the lab ran, in the order in which they ended."""

    READS: ClassVar[set[str]] = types_of(PlanSet, RunSealed, UnitsDrawn, TrialResult, PhaseEntered)
    """The types of event that it is made from, and the one that opens the next run."""

    @classmethod
    def current(cls, record: View) -> "Confirmation | None":
        return cls.of(record, record.events_in_run(cls.READS))

    @classmethod
    def of(cls, record: View, events: Sequence[Event]) -> "Confirmation | None":
        """None if these events of one run hold no seal."""
        if not (seals := RunSealed.among(events)):
            return None
        seal = Seal.model_validate_json(record.read(seals[-1]))
        draw = Draw.model_validate_json(record.read(UnitsDrawn.among(events)[-1]))
        plan = current.plan_of(record, PlanSet.among(events)[-1])
        return cls(seal, draw, plan, TrialResult.among(events))

    @property
    def choices(self) -> dict[str, Json]:
        return {name: sealed.choice for name, sealed in self.seal.experiments.items()}

    def has_tasks(self, experiment: Experiment) -> bool:
        return any(unit.task for unit in self.draw.all_units(experiment.id))

    def trials(self, experiment: Experiment, *stages: Stage) -> list[TrialResult]:
        """Every attempt, those that were rerun included."""
        wanted = stages or STAGES
        return [r for r in self.results if r.exp == experiment.id and r.purpose in wanted]

    def observations(self, experiment: Experiment, stage: Stage) -> list[Observation]:
        """One for each drawn unit, in the sealed order."""
        kind, closed = registry.named(experiment.type), by_unit(self.trials(experiment, stage))
        units = self.draw.units[experiment.id][stage]
        return [kind.observe(experiment, closed.get(unit.seed, [])) for unit in units]

    def judged(self, sealed: SealedClaim) -> ClaimResult:
        experiment = self.plan.get(sealed.claim.experiment)
        return sealing.judge(sealed, partial(self.observations, experiment))

    def due(self, experiment: Experiment, at_once: int = 1) -> list[Unit]:
        """The units up to the next look, each with the arms that still need it.

        Where a last round of `at_once` would leave slots empty, the units after the look fill them.
        No replication starts until every first stage is over, so that its arms share one control.
        """
        claims = self.seal.experiments[experiment.id].claims
        looks = [(each.claim, sealing.next_look(each, self.judged(each))) for each in claims]
        for stage in STAGES:
            if waiting := {claim: look[1] for claim, look in looks if look and look[0] == stage}:
                arms = {arm for claim in waiting for arm in (claim.arm, claim.control)}
                arms.add(experiment.placebo if stage == "first" else None)
                look = min(waiting.values())
                empty = -len(self._missing(experiment, stage, look, arms)) % at_once
                most = claims[0].designs[stage].units
                return self._missing(experiment, stage, min(look + empty, most), arms)
        return []

    def _missing(
        self, experiment: Experiment, stage: Stage, count: int, arms: Collection[str | None]
    ) -> list[Unit]:
        units = self.draw.units[experiment.id][stage][:count]
        pending = (
            replace(unit, arms=tuple(arm for arm in unit.arms if arm in arms and arm not in seen))
            for unit, seen in zip(units, self.observations(experiment, stage), strict=False)
        )
        return [unit for unit in pending if unit.arms]

    @property
    def finished(self) -> bool:
        return not any(map(self.due, self.plan.experiments))

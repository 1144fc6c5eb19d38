"""A sealed run as the record has it: what its trials show, and which are still to run.

The job that runs the trials, `lab analyze` and `lab verify` all read it through this one class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nightlab.contract.events import Event
from nightlab.experiments import registry
from nightlab.experiments.base import Unit
from nightlab.judge.stage import assess
from nightlab.judge.types import Assessment, Observation
from nightlab.machine import current
from nightlab.machine.exploration import by_unit
from nightlab.machine.sealed import Draw, Seal, SealedClaim
from nightlab.protocol.plan import Plan
from nightlab.protocol.schema import Experiment
from nightlab.record.view import View
from nightlab.trials import spec as trial_specs
from nightlab.trials.spec import STAGES, Stage, TrialResult


@dataclass(frozen=True)
class Confirmation:
    seal: Seal
    draw: Draw
    plan: Plan
    events: Sequence[Event]
    """The run's events, from its start."""

    @classmethod
    def of(cls, record: View, events: Sequence[Event]) -> "Confirmation | None":
        """None if these events of one run hold no seal."""
        latest = {event["type"]: event for event in events}
        if "run.sealed" not in latest:
            return None
        seal = Seal.model_validate_json(record.read(latest["run.sealed"]))
        draw = Draw.model_validate_json(record.read(latest["units.drawn"]))
        return cls(seal, draw, current.plan_of(record, latest["plan.set"]), events)

    @cached_property
    def results(self) -> list[TrialResult]:
        return trial_specs.results(self.events)

    def trials(self, experiment: Experiment, *stages: Stage) -> list[TrialResult]:
        """Every attempt, those that were rerun included."""
        wanted = stages or STAGES
        return [r for r in self.results if r.exp == experiment.id and r.purpose in wanted]

    def observations(self, experiment: Experiment, stage: Stage) -> list[Observation]:
        """One for each drawn unit, in the sealed order."""
        kind, closed = registry.named(experiment.type), by_unit(self.trials(experiment, stage))
        units = self.draw.units[experiment.id][stage]
        return [kind.observe(experiment, closed.get(unit.seed, [])) for unit in units]

    def assessment(self, sealed: SealedClaim, stage: Stage) -> Assessment:
        experiment = self.plan.get(sealed.claim.experiment)
        return assess(sealed.claim, sealed.designs[stage], self.observations(experiment, stage))

    def due(self, experiment: Experiment) -> list[Unit]:
        """The units up to the next look, each with the arms that still need it."""
        claims = self.seal.experiments[experiment.id].claims
        for stage in STAGES:
            assessed = [(each, self.assessment(each, stage)) for each in claims]
            if unfinished := [(each, seen) for each, seen in assessed if not seen.final]:
                return self._next_look(experiment, stage, unfinished)
            claims = [each for each, seen in assessed if seen.verdict == "GO"]
        return []

    def _next_look(
        self,
        experiment: Experiment,
        stage: Stage,
        unfinished: Sequence[tuple[SealedClaim, Assessment]],
    ) -> list[Unit]:
        looks = (
            count
            for each, seen in unfinished
            for count in (*each.designs[stage].looks, each.designs[stage].units)
            if count > seen.units
        )
        needed = {arm for each, _ in unfinished for arm in (each.claim.arm, each.claim.control)}
        needed.add(experiment.placebo if stage == "first" else None)
        units = self.draw.units[experiment.id][stage][: min(looks)]
        seen = self.observations(experiment, stage)
        pending = (
            replace(
                unit, arms=tuple(a for a in unit.arms if a in needed and a not in seen[unit.index])
            )
            for unit in units
        )
        return [unit for unit in pending if unit.arms]

    @property
    def finished(self) -> bool:
        return not any(map(self.due, self.plan.experiments))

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
from nightlab.contract.events.runs import PlanSet, RunExtended, RunSealed, UnitsDrawn
from nightlab.contract.events.trials import TrialResult
from nightlab.contract.phases import Stage
from nightlab.experiments.base import Unit
from nightlab.judge import extension, sealing
from nightlab.judge.results import ClaimResult
from nightlab.judge.sealing import SealedClaim
from nightlab.judge.types import Observation
from nightlab.machine.sealing.exploration import by_unit
from nightlab.machine.sealing.observing import Observer
from nightlab.machine.sealing.sealed import Draw, Seal
from nightlab.machine.study import current
from nightlab.protocol.plan import Plan
from nightlab.protocol.schema import Experiment
from nightlab.record.strict_json import Json
from nightlab.record.view import View
from nightlab.report import history
from nightlab.trials.spec import STAGES


@dataclass(frozen=True)
class Confirmation:
    seal: Seal
    draw: Draw
    plan: Plan
    results: Sequence[TrialResult]
    """Of the trials that the lab ran, in the order in which they ended."""
    observer: Observer
    extensions: Sequence[RunExtended] = ()

    READS: ClassVar[set[str]] = types_of(
        PlanSet, RunSealed, UnitsDrawn, RunExtended, TrialResult, PhaseEntered
    )
    """The types of event that it is made from, and the one that opens the next run."""

    @classmethod
    def current(cls, record: View) -> "Confirmation | None":
        return cls.of(record, record.events_in_run(cls.READS))

    @classmethod
    def of_seal(cls, record: View, sealed: RunSealed) -> "Confirmation":
        """With every extension that it has had."""
        extensions = history.extensions(record, sealed.event["run"])
        last = (extensions[-1] if extensions else sealed).event["run"]
        found = cls.of(record, history.events_of(record, last, cls.READS))
        assert found
        return found

    @classmethod
    def of(cls, record: View, events: Sequence[Event]) -> "Confirmation | None":
        """None if these events of one run neither hold a seal nor extend one."""
        events = history.from_the_seal(record, events, cls.READS)
        if not (seals := RunSealed.among(events)):
            return None
        seal = Seal.model_validate_json(record.read(seals[-1]))
        draw = Draw.model_validate_json(record.read(UnitsDrawn.among(events)[-1]))
        plan, results = (
            current.plan_of(record, PlanSet.among(events)[-1]),
            TrialResult.among(events),
        )
        observer = Observer(record, (each for each in results if each.purpose in STAGES))
        return cls(seal, draw, plan, results, observer, RunExtended.among(events))

    @property
    def hypotheses(self) -> Sequence[str]:
        """Those that the run tests."""
        planned = dict.fromkeys(part.hypothesis for part in self.plan.by_hypothesis)
        return self.extensions[-1].hypotheses if self.extensions else list(planned)

    def _in_force(self, sealed: SealedClaim) -> SealedClaim:
        if not any(sealed.claim.hypothesis in each.hypotheses for each in self.extensions):
            return sealed
        experiment = self.plan.get(sealed.claim.experiment)
        return extension.extended(sealed, partial(self.observations, experiment))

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
        closed, units = (
            by_unit(self.trials(experiment, stage)),
            self.draw.units[experiment.id][stage],
        )
        return [self.observer.observe(experiment, closed.get(unit.seed, [])) for unit in units]

    def judged(self, sealed: SealedClaim) -> ClaimResult:
        experiment = self.plan.get(sealed.claim.experiment)
        return sealing.judge(self._in_force(sealed), partial(self.observations, experiment))

    def due(self, experiment: Experiment, at_once: int = 1) -> list[Unit]:
        """The units up to the next look, each with the arms that still need it.

        Where a last round of `at_once` would leave slots empty, the units after the look fill them.
        No replication starts until every first stage is over, so that its arms share one control.
        But an extension has few trials, and one replicated GO would settle it.
        """
        sealed = self.seal.experiments[experiment.id].claims
        claims = [self._in_force(s) for s in sealed if s.claim.hypothesis in self.hypotheses]
        judged = [
            (each, sealing.judge(each, partial(self.observations, experiment))) for each in claims
        ]
        won = {
            s.claim.hypothesis
            for s, result in judged
            if self.extensions and s.claim.decides and result.verdict == "GO"
        }
        looks = [
            (s.claim, sealing.next_look(s, r)) for s, r in judged if s.claim.hypothesis not in won
        ]
        for stage in reversed(STAGES) if self.extensions else STAGES:
            if waiting := {claim: look[1] for claim, look in looks if look and look[0] == stage}:
                arms = {arm for claim in waiting for arm in claim.real_arms}
                if experiment.placebo and stage == "first":
                    arms.add(experiment.placebo)
                look = min(waiting.values())
                empty = -len(self._missing(experiment, stage, look, arms)) % at_once
                most = max(each.designs[stage].units for each in claims)
                return self._missing(experiment, stage, min(look + empty, most), arms)
        return []

    def _missing(
        self, experiment: Experiment, stage: Stage, count: int, arms: Collection[str]
    ) -> list[Unit]:
        units = self.draw.units[experiment.id][stage][:count]
        pending = (
            replace(unit, arms=tuple(arm for arm in unit.arms if arm in arms and arm not in seen))
            for unit, seen in zip(units, self.observations(experiment, stage), strict=False)
        )
        return [unit for unit in pending if unit.arms]

    @property
    def next_unit(self) -> Unit | None:
        """As a budget of trials orders them: every experiment gets its first stage first."""
        due = [unit for each in self.plan.experiments for unit in self.due(each)[:1]]
        firsts = [] if self.extensions else [unit for unit in due if unit.purpose == "first"]
        return next(iter(firsts or due), None)

    @property
    def finished(self) -> bool:
        return self.next_unit is None

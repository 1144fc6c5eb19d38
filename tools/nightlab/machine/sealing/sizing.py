"""How many units each experiment gets, within the reserved rows and the budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import RunSealed
from nightlab.contract.events.trials import TrialResult
from nightlab.experiments import registry
from nightlab.judge import design, sealing
from nightlab.judge.budget import slot_level
from nightlab.judge.sealing import SealedClaim
from nightlab.judge.types import Design
from nightlab.machine.budget import budgets
from nightlab.machine.sealing import designs
from nightlab.machine.sealing.exploration import Explored
from nightlab.machine.study import gates
from nightlab.machine.study.lab import Lab
from nightlab.machine.study.rows import Rows
from nightlab.protocol import splits
from nightlab.protocol.plan import Plan
from nightlab.protocol.schema import Experiment
from nightlab.trials.spec import STAGES

MOST_UNITS = 100
FEW_ROWS = 10
"""On fewer, a unit's score is too ragged for the pilot's larger folds to foretell its noise."""


@dataclass(frozen=True)
class SizedExperiment:
    experiment: Experiment
    claims: list[SealedClaim]
    unit_cost: budgets.Cost
    rows: int
    """The reserved rows that the seal takes, if there is data."""
    design: designs.ChosenDesign

    @property
    def units(self) -> int:
        return self.claims[0].sizing.units

    @property
    def stages(self) -> list[Design]:
        return [self.claims[0].designs[stage] for stage in STAGES]

    @property
    def cost(self) -> budgets.Cost:
        """Of both stages, if neither stops early."""
        return budgets.total((sum(stage.units for stage in self.stages), self.unit_cost))

    @property
    def is_hopeless(self) -> bool:
        """At the effect that its plan expects. A pilot's own estimate may merely be a poor idea."""
        powers = [each.sizing.power for each in self.claims]
        hopeless = all(power is not None and power < design.HOPELESS_POWER for power in powers)
        return hopeless and self.experiment.expect is not None

    @property
    def caution(self) -> str | None:
        each = self.rows / (len(STAGES) * self.units)
        if not 0 < each < FEW_ROWS:
            return None
        return f"with only {each:.2g} rows a unit, the real power may be far lower"

    def words(self) -> str:
        powers = "; ".join(filter(None, [*map(power_words, self.claims), self.caution]))
        if self.design.name == "lean":
            sizes = "up to {} units, and then {}".format(*(stage.units for stage in self.stages))
            return f"{self.experiment.id}: lean, {self.design.why}; {sizes}"
        why = f" (careful, {self.design.why})" if self.design.why else ""
        return f"{self.experiment.id}: {self.units} units a stage; {powers}{why}"


def power_words(sealed: SealedClaim) -> str:
    arm, sizing = sealed.claim.arm, sealed.sizing
    if sizing.power is None or sizing.effect is None:
        lacking = "no pilot to measure the noise" if sizing.sd is None else "no effect to size for"
        return f"{arm} has unknown power, with {lacking}"
    aim = "a replicated GO" if sizing.aim == "GO" else "NO-GO"
    return f"{arm} has {math.floor(100 * sizing.power)}% power for {aim} at {sizing.effect:.3g}"


class Sizer:
    """Sizes a plan for the project's next slot of the error budget."""

    def __init__(self, lab: Lab, plan: Plan, explored: Explored | None, rows: Rows | None) -> None:
        self._lab, self._plan, self._explored, self.rows = lab, plan, explored, rows
        self._claims = {e.id: registry.named(e.type).claims(e) for e in plan.experiments}
        self.slot = len(lab.record.milestones(RunSealed)) + 1
        self.claim_count = sum(map(len, self._claims.values()))
        self.used = rows.used if rows else frozenset()
        """The rows that the seal must leave alone."""
        self.share = registry.per_seal(rows.source, plan.experiments) if rows else 0
        metrics = {m for e in plan.experiments for m in (e.metric, *(g.metric for g in e.guards))}
        self.labels = rows.source.target if rows and "roc_auc" in metrics else None
        self.reuse: str | None = None
        """The digest of the approval that the seal needs, if it can only reuse rows."""
        needed = len(STAGES) * max(e.units or self.fewest(e) for e in plan.experiments)
        if rows and self.used and self.takeable()[1] < needed:
            self.used = frozenset()
            self.reuse = gates.digest_of("reuse", lab.state["run"], rows.table.sha256)

    def takeable(self) -> tuple[int, int]:
        """The rows that the seal will take, and how many independent clusters they make."""
        rows = self.rows
        assert rows
        return splits.takeable(rows.table, rows.split, self.used, self.share, self.labels)

    def fewest(self, experiment: Experiment) -> int:
        level = slot_level(self.slot) / self.claim_count
        return max(design.fewest_units(claim, level) for claim in self._claims[experiment.id])

    def timed(self, experiment: Experiment) -> list[list[TrialResult]]:
        """For each arm, the trials that say what it costs: the pilot's, or else smoke trials."""
        tried = self._explored.current(experiment, "pilot", "smoke") if self._explored else []
        arms = ([t for t in tried if t.arm == arm and t.status == "ok"] for arm in experiment.arms)
        return [[t for t in trials if t.purpose == "pilot"] or trials for trials in arms]

    def _unit_cost(self, experiment: Experiment) -> budgets.Cost:
        reruns = registry.named(experiment.type).reruns(experiment)
        each_arm = ((reruns, budgets.mean_cost(self._lab, each)) for each in self.timed(experiment))
        return {**budgets.total(*each_arm), "trials": registry.trials_per_unit(experiment)}

    def _affordable(self) -> int:
        """The most units, in both stages, for each experiment that states no `units`."""
        costs = [(e.units, self._unit_cost(e)) for e in self._plan.experiments]
        stated = ((len(STAGES) * units, cost) for units, cost in costs if units)
        fixed = budgets.total((1, budgets.wrap_up_cost(self._lab)), *stated)
        each = budgets.total(*((1, cost) for units, cost in costs if not units))
        left = budgets.remaining(self._lab)
        fitting = (int((left[key] - fixed[key]) / each[key]) for key in left if each[key])
        return min([len(STAGES) * MOST_UNITS, *fitting])

    def tasks(self, experiment: Experiment) -> Sequence[str] | None:
        """Those that the seal may draw. None if it needs none, or they are not yet known."""
        return self._explored.frozen(experiment).tasks if self._explored else None

    def refuse_too_few(self, experiment: Experiment) -> None:
        fewest = self.fewest(experiment)
        if experiment.units and experiment.units < fewest:
            raise LabError(
                f"{experiment.id} has {experiment.units} units, and this seal's level needs at "
                f"least {fewest} for a verdict. Raise `units`, or use `test: point`."
            )
        needed = len(STAGES) * (experiment.units or fewest)
        if (tasks := self.tasks(experiment)) is not None and len(tasks) < needed:
            raise LabError(
                f"{experiment.id} needs {needed} fresh tasks for its two stages, and has "
                f"{len(tasks)}. Make a larger pool with `lab tasks generate`."
            )
        if self.rows and (clusters := self.takeable()[1]) < needed:
            raise LabError(
                f"{experiment.id} needs {needed} blocks of reserved rows, and a seal's share of "
                f"the reserve holds only {clusters} independent rows or groups"
                f"{' of the rarer label' if self.labels else ''}. Lower `units`, "
                "raise `data.per_seal`, or add rows to the data file."
            )

    def size(self, experiment: Experiment, sd: float | None = None) -> SizedExperiment:
        """`sd` stands in for the noise that the pilot measured."""
        chosen = designs.of(self._lab, self._explored, experiment)
        if chosen.name == "lean":
            claims = sealing.seal_lean(
                self._claims[experiment.id], slot=self.slot, claims=self.claim_count,
                expect=experiment.expect, at_hand=self._affordable(), sd=sd,
            )  # fmt: skip
            return SizedExperiment(experiment, claims, self._unit_cost(experiment), 0, chosen)
        self.refuse_too_few(experiment)
        fewest = self.fewest(experiment)
        # Short of money, it is sized at its floor, and the seal asks the owner for the rest.
        most = fewest if experiment.units else max(fewest, self._affordable() // len(STAGES))
        if (tasks := self.tasks(experiment)) is not None:
            most = min(most, len(tasks) // len(STAGES))
        fold_rows = taken_rows = 0
        if self.rows:
            taken_rows, clusters = self.takeable()
            most = min(most, clusters // len(STAGES))
            fold_rows = len(self.rows.exploratory(0).cases)

        def noise_factor(units: int) -> float:
            """Blocks smaller than the pilot's folds are noisier. Larger ones get no credit."""
            # Folds share rows, so they differ less than fresh blocks of their size would.
            as_if_rows = fold_rows / (1 - splits.FOLD_SHARE)
            blocks = len(STAGES) * units
            return math.sqrt(max(1, as_if_rows * blocks / taken_rows)) if taken_rows else 1

        claims = sealing.seal(
            self._claims[experiment.id], self._explored.pilot(experiment) if self._explored else [],
            slot=self.slot, claims=self.claim_count, expect=experiment.expect,
            units=experiment.units, sd=sd, most=most, looks=experiment.looks,
            noise_factor=noise_factor,
        )  # fmt: skip
        return SizedExperiment(experiment, claims, self._unit_cost(experiment), taken_rows, chosen)

    def all(self) -> list[SizedExperiment]:
        return [self.size(experiment) for experiment in self._plan.experiments]

"""How many units each experiment gets, within the reserved rows and the budget."""

import math
from dataclasses import dataclass

from nightlab.contract.errors import LabError
from nightlab.experiments import registry
from nightlab.judge import design
from nightlab.judge.budget import slot_level
from nightlab.judge.types import Claim, Sizing
from nightlab.machine import budget, gates
from nightlab.machine import rows as project_rows
from nightlab.machine.exploration import Explored
from nightlab.machine.lab import Lab
from nightlab.machine.rows import Rows
from nightlab.protocol import splits
from nightlab.protocol.schema import Experiment
from nightlab.trials.spec import STAGES

MOST_UNITS = 100


@dataclass(frozen=True)
class Sized:
    experiment: Experiment
    claims: list[tuple[Claim, Sizing]]
    unit_cost: budget.Cost

    @property
    def units(self) -> int:
        return self.claims[0][1].units

    def words(self) -> str:
        powers = "; ".join(_power_words(claim, sizing) for claim, sizing in self.claims)
        return f"{self.experiment.id}: {self.units} units a stage; {powers}"


def _power_words(claim: Claim, sizing: Sizing) -> str:
    if sizing.power is None or sizing.effect is None:
        return f"{claim.arm} has unknown power, with no pilot to measure the noise"
    aim = "a replicated GO" if sizing.aim == "GO" else "NO-GO"
    return (
        f"{claim.arm} has {math.floor(100 * sizing.power)}% power for {aim} at {sizing.effect:.3g}"
    )


class Sizer:
    """Sizes the current plan for the project's next slot of the error budget."""

    def __init__(self, lab: Lab, explored: Explored, rows: Rows | None) -> None:
        self._lab, self._explored, self.rows = lab, explored, rows
        self._claims = {e.id: registry.named(e.type).claims(e) for e in explored.plan.experiments}
        self.slot = len(lab.record.milestones("run.sealed")) + 1
        self.claim_count = sum(map(len, self._claims.values()))
        self.used = project_rows.used(lab.record)
        """The rows that the seal must leave alone."""
        self.reuse: str | None = None
        """The digest of the approval that the seal needs, if it can only reuse rows."""
        needed = len(STAGES) * max(e.units or self.fewest(e) for e in explored.plan.experiments)
        if rows and self.used and self.takeable()[1] < needed:
            self.used = frozenset()
            self.reuse = gates.digest_of("reuse", lab.state["run"], rows.table.sha256)

    def takeable(self) -> tuple[int, int]:
        assert self.rows
        return splits.takeable(
            self.rows.table, self.rows.split, self.used, self.rows.source.per_seal
        )

    def fewest(self, experiment: Experiment) -> int:
        level = slot_level(self.slot) / self.claim_count
        return max(design.fewest_units(claim, level) for claim in self._claims[experiment.id])

    def _unit_cost(self, experiment: Experiment) -> budget.Cost:
        trials = self._explored.current(experiment, "pilot") or self._explored.current(
            experiment, "smoke"
        )
        arms = ([each for each in trials if each.arm == arm] for arm in experiment.arms)
        return budget.total(*((1, budget.mean_cost(each)) for each in arms))

    def _affordable(self) -> int:
        """The most units that the budgets can give to every experiment that states none."""
        costs = [(e.units, self._unit_cost(e)) for e in self._explored.plan.experiments]
        stated = ((len(STAGES) * units, cost) for units, cost in costs if units)
        fixed = budget.total((1, budget.wrap_up_cost(self._lab)), *stated)
        each = budget.total(*((len(STAGES), cost) for units, cost in costs if not units))
        left = budget.remaining(self._lab)
        return min(
            (int((left[key] - fixed[key]) / each[key]) for key in left if each[key]),
            default=MOST_UNITS,
        )

    def size(self, experiment: Experiment) -> Sized:
        fewest = self.fewest(experiment)
        if experiment.units and experiment.units < fewest:
            raise LabError(
                f"{experiment.id} has {experiment.units} units, and this seal's level needs at "
                f"least {fewest} for a verdict. Raise `units`, or use `test: point`."
            )
        # Short of money, it is sized at its floor, and the seal asks the owner for the rest.
        most = max(fewest, min(MOST_UNITS, self._affordable()))
        fold_rows = taken_rows = 1
        if self.rows:
            taken_rows, clusters = self.takeable()
            most = max(fewest, min(most, clusters // len(STAGES)))
            fold_rows = len(self.rows.exploratory(0).cases)

        def noise_factor(units: int) -> float:
            """Blocks smaller than the pilot's folds are noisier. Larger ones get no credit."""
            block_rows = max(taken_rows, 1) / (len(STAGES) * units)
            return math.sqrt(max(1, fold_rows / block_rows)) if self.rows else 1

        def sizing(claim: Claim, units: int | None) -> Sizing:
            return design.size(
                claim, pilot, slot=self.slot, claims=self.claim_count, expect=experiment.expect,
                units=units, most=most, looks=experiment.looks, noise_factor=noise_factor,
            )  # fmt: skip

        pilot, claims = self._explored.pilot(experiment), self._claims[experiment.id]
        units = max(sizing(claim, experiment.units).units for claim in claims)
        return Sized(
            experiment, [(c, sizing(c, units)) for c in claims], self._unit_cost(experiment)
        )

    def all(self) -> list[Sized]:
        return [self.size(experiment) for experiment in self._explored.plan.experiments]

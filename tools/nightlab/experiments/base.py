"""The seam between the machine and a type of experiment."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Generic, Protocol, TypeVar

from nightlab.judge.types import Claim, Observation
from nightlab.protocol.schema import Experiment
from nightlab.trials.spec import Purpose, TrialResult, TrialSpec

Spec = TypeVar("Spec", bound=Experiment)


@dataclass(frozen=True)
class Unit:
    """One fresh draw, on which each arm runs once."""

    purpose: Purpose
    index: int
    seed: int
    arms: tuple[str, ...]
    """In the order in which they run."""
    block: int | None = None
    """Which of its seal's blocks of reserved rows it is scored on."""


@dataclass(frozen=True)
class Exploration:
    units: int
    random: Random
    """Seeded by the job, so a job that resumes makes the same draws."""


class Bench(Protocol):
    """What the machine lends to a type while it explores."""

    def run(self, experiment: Experiment, units: Sequence[Unit]) -> None:
        """Run each unit's arms, but for those already run. It raises if the job cannot go on."""


class ExperimentType(Protocol, Generic[Spec]):
    @property
    def spec(self) -> type[Spec]:
        """Its keys in the protocol and the plan."""

    def explore(self, experiment: Spec, request: Exploration, bench: Bench) -> None:
        """Do the cheap work that comes before a seal, and never gives GO."""

    def draw(
        self, experiment: Spec, purpose: Purpose, count: int, random: Random
    ) -> list[Unit]: ...

    def trial(self, experiment: Spec, unit: Unit, arm: str) -> TrialSpec:
        """One arm on one unit. The machine adds the rows, the scorer and the limits."""

    def claims(self, experiment: Spec) -> list[Claim]: ...

    def observe(self, experiment: Spec, results: Sequence[TrialResult]) -> Observation:
        """Reduce one unit's settled trials to what the judge is given."""


AnyType = ExperimentType[Any]

"""The seam between the machine and a type of experiment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Generic, Protocol, TypeVar

from nightlab.judge.types import Claim, Condition, Observation
from nightlab.protocol.conf import Conf
from nightlab.protocol.schema import CONTROL, Experiment
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.trials.spec import Purpose, TrialResult, TrialSpec

Spec = TypeVar("Spec", bound=Experiment)

SEEDS = range(2**31)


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


@dataclass(frozen=True)
class Frozen:
    """What exploring has arrived at. The seal fixes `choice`, and hands it back with each trial."""

    choice: Json = field(default_factory=dict)
    problems: Sequence[str] = ()
    """Why it cannot be sealed yet."""
    question: str | None = None
    """What the owner must approve first, under `autonomy: gated`."""
    arms_differ: bool = True
    """False if exploring found nothing, so the arms are known to be the same."""
    scope: str = ""
    """A limit on what the finding may be said of."""


class NeedsSession(Exception):
    """The job needs an agent's judgement. The loop holds a session, and then resumes the job."""

    def __init__(self, prompt: str, brief: str) -> None:
        self.prompt, self.brief = prompt, brief
        """The name of a prompt in `.claude/prompts/`, and what the session is told beside it."""


class Bench(Protocol):
    """What the machine lends to a type while it explores. It raises if the job cannot go on."""

    @property
    def record(self) -> Record: ...

    @property
    def conf(self) -> Conf: ...

    @property
    def edit(self) -> Sequence[str]:
        """The protocol's `edit` paths."""

    def run(self, experiment: Experiment, units: Sequence[Unit]) -> None:
        """Run each unit's arms, but for those already run."""

    def attempt(self, experiment: Experiment, unit: Unit, spec: TrialSpec) -> TrialResult:
        """Run one trial of the type's own making, unless it has been run. It may fail."""

    def affords(self, experiment: Experiment, trials: int) -> bool:
        """Whether the budgets cover this many more of its trials, and then the wrap-up."""


class ExperimentType(ABC, Generic[Spec]):
    spec: type[Spec]
    """Its keys in the protocol and the plan."""
    reserve_share: float | None = None
    """How much of the unused reserve its seal takes, where the protocol does not say."""

    def explore(self, experiment: Spec, request: Exploration, bench: Bench) -> None:
        """Do the cheap work that comes before a seal, and never gives GO."""
        bench.run(experiment, self.draw(experiment, "pilot", request.units, request.random))

    def freeze(self, experiment: Spec, record: Record) -> Frozen:
        return Frozen()

    def draw(self, experiment: Spec, purpose: Purpose, count: int, random: Random) -> list[Unit]:
        arms = list(experiment.arms)
        return [
            Unit(purpose, index, seed, tuple(random.sample(arms, len(arms))))
            for index, seed in enumerate(random.sample(SEEDS, count))
        ]

    @abstractmethod
    def trial(
        self, experiment: Spec, unit: Unit, arm: str, choice: Json | None = None
    ) -> TrialSpec:
        """One arm on one unit. The machine adds the rows, the scorer and the limits."""

    def claims(self, experiment: Spec) -> list[Claim]:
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

    def observe(self, experiment: Spec, results: Sequence[TrialResult]) -> Observation:
        """Reduce one unit's settled trials to what the judge is given."""
        return {result.arm: result.scores if result.status == "ok" else None for result in results}


AnyType = ExperimentType[Any]

"""What the judge is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nightlab.contract.phases import Verdict
from nightlab.contract.rules import FIRST

DesignName = Literal["careful", "lean"]
UnitKind = Literal["seed", "seed on all rows", "row"]
Scores = Mapping[str, float]
Observation = Mapping[str, Scores | None]
"""One unit's scores by arm. None is an arm that failed; an absent arm has not run."""
Status = Literal["passed", "failed", "unchecked", "not applicable"]
Outcome = tuple[Status, str]
"""How a check came out, and its evidence in words."""


@dataclass(frozen=True)
class Condition:
    """A gate or a guard. With no control, it is on the metric itself."""

    metric: str
    direction: Literal[">=", "<="]
    value: float
    of: Literal["difference", "ratio", "each"] = "difference"

    @property
    def sign(self) -> int:
        """1 where higher is better, and -1 where lower is."""
        return 1 if self.direction == ">=" else -1


@dataclass(frozen=True)
class Mix:
    """A made-up arm: the mean of two real ones, or the change from the second to the first."""

    name: str
    arms: tuple[str, str]
    how: Literal["mean", "change"]


@dataclass(frozen=True)
class Claim:
    """That one arm clears its gate and guards, against the control if there is one."""

    hypothesis: str
    experiment: str
    arm: str
    control: str | None
    gate: Condition
    guards: tuple[Condition, ...] = ()
    worst: float | None = None
    test: Literal["interval", "point"] = "interval"
    range: tuple[float, float] | None = None
    """The lowest and highest value that the gate's metric can take, if declared."""
    scale: Literal["continuous", "binary", "pass^k", "rate"] = "continuous"
    rules: int = FIRST
    """The version of the rules that judge it."""
    design: DesignName = "careful"
    unit: UnitKind = "seed"
    mixes: tuple[Mix, ...] = ()
    """What the arm and the control are made of, for an effect in a 2 x 2."""
    title: str = ""
    """Of such an effect."""
    decides: bool = True
    """False for an interaction that is only shown, beside its hypothesis's other claims."""
    stage_level: float | None = None
    """Set while a stage is judged, for a method that needs it beside a look's level."""

    @property
    def name(self) -> str:
        """Among its experiment's claims."""
        return self.title or (
            self.arm if self.control in (None, "control") else f"{self.arm} against {self.control}"
        )

    @property
    def real_arms(self) -> tuple[str, ...]:
        mixed = tuple(arm for mix in self.mixes for arm in mix.arms)
        return mixed or tuple(filter(None, (self.arm, self.control)))


@dataclass(frozen=True)
class LeanSchedule:
    """A look after every unit. Those past the stage's `units` are held back for an extension."""

    earliest: int
    levels: tuple[float, ...]
    """Of each look, from the earliest on. They are sealed, and never worked out again."""
    replicates: bool

    @property
    def limit(self) -> int:
        return self.earliest + len(self.levels) - 1


@dataclass(frozen=True)
class StageRows:
    """The reserved rows of a stage, and their noise as earlier trials foretell it."""

    rows: int
    clusters: int
    error: float = 0
    """The standard error that no number of seeds would remove."""
    residual: float = 0
    """The SD that they add to each seed's own."""
    skewness: float = 0
    """Of one row."""


@dataclass(frozen=True)
class Design:
    """One stage of a confirmation, fixed at the seal."""

    units: int
    level: float
    """One-sided, and this claim's own share."""
    looks: tuple[int, ...] = ()
    """The unit counts, below `units`, at which a careful stage may stop early."""
    lean: LeanSchedule | None = None
    extended: bool = False
    """Whether the owner has let it go on, so that it no longer gives up early."""
    rows: StageRows | None = None

    @property
    def drawn(self) -> int:
        """The units that it could ever use."""
        return self.lean.limit if self.lean else self.units


@dataclass(frozen=True)
class Estimate:
    """A difference, a ratio or a mean, with its interval where one can be had."""

    value: float
    low: float | None
    high: float | None
    method: str
    arm_mean: float
    control_mean: float | None


@dataclass(frozen=True)
class Ruling:
    """One condition against the evidence."""

    condition: Condition
    verdict: Verdict
    reason: str
    estimate: Estimate | None


@dataclass(frozen=True)
class Assessment:
    """One stage of one claim."""

    verdict: Verdict
    reason: str
    gate: Ruling
    guards: tuple[Ruling, ...]
    units: int
    failed_units: int
    level: float
    """The one-sided level of the intervals, at the look that decided."""
    final: bool
    """False while the stage needs more units. The verdict is then INCONCLUSIVE."""
    rows: int = 0
    """Those that it was scored on, where the test allows for them."""
    stage_level: float | None = None
    """Where that, and not the look's, is the level at which its intervals hold."""

    def size_words(self, claim: Claim) -> str:
        if not self.rows:
            return f"{self.units} units"
        return (
            f"{self.rows} rows"
            if claim.unit == "row"
            else f"{self.units} seeds on {self.rows} rows"
        )


@dataclass(frozen=True)
class Check:
    """One thing that could undermine a finding. Missing evidence is unchecked, never passed."""

    name: str
    status: Status
    detail: str
    group: str = ""
    """The firewall, or which of the skeptic's attacks it belongs to."""


@dataclass(frozen=True)
class Sizing:
    """`power` is that of both stages together, and None where nothing is known of the noise."""

    units: int
    power: float | None
    effect: float | None
    sd: float | None
    aim: Literal["GO", "NO-GO"] = "GO"
    """NO-GO where the effect misses the gate. `power` is then the chance of showing that."""


class ChosenDesign(NamedTuple):
    name: DesignName
    why: str = ""
    """Empty where there was no choice to make."""
    unit: UnitKind = "seed"
    has_pilot: bool = True

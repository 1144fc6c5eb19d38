"""What a trial is asked to do, and what came of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

from nightlab.contract.events import Event
from nightlab.contract.phases import Stage
from nightlab.contract.rules import CURRENT
from nightlab.protocol.data import Row
from nightlab.protocol.schema import KillRule
from nightlab.protocol.units import Form
from nightlab.record import files, strict_json

Purpose = Literal["smoke", "pilot", "search", "calibration"] | Stage
STAGES: tuple[Stage, Stage] = ("first", "replication")

INFRA_EXIT_CODE = 75
INFRA_RERUNS = 3
WALL_SECONDS = "wall_seconds"
"""The one metric that the lab measures itself."""


@dataclass(frozen=True)
class Inputs:
    """A trial's rows. It learns from `train`, and is scored on `cases`."""

    train: bytes
    cases: Sequence[Row]
    target: str


@dataclass(frozen=True)
class Scorer:
    command: str
    """A shell command, or the name of a built-in scorer."""
    trusted: bool
    """Whether the owner wrote or approved this command."""


@dataclass(frozen=True)
class TrialSpec:
    experiment: str
    arm: str
    purpose: Purpose
    unit: int
    seed: int
    command: str
    metrics: tuple[str, ...]
    """All that the verdict needs, the gate's first."""
    forms: Mapping[str, Form] = field(default_factory=dict)
    rules: int = CURRENT
    version: str = ""
    """A digest of all that decides the result but the unit: the tree, the command, the scorer."""
    scorer: Scorer | None = None
    inputs: Inputs | None = None
    time_limit: float | None = None
    kill: tuple[KillRule, ...] = ()
    spec_file: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    overlay: Mapping[str, str | None] = field(default_factory=dict)
    """Files that it sees in place of the tree's. None removes one."""
    watched: tuple[str, ...] = ()
    """Further names whose printed values are kept, as `claimed`."""
    task: str = ""
    rerun: int = 0
    caps: Mapping[str, float] = field(default_factory=dict)
    """Further limits, such as `max_tokens`, which a `PerformedSpec` enforces."""

    @property
    def in_a_shell(self) -> bool:
        return True

    @property
    def sealed(self) -> bool:
        return self.purpose in STAGES

    @property
    def withheld(self) -> bool:
        """What it prints may quote reserved rows, and those stay out of git."""
        return self.sealed and self.inputs is not None


@dataclass(frozen=True)
class TrialResult:
    """The `data` of a `trial.done` event, for a trial that the lab ran."""

    trial: str
    exp: str
    arm: str
    purpose: Purpose
    unit: int
    seed: int
    version: str
    status: Literal["ok", "failed", "infra"]
    note: str = ""
    """Why it did not end as ok."""
    killed: bool = False
    ending: str = ""
    """`timeout` or `memory` if that limit ended it, and `asked` if it asked to be run again."""
    interrupted: bool = False
    """The lab was stopped under it. That is `infra`, and uses up none of its reruns."""
    scores: Mapping[str, float] = field(default_factory=dict)
    printed: Sequence[str] = ()
    """The scores that came from the trial's own output, and from no scorer."""
    measured_in: Mapping[str, str] = field(default_factory=dict)
    """The units that those were printed with, where the plan names none."""
    claimed: Mapping[str, float] = field(default_factory=dict)
    """In a search, what it printed of the values that the lab knows by other means."""
    output: str = ""
    """A digest of its predictions, or else of its scores."""
    seconds: float = 0
    cost_usd: float = 0
    gpu_hours: float = 0
    tokens: float = 0
    models: Sequence[str] = ()
    fingerprints: Sequence[str] = ()
    """Of the models that served it. These three are the trial's own word."""
    unpriced_tokens: int = 0
    """Those that the lab counted itself, and whose price it does not know."""
    task: str = ""
    rerun: int = 0
    trace: str = ""
    """The SHA-256 of a full account that is kept outside git."""
    node: str = ""
    """Where on a cluster it ran."""

    @property
    def own_output(self) -> str | None:
        """The digest of what it put out, unless that is only of its scores."""
        return None if self.output == scores_digest(self.scores) else self.output


def scores_digest(scores: Mapping[str, float]) -> str:
    return files.sha256(strict_json.line(dict(scores)))[:16]


def cases_digest(fingerprints: Iterable[str]) -> str:
    return files.sha256(" ".join(sorted(set(fingerprints))).encode())[:16]


def results(events: Sequence[Event]) -> list[TrialResult]:
    """The closed trials among these events, leaving out those opened by hand."""
    names = {entry.name for entry in fields(TrialResult)}
    closed = (e["data"] for e in events if e["type"] == "trial.done" and "purpose" in e["data"])
    return [TrialResult(**{key: data[key] for key in names if key in data}) for data in closed]


def exposed_tasks(events: Iterable[Event]) -> set[str]:
    """Those that an arm has met. A calibration uses no arm, so it exposes none."""
    launched = (event["data"] for event in events if event["type"] == "trial.launch")
    by_an_arm = (data for data in launched if data.get("purpose") != "calibration")
    return {str(data["task"]) for data in by_an_arm if "task" in data}


def settled(attempts: Sequence[TrialResult]) -> TrialResult | None:
    """Of the attempts at one arm of one unit, the one that counts. None if another is due."""
    counted = [attempt for attempt in attempts if not attempt.interrupted]
    for number, attempt in enumerate(counted):
        if attempt.status != "infra" or number == INFRA_RERUNS:
            return attempt
    return None

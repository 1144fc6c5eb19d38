"""The keys of PROTOCOL.md's frontmatter, and of the experiments in it and in a plan."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

CONTROL = "control"


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Budgets(Strict):
    """0 means that none is set."""

    max_wall_clock_per_trial: float = 0  # seconds; written as "10m" or "3h"
    max_wall_clock: float = 0  # seconds of sessions and trials, over the whole project
    total_gpu_hours: float = 0
    money_usd: float = 0
    money_usd_per_hour: float = 0
    money_usd_per_day: float = 0
    money_usd_per_week: float = 0
    tokens: int = 0


class Grants(Strict):
    """What trials may reach. By default, none of it."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    network: bool = False
    gpus: int = 0
    memory: int | None = None  # bytes; written as "8G"
    processes: int = 4096
    parallel: int = 1
    image: str | None = None


class Data(Strict):
    path: str
    target: str
    group: str | None = None
    order: str | None = None
    reserve: float = 0.4
    per_seal: float = 0.5


class Gate(Strict):
    direction: Literal[">=", "<="]
    value: float
    of: Literal["difference", "ratio"] = "difference"
    unit: str | None = None
    statement: str | None = None


class Guard(Strict):
    metric: str
    direction: Literal[">=", "<="]
    value: float
    of: Literal["difference", "ratio", "each"] = "difference"


class KillRule(Strict):
    """Ends a trial early. It has either a metric with its limit, a pattern, or a silence."""

    metric: str | None = None
    direction: Literal[">=", "<="] | None = None
    value: float | None = None
    pattern: str | None = None
    silent: float | None = None  # seconds; written as "10m"


class Experiment(Strict):
    """The keys that every type of experiment has. Each type's own spec extends it."""

    id: str
    hypothesis: str
    type: str = "compare"
    metric: str
    gate: Gate
    guards: tuple[Guard, ...] = ()
    arms: dict[str, str]
    scorer: str | None = None
    units: int | None = None
    expect: float | None = None
    worst: float | None = None
    range: tuple[float, float] | None = None
    scale: Literal["continuous", "binary"] = "continuous"
    test: Literal["interval", "point"] = "interval"
    looks: bool = True
    time_limit: float | None = None  # seconds; written as "10m"
    kill: tuple[KillRule, ...] = ()
    placebo: str | None = None  # the name of an arm that should not clear the gate
    control_floor: float | None = None  # the control's mean must be no worse than this
    bound: float | None = None  # a score better than this is too good to be true


class Frontmatter(Strict):
    id: str
    title: str
    kind: Literal["research", "artifact", "writing"]
    revision: int
    status: Literal["active", "concluded"]
    autonomy: Literal["gated", "auto"]
    budgets: Budgets
    created: str
    updated: str
    edit: tuple[str, ...] = ("code",)
    trial: Grants = Grants()
    data: Data | None = None
    accept: tuple[Literal["self-reported", "audited"], ...] = ()

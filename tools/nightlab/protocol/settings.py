"""The keys of PROTOCOL.md's frontmatter that hold for the whole project."""

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from nightlab.protocol.schema import Strict
from nightlab.protocol.spelling import folded
from nightlab.protocol.values import (
    Amount,
    AnyCase,
    EditPath,
    Line,
    Number,
    OneOrMore,
    ProjectId,
    Seconds,
    Size,
    Text,
    Variable,
    Whole,
)


class Budgets(Strict):
    """0 means that none is set."""

    max_wall_clock_per_trial: Seconds = Field(0, description="The longest that a trial may run.")
    max_wall_clock: Seconds = Field(0, description="Sessions and trials, over the whole project.")
    total_gpu_hours: Amount = Field(0, description="GPU hours, over the whole project.")
    money_usd: Amount = Field(0, description="Sessions and trials, over the whole project.")
    billed_usd: Amount = Field(0, description="The same, less what a subscription covers.")
    money_usd_per_hour: Amount = Field(0, description="Spending in any one hour.")
    money_usd_per_day: Amount = Field(0, description="Spending in any one day.")
    money_usd_per_week: Amount = Field(0, description="Spending in any one week.")
    tokens: Whole = Field(0, ge=0, description="Agents' tokens, over the whole project.")
    trials: Whole = Field(0, ge=0, description="Trials of every kind, over the whole project.")


class Grants(Strict):
    """What trials may reach. By default, none of it."""

    read: Annotated[tuple[Text, ...], OneOrMore] = Field((), description="Paths to read.")
    write: Annotated[tuple[Text, ...], OneOrMore] = Field((), description="Paths to write.")
    env: Annotated[tuple[Variable, ...], OneOrMore] = Field((), description="Variables to pass.")
    network: bool = Field(False, description="Whether a trial can reach the network.")
    cpus: Number = Field(1, gt=0, le=4096, description="CPUs that a cluster sets aside for one.")
    gpus: Whole = Field(0, ge=0, le=1024, description="GPUs for each trial.")
    memory: Size | None = Field(None, description="Bytes of memory for each trial.")
    processes: Whole = Field(4096, ge=1, le=2**22, description="Processes and threads in a trial.")
    parallel: Whole = Field(1, ge=1, le=1024, description="Trials that run at once.")
    image: Line | None = Field(None, description="The image, where the sandbox is Docker.")


class Data(Strict):
    """A table outside the project, part of which the lab keeps back for confirmation."""

    path: Text = Field(description="A CSV, TSV, JSON Lines, Parquet or .npz file.")
    target: Text = Field(description="The column that holds the answer.")
    group: Text | None = Field(None, description="Rows that share this column stay together.")
    order: Text | None = Field(None, description="A time column. The latest rows are reserved.")
    reserve: Number = Field(0.4, gt=0, lt=1, description="The share of rows kept back.")
    per_seal: Number = Field(0.5, gt=0, le=1, description="A seal's share of the unused reserve.")
    keep: Annotated[tuple[Text, ...], OneOrMore] = Field(
        (), description="Columns that look like row counters, and that trials need."
    )
    not_missing: Annotated[tuple[Text, ...], OneOrMore] = Field(
        (), description="Labels that are spelled like a missing value, such as NA or None."
    )

    def source_of(self, key: str) -> str:
        """Where the owner gave a key, for a message."""
        return f"data.{key}"

    @field_validator("group", "order")
    @classmethod
    def _not_the_target(cls, column: str, info: ValidationInfo) -> str:
        if folded(column) == folded(info.data.get("target", "")):
            raise ValueError("must be another column than the target.")
        return column


_Weakness = Annotated[Literal["self-reported", "audited"], AnyCase]


class Frontmatter(Strict):
    id: ProjectId
    simulated: bool = Field(False, description="Whether a stand-in plays the thing under test.")
    title: Line
    kind: Annotated[Literal["research", "artifact", "writing"], AnyCase]
    revision: Whole = Field(ge=1, le=999)
    status: Annotated[Literal["active", "concluded"], AnyCase]
    autonomy: Annotated[Literal["gated", "auto"], AnyCase]
    budgets: Budgets
    created: Line
    updated: Line
    edit: Annotated[tuple[EditPath, ...], OneOrMore] = Field(
        ("code",), description="What agents may change."
    )
    workdir: Line | None = Field(None, description="Another folder of yours, for trials to run in.")
    trial: Grants = Field(default_factory=Grants)
    data: Data | None = None
    accept: Annotated[tuple[_Weakness, ...], OneOrMore] = Field(
        (), description="Weaknesses that the owner waives."
    )

    @field_validator("title")
    @classmethod
    def _labelled(cls, title: str, info: ValidationInfo) -> str:
        return f"Simulated: {title}" if info.data.get("simulated") else title

"""The keys of a search. Together they are its goal, which is frozen when it starts."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from nightlab.contract.errors import suggest
from nightlab.experiments.compare.experiment import CommandSpec
from nightlab.protocol.schema import CONTROL, Strict
from nightlab.protocol.units import better_direction
from nightlab.protocol.values import (
    AnyCase,
    Direction,
    EditPath,
    Line,
    Metric,
    Number,
    OneOrMore,
    Text,
    Whole,
    Word,
)

WINNER = "winner"
PLACEHOLDER = re.compile(r"(?<!\$)\{([\w-]+)\}")

MOST_CANDIDATES = 1000
WITHOUT_A_BUDGET = {"candidates": 30, "patience": 15, "folds": 3}

Value = bool | int | float | str


class Parameter(Strict):
    type: Annotated[Literal["int", "float", "bool", "choice"], AnyCase]
    default: Value = Field(description="The control's value, from which the search starts.")
    low: Number | None = None
    high: Number | None = None
    log: bool = Field(False, description="Whether to search it on a logarithmic scale.")
    choices: tuple[Value, ...] = Field((), max_length=1000)
    aliases: Annotated[tuple[Word, ...], OneOrMore] = Field((), description="Its other names.")
    echoed: bool = Field(False, description="Whether trials print it back, to be checked.")
    halve_for: Annotated[tuple[Literal["timeout", "memory", "guard"], ...], OneOrMore] = Field(
        (), description="The failures that a smaller value may fix."
    )

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.type not in ("int", "float"):
            for key in ("low", "high", "log", "echoed", "halve_for"):
                if getattr(self, key) != Parameter.model_fields[key].default:
                    raise ValueError(f"is no number, so it takes no `{key}`.")
            if self.default not in self.options:
                raise ValueError("needs a `default` among its `choices`, or true or false.")
        elif self.low is None or self.high is None or self.choices:
            raise ValueError("is a number, so it needs `low` and `high`, and no `choices`.")
        elif isinstance(self.default, str | bool) or not self.low <= self.default <= self.high:
            raise ValueError("needs a `default` from `low` to `high`.")
        elif self.type == "int" and any(end % 1 for end in (self.low, self.high, self.default)):
            raise ValueError("is an int, so its `low`, `high` and `default` must be whole.")
        elif self.log and self.low <= 0:
            raise ValueError("is on a log scale, so `low` must be above 0.")
        elif self.halve_for and self.low < 0:
            raise ValueError("has `halve_for`, so `low` cannot be below 0.")
        return self

    @property
    def start(self) -> Value:
        """In one spelling, so that 1 and 1.0 are known for the same candidate."""
        if self.type in ("int", "float"):
            return int(self.default) if self.type == "int" else float(self.default)
        return self.options[self.options.index(self.default)]

    @property
    def options(self) -> tuple[Value, ...]:
        return (False, True) if self.type == "bool" else self.choices


class Axis(Strict):
    files: Annotated[tuple[EditPath, ...], OneOrMore] = Field(min_length=1)
    instructions: Text | None = Field(None, description="What to try there, and what to leave.")


class CurveKeys(Strict):
    metric: Metric = Field(description="A value that a trial prints again and again as it learns.")
    direction: Direction = Field(description="`<=` if lower is better.")
    by: Annotated[Literal["count", "seconds"], AnyCase] = Field(
        "count", description="Whether curves are compared at the same report, or the same time."
    )

    @property
    def sign(self) -> int:
        return 1 if self.direction == ">=" else -1


class SearchSpec(CommandSpec):
    protocols_keys = ("unit", "advice")

    parameters: dict[Word, Parameter] = Field({}, max_length=100)
    joint: bool = Field(False, description="Whether several axes may change together.")
    axes: dict[Word, Axis] = Field({}, max_length=20, description="Default: the `edit` paths.")
    proposer: Annotated[Literal["agent", "model", "builtin", "random"], AnyCase] = "agent"
    target: Number | None = Field(None, description="A score at which the search may stop.")
    candidates: Whole | None = Field(
        None, ge=2, le=MOST_CANDIDATES, description="To run at most, with the start."
    )
    recoveries: Whole = Field(6, ge=0, le=1000)
    patience: Whole | None = Field(
        None, ge=1, le=1000, description="Candidates in a row with no gain."
    )
    folds: Whole | None = Field(
        None, ge=1, le=100, description="Units on which a candidate is scored."
    )
    seed: Whole | None = Field(None, ge=0, description="Of its folds and draws; not of the seal.")
    recovery: Annotated[Literal["diagnose", "retry", "none"], AnyCase] = "diagnose"
    curve: CurveKeys | None = Field(None, description="A candidate far behind on it is stopped.")
    advice: Line | None = Field(None, description="A file of the owner's, for the proposer.")

    @field_validator("curve", mode="before")
    @classmethod
    def _which_way(cls, curve: object, info: ValidationInfo) -> object:
        """A name will do, where that tells the direction."""
        keys = {"metric": curve} if isinstance(curve, str) else curve
        if not isinstance(keys, dict) or "direction" in keys or "metric" not in keys:
            return keys
        if keys["metric"] == info.data.get("metric") and "gate" in info.data:
            return {**keys, "direction": info.data["gate"].direction}
        if direction := better_direction(str(keys["metric"])):
            return {**keys, "direction": direction}
        raise ValueError(
            f'must say which way is better, such as {{metric: {keys["metric"]}, direction: ">="}}.'
        )

    @field_validator("arms", mode="before")
    @classmethod
    def _one_command(cls, arms: object) -> object:
        """The winner runs the control's command, on its own files or values."""
        if not isinstance(arms, dict) or set(arms) == {WINNER}:
            return arms
        both = {WINNER: arms.get(CONTROL), **arms}
        if set(both) != {CONTROL, WINNER} or both[CONTROL] != both[WINNER]:
            raise ValueError(
                f"must hold one command: as `{CONTROL}` to certify a gain over it, "
                f"or as `{WINNER}` to certify the metric itself."
            )
        return {CONTROL: both[CONTROL], WINNER: both[WINNER]}

    @field_validator("parameters")
    @classmethod
    def _not_the_labs_own(cls, parameters: dict[str, Parameter]) -> dict[str, Parameter]:
        for name in ("seed", "out"):
            if name in parameters:
                raise ValueError(f"cannot hold `{name}`, which the lab sets. Choose another name.")
        return parameters

    @field_validator("axes")
    @classmethod
    def _one_at_a_time(cls, axes: dict[str, Axis], info: ValidationInfo) -> dict[str, Axis]:
        if axes and info.data.get("parameters"):
            raise ValueError("cannot go with `parameters`: a search is of code, or of values.")
        if len(axes) > 1 and not info.data.get("joint"):
            raise ValueError(
                "holds several axes. Give each an experiment of its own, or ask with `joint: true` "
                "for a search that cannot say which of them brought the gain."
            )
        return axes

    @model_validator(mode="after")
    def _code_needs_an_agent(self) -> Self:
        if self.proposer != "agent" and not self.parameters:
            raise ValueError(f"has `proposer: {self.proposer}`, which needs `parameters`.")
        return self

    @model_validator(mode="after")
    def _known_placeholders(self) -> Self:
        known = {*self.parameters, "seed", "out"}
        named = PLACEHOLDER.findall(self.arms[WINNER]) if self.parameters else []
        if unknown := [name for name in named if name not in known]:
            raise ValueError(
                f"has {{{unknown[0]}}} in its command, which is no parameter. "
                f"{suggest(unknown[0], known)} To mean the braces themselves, put a space inside."
            )
        return self

    @property
    def sign(self) -> int:
        return 1 if self.gate.direction == ">=" else -1

    @property
    def first_arm(self) -> str:
        """The one that runs the start. Until the search ends, the winner is that too."""
        return CONTROL if CONTROL in self.arms else WINNER

    @property
    def defaults(self) -> dict[str, Value]:
        return {name: each.start for name, each in self.parameters.items()}

"""The keys of a repair experiment."""

import os
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from nightlab.experiments.repair.screen import Screen
from nightlab.experiments.repair.subjects.base import SubjectSpec
from nightlab.protocol.schema import Experiment, Guard, Strict
from nightlab.protocol.values import Limit, Text, Whole

USAGE = ("turns", "tokens", "seconds")
"""What a guard may watch beside the rates, each as a task's mean over its reruns."""

_RATE = re.compile(r"pass[\^@]([1-9]\d?)")


def k_of(metric: str) -> int | None:
    """The k of `pass^k` or `pass@k`."""
    return int(match[1]) if (match := _RATE.fullmatch(metric)) else None


def pool_folder(written: str, root: Path) -> Path:
    return (root / os.path.expandvars(os.path.expanduser(written))).resolve()


class Caps(Strict):
    """The same for every arm. A trial that meets one is judged on what it has done by then."""

    turns: Whole = Field(3, ge=1, le=100)
    tokens: Whole = Field(16_000, ge=1, description="Sent and received, over all its calls.")
    seconds: Limit = Field(120, description="Of wall clock, the in-loop verifier's included.")


class RepairSpec(Experiment):
    pool: Text = Field(description="The folder that `lab tasks generate` filled.")
    subject: SubjectSpec
    caps: Caps = Field(default_factory=Caps)
    reruns: Whole | None = Field(None, le=1000, description="Of each arm on each task. Default 2k.")
    screen: Screen | Literal[False] = Field(default_factory=Screen)
    canary: bool = Field(True, description="Whether to watch for a change of the model.")

    @field_validator("metric")
    @classmethod
    def _a_rate(cls, metric: str) -> str:
        if k_of(metric) is None:
            raise ValueError("must be pass^k or pass@k with a number for k, such as pass^3.")
        return metric

    @field_validator("guards")
    @classmethod
    def _measured(cls, guards: tuple[Guard, ...], info: ValidationInfo) -> tuple[Guard, ...]:
        most = k_of(info.data.get("metric", "")) or 99
        for guard in guards:
            if guard.metric not in USAGE and (k_of(guard.metric) or most + 1) > most:
                raise ValueError(
                    f"can watch {', '.join(USAGE)}, or pass^k or pass@k up to the metric's own k, "
                    f"but not `{guard.metric}`."
                )
        return guards

    @field_validator("reruns")
    @classmethod
    def _twice_k(cls, reruns: int, info: ValidationInfo) -> int:
        if reruns < (fewest := 2 * (k_of(info.data.get("metric", "")) or 1)):
            raise ValueError(f"must be at least twice the metric's k, which is {fewest}.")
        return reruns

    @field_validator("screen", mode="before")
    @classmethod
    def _on_or_off(cls, screen: object) -> object:
        """Checked here, so that a mistake is told once and not for each half of the union."""
        return screen is not False and Screen.model_validate({} if screen is True else screen)

    @model_validator(mode="after")
    def _nothing_for_commands(self) -> Self:
        if (
            self.scorer
            or self.pattern
            or self.kill
            or self.time_limit
            or self.scale != "continuous"
        ):
            raise ValueError(
                "takes no `scorer`, `pattern`, `kill`, `time_limit` or `scale`: "
                "the tests judge a repair, and "
                "`caps` ends it."
            )
        return self

    @model_validator(mode="after")
    def _failures_do_not_help(self) -> Self:
        if self.worst not in (None, lowest := int(self.gate.direction == "<=")):
            raise ValueError(f"needs `worst: {lowest}`, or a failure could help the claim.")
        return self

    @property
    def k(self) -> int:
        return k_of(self.metric) or 1

"""From observations to the numbers that a condition is judged on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from nightlab.judge.types import Claim, Condition, Observation

_ROUNDING = 1e-13


class Unjudgeable(Exception):
    """The scores allow no estimate. The message is the reason, for a report."""


@dataclass(frozen=True)
class Sample:
    """One metric's scores, unit by unit."""

    arm: Sequence[float]
    control: Sequence[float] | None
    logarithmic: bool

    @property
    def scores(self) -> list[float]:
        return [*self.arm, *(self.control or ())]

    def values(self) -> list[float]:
        """One number a unit: a score, a difference, or the logarithm of a ratio."""
        if self.control is None:
            return list(self.arm)
        pairs = zip(self.arm, self.control, strict=True)
        if not self.logarithmic:
            return [arm - control for arm, control in pairs]
        return [math.log(arm) - math.log(control) for arm, control in pairs]

    def has_spread(self) -> bool:
        """Rounding is no spread: 0.3 - 0.2 and 0.8 - 0.7 are the same difference."""
        values = self.values()
        magnitude = 1.0 if self.logarithmic else max(map(abs, self.scores))
        return max(values) - min(values) > _ROUNDING * magnitude


def is_paired(claim: Claim, condition: Condition) -> bool:
    return claim.control is not None and condition.of != "each"


def is_ratio(claim: Claim, condition: Condition) -> bool:
    return claim.control is not None and condition.of == "ratio"


def has_run(claim: Claim, unit: Observation) -> bool:
    return claim.arm in unit and (claim.control is None or claim.control in unit)


def leading_units(claim: Claim, observations: Sequence[Observation]) -> list[Observation]:
    """The units before the first gap. Later ones wait, or quick trials would be favoured."""
    return list(takewhile(lambda unit: has_run(claim, unit), observations))


def has_failed(claim: Claim, unit: Observation) -> bool:
    """Whether either arm lacks a finite score that the gate or a guard needs."""
    return any(
        score(unit, claim.arm, condition) is None
        or (is_paired(claim, condition) and score(unit, claim.control, condition) is None)
        for condition in (claim.gate, *claim.guards)
    )


def score(unit: Observation, arm: str | None, condition: Condition) -> float | None:
    scores = None if arm is None else unit.get(arm)
    value = None if scores is None else scores.get(condition.metric)
    if value is None or not math.isfinite(value):
        return None
    return value if isinstance(value, float) else float(value)


def scores_of(units: Sequence[Observation], arm: str | None, condition: Condition) -> list[float]:
    return [value for unit in units if (value := score(unit, arm, condition)) is not None]


def sample_of(claim: Claim, condition: Condition, units: Sequence[Observation]) -> Sample:
    """For units in which no arm failed."""
    control = scores_of(units, claim.control, condition) if is_paired(claim, condition) else None
    return Sample(scores_of(units, claim.arm, condition), control, is_ratio(claim, condition))

"""The effects of a 2 x 2. Each compares two made-up arms, and each of those mixes two real ones."""

from collections.abc import Sequence
from dataclasses import replace

from nightlab.judge.deviations import RowScore
from nightlab.judge.samples import is_ratio, score
from nightlab.judge.types import Claim, Condition, Mix, Observation, Scores

_WEIGHTS = {"mean": (0.5, 0.5), "change": (1.0, -1.0)}


def main_effect(claim: Claim, factor: str, on: tuple[str, str], off: tuple[str, str]) -> Claim:
    arm, control = Mix(f"with {factor}", on, "mean"), Mix(f"without {factor}", off, "mean")
    return _between(replace(claim, title=f"the main effect of {factor}"), arm, control)


def interaction(
    claim: Claim, factors: tuple[str, str], beside: tuple[str, str], alone: tuple[str, str]
) -> Claim:
    """The first factor's effect beside the second, against its effect alone: each as (on, off).

    `worst` and averaged guards are on a score's scale, which an effect is not.
    """
    one, other = factors
    arm = Mix(f"{one}'s effect with {other}", beside, "change")
    control = Mix(f"{one}'s effect without {other}", alone, "change")
    known = (0.0, 1.0) if claim.scale != "continuous" and not claim.range else claim.range
    width = known[1] - known[0] if known and claim.gate.of == "difference" else None
    bounds = (-width, width) if width else None
    guards = tuple(guard for guard in claim.guards if guard.of == "each")
    title = f"the interaction of {one} and {other}"
    return _between(
        replace(claim, title=title, guards=guards, worst=None, range=bounds), arm, control
    )


def _between(claim: Claim, arm: Mix, control: Mix) -> Claim:
    scale = claim.scale if claim.scale == "continuous" else "rate"
    return replace(claim, arm=arm.name, control=control.name, mixes=(arm, control), scale=scale)


def pairs(claim: Claim) -> list[Claim]:
    """The comparisons of real arms that a claim is made of, for checks on their trials."""
    if not claim.mixes:
        return [claim]
    arms = zip(*(mix.arms for mix in claim.mixes), strict=True)
    return [replace(claim, arm=arm, control=control, mixes=()) for arm, control in arms]


def with_mixes(claim: Claim, units: Sequence[Observation]) -> Sequence[Observation]:
    """A made-up arm has run once both of its parts have, and has failed if either did."""
    if not claim.mixes:
        return units
    return [
        {
            **unit,
            **{m.name: _mixed(claim, m, unit) for m in claim.mixes if unit.keys() >= {*m.arms}},
        }
        for unit in units
    ]


def _mixed(claim: Claim, mix: Mix, unit: Observation) -> Scores | None:
    mixed = {}
    for condition in (claim.gate, *claim.guards):
        one, other = (score(unit, arm, condition) for arm in mix.arms)
        if one is None or other is None:
            return None
        mixed[condition.metric] = _score(claim, condition, mix, one, other)
    return mixed


def _score(claim: Claim, condition: Condition, mix: Mix, one: float, other: float) -> float:
    if condition.of == "each":
        return min(one, other, key=lambda value: condition.sign * value)
    first, second = _WEIGHTS[mix.how]
    value = first * one + second * other
    if mix.how == "change" and is_ratio(claim, condition):
        if min(one, other) <= 0:
            return 0.0  # no ratio can be taken of that, and the ruling says so
        value, first, second = one / other, 1 / other, -one / other**2
    if isinstance(one, RowScore) and isinstance(other, RowScore):
        return RowScore.of(value, one.deviations * first + other.deviations * second)
    return value

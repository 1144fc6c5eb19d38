"""Which arms a `compare` sets against which: any two, or the effects of a 2 x 2."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from nightlab.contract.errors import suggest
from nightlab.judge import contrasts
from nightlab.judge.types import Claim
from nightlab.protocol.schema import CONTROL, Strict, Threshold
from nightlab.protocol.values import Word

INTERACTION = "interaction"

Factors = Mapping[str, tuple[str, str]]
"""The two arms in which each is on."""


class Comparison(Strict):
    arm: Word | None = None
    against: Word | None = Field(None, description="Another arm. Left out, the control.")
    effect: Word | None = Field(None, description="A factor's name, or `interaction`.")
    hypothesis: Word | None = Field(None, description="Left out, the experiment's.")
    gate: Threshold | None = Field(None, description="Left out, the experiment's.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.arm) == bool(self.effect) or (self.effect and self.against):
            raise ValueError("must have either `arm` and `against`, or `effect`.")
        return self

    @property
    def name(self) -> str:
        return self.effect or f"{self.arm} against {self.against or CONTROL}"

    def check(self, arms: list[str], factors: Factors) -> None:
        effects = [*factors, INTERACTION]
        if self.effect and not factors:
            raise ValueError("has an `effect`, which needs `factors`.")
        if self.effect and self.effect not in effects:
            raise ValueError(
                f"names `{self.effect}`, which is no factor. {suggest(self.effect, effects)}"
            )
        pair = (self.arm, self.against or CONTROL) if self.arm else ()
        if unknown := [name for name in pair if name not in arms]:
            raise ValueError(f"names `{unknown[0]}`, which is no arm. {suggest(unknown[0], arms)}")
        if len(set(pair)) == 1:
            raise ValueError(f"sets `{self.arm}` against itself.")

    def claim(self, blank: Claim, factors: Factors) -> Claim:
        if self.arm:
            return replace(blank, arm=self.arm, control=self.against or CONTROL)
        one, other = sorted(factors, key=lambda name: name != self.effect)
        (both,) = set(factors[one]) & set(factors[other])
        (only_one,), (only_other,) = (set(factors[name]) - {both} for name in (one, other))
        if self.effect == INTERACTION:
            return contrasts.interaction(
                blank, (one, other), (both, only_other), (only_one, CONTROL)
            )
        return contrasts.main_effect(blank, one, (only_one, both), (CONTROL, only_other))


def check_factors(factors: Factors, arms: list[str] | None) -> None:
    named = [arm for pair in factors.values() for arm in set(pair)]
    if len(factors) != 2 or len(named) != 4 or len(set(named) - {CONTROL}) != 3:
        raise ValueError(
            "must give two factors, each with the two arms in which it is on, as in "
            f"{{a: [a, both], b: [b, both]}}. In `{CONTROL}` both are off."
        )
    if INTERACTION in factors:
        raise ValueError(f"cannot name a factor `{INTERACTION}`.")
    if arms and (unknown := [name for name in named if name not in arms]):
        raise ValueError(f"names `{unknown[0]}`, which is no arm. {suggest(unknown[0], arms)}")

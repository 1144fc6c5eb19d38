"""A confirmation from its sizing to its verdict. The lab and its benchmark both run on this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nightlab.contract.phases import Stage
from nightlab.judge import design, lean, verdicts
from nightlab.judge.budget import slot_level
from nightlab.judge.looks import schedule
from nightlab.judge.results import ClaimResult
from nightlab.judge.stage import assess
from nightlab.judge.types import Claim, Design, Observation, Sizing


@dataclass(frozen=True)
class SealedClaim:
    claim: Claim
    sizing: Sizing
    designs: dict[Stage, Design]


def seal(
    arms: Sequence[Claim],
    pilot: Sequence[Observation],
    *,
    slot: int,
    claims: int,
    expect: float | None,
    units: int | None = None,
    sd: float | None = None,
    most: int = 100,
    looks: bool = True,
    noise_factor: Callable[[int], float] = lambda n: 1.0,
) -> list[SealedClaim]:
    """One experiment's arms share their units, so each gets as many as the neediest."""
    size = partial(
        design.size, pilot=pilot, slot=slot, claims=claims, expect=expect, sd=sd, most=most,
        looks=looks, noise_factor=noise_factor,
    )  # fmt: skip
    count = units or max(size(claim, units=None).units for claim in arms)

    def sealed(claim: Claim) -> SealedClaim:
        first, again = design.designs(claim, count, slot, claims, looks)
        return SealedClaim(claim, size(claim, units=count), {"first": first, "replication": again})

    return [sealed(claim) for claim in arms]


def seal_lean(
    arms: Sequence[Claim], *, slot: int, claims: int, expect: float | None, at_hand: int,
    sd: float | None = None,
) -> list[SealedClaim]:  # fmt: skip
    """`at_hand` is how many units both stages may use. `sd`, if known, only gives the power."""

    def sealed(claim: Claim) -> SealedClaim:
        first, again = lean.designs(claim, slot_level(slot) / claims, at_hand)
        sizing = design.sizing_of(claim, (first, again), expect, sd)
        return SealedClaim(claim, sizing, {"first": first, "replication": again})

    return [sealed(replace(claim, design="lean")) for claim in arms]


def judge(sealed: SealedClaim, observe: Callable[[Stage], Sequence[Observation]]) -> ClaimResult:
    """The replication is looked at only after a GO."""
    claim, designs = sealed.claim, sealed.designs
    first, again = assess(claim, designs["first"], observe("first")), None
    if first.verdict == "GO":
        again = assess(claim, designs["replication"], observe("replication"))
    return ClaimResult(claim, sealed.sizing, first, again, *verdicts.published(first, again))


def next_look(sealed: SealedClaim, so_far: ClaimResult) -> tuple[Stage, int] | None:
    """The stage that is under way, and the units that it needs in all before it is judged again."""
    stage: Stage = "replication" if so_far.replication else "first"
    seen, planned = so_far.replication or so_far.first, sealed.designs[stage]
    if seen.final:
        return None
    return stage, next(look.units for look in schedule(planned) if look.units > seen.units)

"""A confirmation from its sizing to its verdict. The lab and its benchmark both run on this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from nightlab.contract.phases import Stage
from nightlab.judge import design, verdicts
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
    return stage, next(count for count in (*planned.looks, planned.units) if count > seen.units)

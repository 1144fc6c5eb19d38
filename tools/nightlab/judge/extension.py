"""Letting an undecided test go on, and how many more units that would probably take."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nightlab.contract.phases import Stage
from nightlab.judge import design, lean, sealing
from nightlab.judge.methods import method_for
from nightlab.judge.results import Outlook
from nightlab.judge.sealing import SealedClaim
from nightlab.judge.types import Claim, Design, Observation

Observe = Callable[[Stage], Sequence[Observation]]

_PROBABLY = 0.7


def extended(sealed: SealedClaim, observe: Observe) -> SealedClaim:
    """What has been decided stays as it is. Only a lean stage has any level held back."""
    so_far = sealing.judge(sealed, observe)
    if so_far.verdict != "INCONCLUSIVE":
        return sealed
    undecided: list[Stage] = ["replication"] if so_far.replication else ["first", "replication"]
    longer = {stage: lean.extended(sealed.designs[stage]) for stage in undecided}
    return replace(sealed, designs=sealed.designs | longer)


def outlook(sealed: SealedClaim, observe: Observe, trials_per_unit: int) -> Outlook | None:
    """None if it cannot go on. It takes the estimate so far for the truth."""
    longer = extended(sealed, observe)
    claim, now = sealed.claim, sealing.judge(longer, observe)
    if (look := sealing.next_look(longer, now)) is None:
        return None
    stage, used = look[0], (now.replication or now.first).units
    again = longer.designs["replication"] if stage == "first" else None
    most = longer.designs[stage].units - used + (again.units if again else 0)
    estimate, seen = now.first.gate.estimate, observe("first")[: now.first.units]
    if estimate is None:
        return Outlook(trials_per_unit * most, None)
    side = 1 if estimate.value >= claim.gate.value else -1
    units = _enough(claim, longer.designs[stage], seen, estimate.value, side, look[1])
    if units and again and side == claim.gate.sign:
        units += _enough(claim, again, seen, estimate.value, side, 0) or again.units
    return Outlook(trials_per_unit * most, units and trials_per_unit * (units - used))


def _enough(
    claim: Claim, stage: Design, seen: Sequence[Observation], effect: float, side: int, fewest: int
) -> int | None:
    """A stage that is not lean has one size, which it must reach."""
    if not stage.lean:
        return stage.units
    sd = design.noise(claim, seen)
    if stage.rows and (noise := design.row_noise(claim, seen)):
        stage, sd = replace(stage, rows=noise.on(stage.rows)), noise.seeds**0.5
    if sd is None:
        return None
    counts = range(max(fewest, stage.lean.earliest if stage.lean else 0), stage.units + 1)
    power = method_for(claim).power
    likely = (
        n for n in counts if power(replace(stage, units=n), effect, sd, side=side) >= _PROBABLY
    )
    return next(likely, None)

"""Letting an undecided test go on, and how many more units that would probably take."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from nightlab.contract.phases import Stage
from nightlab.judge import design, lean, sealing
from nightlab.judge.methods import method_for
from nightlab.judge.results import Outlook
from nightlab.judge.sealing import SealedClaim
from nightlab.judge.types import Claim, Design, Observation

Observe = Callable[[Stage], Sequence[Observation]]

_PROBABLY = 0.9
"""The power to aim for. It is high since an undecided test often overstates its estimate."""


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
    if estimate is None or estimate.low is None:
        planned = sum(sealed.designs[each].units for each in {stage, "replication"}) - used
        return Outlook(trials_per_unit * most, trials_per_unit * max(planned, 1), is_guess=True)
    side = 1 if estimate.value >= claim.gate.value else -1
    units = _enough(claim, longer.designs[stage], seen, estimate.value, side, look[1])
    if units and again and side == claim.gate.sign:
        units += _enough(claim, again, seen, estimate.value, side, 0) or again.units
    return Outlook(trials_per_unit * most, units and trials_per_unit * (units - used))


def _enough(
    claim: Claim, stage: Design, seen: Sequence[Observation], effect: float, side: int, fewest: int
) -> int | None:
    """A stage that is not lean has only one size."""
    sd = design.noise(claim, seen) or 0
    if claim.unit != "seed" and stage.rows and (noise := design.row_noise(claim, seen)):
        stage, sd = replace(stage, rows=noise.on(stage.rows)), math.sqrt(noise.seeds)
    least = max(fewest, stage.lean.earliest) if stage.lean else stage.units
    stages = (replace(stage, units=count) for count in range(least, stage.units + 1))
    power = method_for(claim).power
    return next((s.units for s in stages if power(s, effect, sd, side=side) >= _PROBABLY), None)

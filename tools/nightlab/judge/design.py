"""How many units a confirmation needs, and how its two stages are laid out.

An effect is in the gate's terms. An SD is that of one unit's score, difference or log ratio.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev

from nightlab.contract.errors import LabError
from nightlab.judge import scales
from nightlab.judge.budget import REPLICATION_LEVEL, slot_level
from nightlab.judge.methods import method_for
from nightlab.judge.samples import Sample, Unjudgeable, has_failed, sample_of
from nightlab.judge.types import Claim, Design, Observation, Sizing

TARGET_POWER = 0.8
FEWEST_SIZED = 12
HOPELESS_POWER = 0.2
_PLAIN_SIZE = 20
"""Where power is unknown or hopeless: enough to measure the effect and size a better run."""


def fewest_units(claim: Claim, level: float) -> int:
    """Below this many units, a stage at `level` can only be INCONCLUSIVE."""
    return method_for(claim).floor(level)


def designs(
    claim: Claim, units: int, slot: int, claims: int, looks: bool = True
) -> tuple[Design, Design]:
    """The first stage, whose level the seal's `claims` share, and its replication."""
    first, replication = (
        Design(units, level, method_for(claim).looks(units, level) if looks else ())
        for level in (slot_level(slot) / claims, REPLICATION_LEVEL)
    )
    return first, replication


def noise(claim: Claim, observations: Sequence[Observation]) -> float | None:
    """The SD over the units in which no arm failed. None if they are fewer than two."""
    sample = _usable_sample(claim, observations)
    if sample is None or len(sample.arm) < 2:
        return None
    return stdev(sample.values()) if sample.has_spread() else 0.0


def power(
    claim: Claim,
    *,
    units: int,
    effect: float,
    sd: float,
    slot: int,
    claims: int,
    looks: bool = True,
) -> float:
    """The chance that the gate gives GO in both stages. Guards are taken to hold."""
    return _go_in_both(claim, designs(claim, units, slot, claims, looks), effect, sd)


def detectable(
    claim: Claim, *, units: int, sd: float, slot: int, claims: int, looks: bool = True
) -> float:
    """The effect nearest to the gate that has 80% power. Refused if no effect has."""
    return detectable_by(claim, designs(claim, units, slot, claims, looks), sd)


def detectable_by(claim: Claim, stages: Sequence[Design], sd: float) -> float:
    units = stages[0].units
    gate = scales.to_working_scale(claim, claim.gate.value) or 0.0

    def effect_at(gap: float) -> float:
        return scales.to_gate_terms(claim, gate + claim.gate.sign * gap)

    def is_enough(gap: float) -> bool:
        return _go_in_both(claim, stages, effect_at(gap), sd) >= TARGET_POWER

    lowest, highest = scales.value_range(claim, claim.gate) or (0.0, 0.0)
    short, enough = 0.0, 100 * sd + highest - lowest
    if not is_enough(enough):
        advice = "Use more units, or declare a `range` if the metric has no spread."
        raise LabError(f"No effect has {TARGET_POWER:.0%} power at {units} units. {advice}")
    for _ in range(40):
        middle = (short + enough) / 2
        short, enough = (short, middle) if is_enough(middle) else (middle, enough)
    return effect_at(enough)


def size(
    claim: Claim,
    pilot: Sequence[Observation],
    *,
    slot: int,
    claims: int,
    expect: float | None,
    units: int | None,
    sd: float | None = None,
    most: int = 100,
    looks: bool = True,
    noise_factor: Callable[[int], float] = lambda n: 1.0,
) -> Sizing:
    """The fewest units with 80% power, else those with the best; or the power of `units`.

    It never picks more than `most`, so the caller must hold the answer against `fewest_units`.
    `sd`, where the noise is known, stands in for the pilot's.
    """
    effect = _pilot_effect(claim, pilot) if expect is None else expect
    pilot_sd = noise(claim, pilot)

    def sizing_at(count: int) -> Sizing:
        spread = sd if sd is not None or pilot_sd is None else pilot_sd * noise_factor(count)
        return sizing_of(claim, designs(claim, count, slot, claims, looks), effect, spread)

    if units is not None:
        return sizing_at(units)
    fewest = max(FEWEST_SIZED, fewest_units(claim, slot_level(slot) / claims))
    return _choose(sizing_at, min(fewest, most), most)


def sizing_of(
    claim: Claim, stages: Sequence[Design], effect: float | None, sd: float | None
) -> Sizing:
    units = stages[0].units
    if effect is None or sd is None:
        return Sizing(units, None, effect, sd)
    if claim.gate.sign * (effect - claim.gate.value) >= 0:
        return Sizing(units, _go_in_both(claim, stages, effect, sd), effect, sd)
    no_go = method_for(claim).power(stages[0], effect, sd, side=-claim.gate.sign)
    return Sizing(units, no_go, effect, sd, aim="NO-GO")


def _go_in_both(claim: Claim, stages: Sequence[Design], effect: float, sd: float) -> float:
    method = method_for(claim)
    return math.prod(method.power(stage, effect, sd, side=claim.gate.sign) for stage in stages)


def _choose(sizing_at: Callable[[int], Sizing], fewest: int, most: int) -> Sizing:
    tried = []
    for count in range(fewest, most + 1):
        tried.append(sizing_at(count))
        if (tried[-1].power or 0) >= TARGET_POWER:
            return tried[-1]
    best = max(tried, key=lambda sizing: sizing.power or 0)
    if (best.power or 0) >= HOPELESS_POWER:
        return best
    return sizing_at(min(max(fewest, _PLAIN_SIZE), most))


def _pilot_effect(claim: Claim, pilot: Sequence[Observation]) -> float | None:
    sample = _usable_sample(claim, pilot)
    return None if sample is None else scales.to_gate_terms(claim, fmean(sample.values()))


def _usable_sample(claim: Claim, observations: Sequence[Observation]) -> Sample | None:
    sample = sample_of(claim, claim.gate, [u for u in observations if not has_failed(claim, u)])
    try:
        scales.require_usable(claim, claim.gate, sample)
    except Unjudgeable:
        return None
    return sample

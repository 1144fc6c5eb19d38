"""How many units a confirmation needs, and how its two stages are laid out.

An effect is in the gate's terms. An SD is that of one unit's score, difference or log ratio.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev

from nightlab.contract.errors import LabError
from nightlab.judge import scales
from nightlab.judge.budget import REPLICATION_LEVEL, slot_level
from nightlab.judge.contrasts import with_mixes
from nightlab.judge.methods import method_for, spread
from nightlab.judge.samples import Sample, Unjudgeable, has_failed, sample_of
from nightlab.judge.types import Claim, Design, Observation, Sizing, StageRows

RowsByStage = tuple[StageRows | None, StageRows | None]

NO_ROWS: RowsByStage = (None, None)
TARGET_POWER = 0.8
FEWEST_SIZED = 12
HOPELESS_POWER = 0.2
_WORTH_MORE_SEEDS = 0.02
_PLAIN_SIZE = 20
"""Where power is unknown or hopeless: enough to measure the effect and size a better run."""


def fewest_units(claim: Claim, level: float) -> int:
    """Below this many units, a stage at `level` can only be INCONCLUSIVE."""
    return method_for(claim).floor(level)


def designs(
    claim: Claim, units: int, slot: int, claims: int, looks: bool = True,
    reserved: RowsByStage = NO_ROWS,
) -> tuple[Design, Design]:  # fmt: skip
    """The first stage, whose level the seal's `claims` share, and its replication."""
    first, replication = (
        stage(claim, units, level, own, looks=looks)
        for level, own in zip((slot_level(slot) / claims, REPLICATION_LEVEL), reserved, strict=True)
    )
    return first, replication


def stage(claim: Claim, units: int, level: float, own: StageRows | None, *, looks: bool) -> Design:
    early = method_for(claim).looks(units, level, own) if looks else ()
    return Design(units, level, early, rows=own)


def row_noise(claim: Claim, observations: Sequence[Observation]) -> spread.RowNoise | None:
    """None if the trials kept no sums over their rows."""
    sample = _usable_sample(claim, observations)
    return spread.noise(sample) if sample else None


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
    by_rows = max((s.rows.error + s.rows.residual for s in stages if s.rows), default=0)
    short, enough = 0.0, 100 * (sd + by_rows) + highest - lowest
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
    noise_at: Callable[[int], float | None] | None = None,
    reserved: RowsByStage = NO_ROWS,
) -> Sizing:
    """The fewest units with 80% power, else those with the best; or the power of `units`.

    It never picks more than `most`, so the caller must hold the answer against `fewest_units`.
    `sd`, where the noise is known, stands in for the pilot's. So does `noise_at`, by the units.
    """
    effect = _pilot_effect(claim, pilot) if expect is None else expect
    pilot_sd = noise(claim, pilot)

    def sizing_at(count: int) -> Sizing:
        known = sd if sd is not None else noise_at(count) if noise_at else pilot_sd
        return sizing_of(claim, designs(claim, count, slot, claims, looks, reserved), effect, known)

    if units is not None:
        return sizing_at(units)
    fewest = fewest_units(claim, slot_level(slot) / claims)
    if claim.unit != "seed":
        return _choose_seeds(sizing_at, min(fewest, most), most)
    return _choose(sizing_at, min(max(FEWEST_SIZED, fewest), most), most)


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


def _choose_seeds(sizing_at: Callable[[int], Sizing], fewest: int, most: int) -> Sizing:
    """The rows put a ceiling on the power, and seeds that barely near it are not worth paying."""
    if (ceiling := sizing_at(most).power) is None:
        return sizing_at(min(max(fewest, FEWEST_SIZED), most))
    enough = min(TARGET_POWER, ceiling - _WORTH_MORE_SEEDS) if ceiling >= HOPELESS_POWER else 0
    tried = map(sizing_at, range(fewest, most + 1))
    return next(sizing for sizing in tried if (sizing.power or 0) >= enough)


def _pilot_effect(claim: Claim, pilot: Sequence[Observation]) -> float | None:
    sample = _usable_sample(claim, pilot)
    return None if sample is None else scales.to_gate_terms(claim, fmean(sample.values()))


def _usable_sample(claim: Claim, observations: Sequence[Observation]) -> Sample | None:
    intact = [unit for unit in with_mixes(claim, observations) if not has_failed(claim, unit)]
    sample = sample_of(claim, claim.gate, intact)
    try:
        scales.require_usable(claim, claim.gate, sample)
    except Unjudgeable:
        return None
    return sample

"""The tests on reserved rows: their error rates, and how true their stated power is.

bench_error_rates.py runs it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from classifiers import FIXED, WORLDS, Classifiers
from lean_rates import slack
from numpy.random import Generator

from nightlab.judge import design, sealing
from nightlab.judge.methods.spread import RowNoise
from nightlab.judge.sealing import Noise, SealedClaim
from nightlab.judge.stage import assess
from nightlab.judge.types import Assessment, Claim, Condition, Design, Observation, StageRows

CLAIM = Claim("H", "e", "new", "old", Condition("accuracy", ">=", 0.0), range=(0, 1))
CROSSED, BY_ROW = replace(CLAIM, unit="seed on all rows"), replace(CLAIM, unit="row", design="lean")
PILOT_FOLDS = 5


class Outcome(NamedTuple):
    go: float
    covered: float
    units: float
    supported: float | None = None
    stated: float | None = None


@dataclass(frozen=True)
class Setting:
    world: Classifiers
    gain: float = 0
    rows: int = 600
    """In the first stage. An exploratory fold has as many as half of that."""

    def on_all_rows(self, random: Generator, stage: Design) -> list[Observation]:
        return self.world.units(random, stage.rows.rows, stage.units, self.gain)

    def in_blocks(self, random: Generator, rows: int, blocks: int) -> list[Observation]:
        sizes = map(len, np.array_split(range(rows), blocks))
        return [self.world.units(random, size, 1, self.gain)[0] for size in sizes]

    def noise(self, claim: Claim, pilot: Sequence[Observation]) -> RowNoise:
        return design.row_noise(claim, pilot).for_a_share(self.gain)

    def pilot(self, random: Generator) -> list[Observation]:
        folds = (self.world.units(random, self.rows // 2, 2, self.gain) for _ in range(PILOT_FOLDS))
        return [unit for fold in folds for unit in fold]

    def outcome(self, sealed: SealedClaim, observe: Callable[[Design], list]) -> Outcome:
        result = sealing.judge(sealed, lambda stage: observe(sealed.designs[stage]))
        first, power = result.first, sealed.sizing.power
        return self.of_stage(first)._replace(supported=result.verdict == "GO", stated=power)

    def of_stage(self, stage: Assessment) -> Outcome:
        seen = stage.gate.estimate
        covered = seen.low is None or seen.low <= self.gain <= seen.high
        return Outcome(stage.verdict == "GO", covered, stage.units)


def six_seeds(setting: Setting, random: Generator) -> Outcome:
    stage = Design(6, 0.025, rows=StageRows(setting.rows, setting.rows))
    return setting.of_stage(assess(CROSSED, stage, setting.on_all_rows(random, stage)))


def six_blocks(setting: Setting, random: Generator) -> Outcome:
    units = setting.in_blocks(random, setting.rows, 6)
    return setting.of_stage(assess(CLAIM, Design(6, 0.025), units))


def lean(setting: Setting, random: Generator) -> Outcome:
    stages = (StageRows(rows, rows) for rows in (setting.rows, setting.rows // 2))
    noise = Noise.on_rows(None, *stages)
    (sealed,) = sealing.seal_lean(
        [CROSSED], slot=1, claims=1, expect=None, at_hand=100, noise_of=lambda _: noise
    )
    return setting.outcome(sealed, partial(setting.on_all_rows, random))


def careful(setting: Setting, random: Generator) -> Outcome:
    pilot, stage = setting.pilot(random), StageRows(setting.rows, setting.rows)
    noise = Noise.on_rows(setting.noise(CROSSED, pilot), stage, stage)
    (sealed,) = sealing.seal(
        [CROSSED], pilot, slot=1, claims=1, expect=setting.gain, most=20, noise_of=lambda _: noise
    )
    return setting.outcome(sealed, partial(setting.on_all_rows, random))


def stated_units(setting: Setting, random: Generator, units: int = 12) -> Outcome:
    pilot = setting.pilot(random)
    noise = Noise.in_blocks(setting.noise(CLAIM, pilot), setting.rows)
    claim = replace(CLAIM, range=None)
    (sealed,) = sealing.seal(
        [claim], pilot, slot=1, claims=1, expect=setting.gain, units=units, noise_of=lambda _: noise
    )
    return setting.outcome(sealed, lambda _: setting.in_blocks(random, setting.rows, units))


def row_by_row(setting: Setting, random: Generator) -> Outcome:
    smoke = setting.in_blocks(random, setting.rows // 2, 1)
    stages = (StageRows(rows, rows) for rows in (setting.rows, setting.rows // 2))
    noise = Noise.on_rows(setting.noise(BY_ROW, smoke), *stages)
    (sealed,) = sealing.seal_rows(
        [BY_ROW], slot=1, claims=1, expect=setting.gain or None, blocks=(4, 2), looks=True,
        noise_of=lambda _: noise,
    )  # fmt: skip
    return setting.outcome(sealed, lambda s: setting.in_blocks(random, s.rows.rows, s.units))


class Row(NamedTuple):
    test: Callable[[Setting, Generator], Outcome]
    setting: Setting
    least_go: float = 0

    def is_met(self, seen: Outcome, projects: int) -> bool:
        honest = seen.stated is None or abs(seen.stated - seen.supported) <= 0.1
        valid = self.setting.gain or seen.go <= 0.035 + slack(0.035, projects)
        return bool(honest and valid and seen.go >= self.least_go - slack(self.least_go, projects))


_OWN, _LUCK, _LIKING = WORLDS.values()
_WEAK = replace(_LIKING, accuracy=0.6)
ROWS = {
    "6 seeds, a block each: 2 points, each seed's own noise": Row(six_blocks, Setting(_OWN, 0.02)),
    **{
        f"{label}: {'2 points' if gain else 'no gain'}, {name}": Row(
            test, Setting(world, gain), 0.85 * (bool(gain) and test is six_seeds and world is _OWN)
        )
        for label, test in (("6 seeds", six_seeds), ("Lean", lean))
        for gain in (0.02, 0)
        for name, world in WORLDS.items()
    },
    "Careful: 2 points, each seed's own noise": Row(careful, Setting(_OWN, 0.02)),
    "Careful: 2 points, lucky seeds": Row(careful, Setting(_LUCK, 0.02)),
    "Careful: 2 points, each arm's liking": Row(careful, Setting(_LIKING, 0.02)),
    "Careful, 40 rows: 15 points": Row(careful, Setting(_WEAK, 0.15, 40)),
    "`units: 12`, 40 rows: 25 points": Row(stated_units, Setting(_WEAK, 0.25, 40)),
    "`unit: row`: no gain": Row(row_by_row, Setting(FIXED)),
    "`unit: row`: 4 points": Row(row_by_row, Setting(FIXED, 0.04)),
    "`unit: row`, 40 rows: no gain": Row(row_by_row, Setting(FIXED, 0, 40)),
    "`unit: row`, 40 rows: 20 points": Row(
        row_by_row, Setting(replace(FIXED, accuracy=0.6), 0.2, 40)
    ),
}
HEADER = (
    "| On 600 rows | First-stage GO | Coverage | Units | SUPPORTED | Stated power |\n"
    "|---|---|---|---|---|---|"
)


def row(name: str, projects: int, seed: int) -> tuple[str, bool]:
    """A line of the table, and whether it meets its target."""
    case, random = ROWS[name], np.random.default_rng(seed)
    outcomes = [case.test(case.setting, random) for _ in range(projects)]
    seen = Outcome(*(None if None in each else fmean(each) for each in zip(*outcomes, strict=True)))
    go, covered, _, supported, stated = ("" if each is None else f"{each:.1%}" for each in seen)
    line = f"| {name} | {go} | {covered} | {seen.units:.1f} | {supported} | {stated} |"
    return line, case.is_met(seen, projects)

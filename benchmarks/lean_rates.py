"""The lean design's error rates, cost and intervals. bench_error_rates.py runs it."""

import math
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
from noises import (
    Noise,
    Scores,
    binary,
    heavy_tails,
    normal,
    observation,
    pass_hat_5,
    rare_big_losses,
    real_noise,
)
from numpy.random import Generator
from scipy.special import stdtr

from nightlab import stats
from nightlab.judge import extension, sealing
from nightlab.judge.results import ClaimResult
from nightlab.judge.types import Claim, Condition, Design, Observation

SMOKE_TRIALS = 2
_SCALES = {binary: "binary", pass_hat_5: "pass^k"}


@dataclass(frozen=True)
class World:
    noise: Noise = normal
    gain: float = 0.0
    ideas: int = 1
    trials: int = 1000
    extends: bool = False


class Outcome(NamedTuple):
    """Of one project, or the mean of many. The last two are of its first idea's first stage."""

    go: float
    supported: float
    trials: float
    covered: float
    bias: float


@cache
def seal(world: World, slot: int) -> sealing.SealedClaim:
    scale = _SCALES.get(world.noise, "continuous")
    claim = Claim("H", "e", "new", "old", Condition("score", ">=", 0.0), scale=scale)
    at_hand = (world.trials - SMOKE_TRIALS) // 2
    return sealing.seal_lean([claim], slot=slot, claims=1, expect=None, at_hand=at_hand)[0]


def confirm(world: World, slot: int, random: Generator) -> tuple[ClaimResult, int]:
    """With the units that it used."""
    sealed, gain = seal(world, slot), np.array([world.gain, 0.0])
    scores = {name: world.noise(random, each.drawn) + gain for name, each in sealed.designs.items()}

    def observe(stage: sealing.Stage) -> list[Observation]:
        return [observation(*row) for row in scores[stage].tolist()]

    result, first = sealing.judge(sealed, observe), sealed.designs["first"]
    if world.extends and result.verdict == "INCONCLUSIVE":
        if not ever_crosses(first, scores["first"]):
            return result, first.drawn
        result = sealing.judge(extension.extended(sealed, observe), observe)
    return result, sum(stage.units for stage in (result.first, result.replication) if stage)


def ever_crosses(design: Design, scores: Scores) -> bool:
    """The judge's intervals are never narrower than plain t's, so most paths need no judging."""
    values, counts = scores[:, 0] - scores[:, 1], np.arange(design.lean.earliest, design.drawn + 1)
    means, squares = (np.cumsum(each)[counts - 1] / counts for each in (values, values**2))
    t = means / np.sqrt((squares - means**2) / (counts - 1))
    return bool((stdtr(counts - 1, -abs(t)) <= np.array(design.lean.levels)).any())


def project(world: World, random: Generator) -> Outcome:
    results, units = zip(*(confirm(world, n + 1, random) for n in range(world.ideas)), strict=True)
    seen = results[0].first.gate.estimate
    return Outcome(
        any(each.first.verdict == "GO" for each in results),
        any(each.verdict == "GO" for each in results),
        SMOKE_TRIALS * world.ideas + 2 * sum(units),
        seen.low is not None and seen.low <= world.gain <= seen.high,
        seen.value - world.gain,
    )


def slack(rate: float, projects: int) -> float:
    return 2 * math.sqrt(rate * (1 - rate) / projects)


class Target(NamedTuple):
    """Rates are held to these with two standard errors allowed."""

    most_go: float = 1
    most_supported: float = 1
    least_supported: float = 0
    least_covered: float = 0
    most_trials: float = math.inf

    def is_met(self, seen: Outcome, projects: int) -> bool:
        ceilings = ((seen.go, self.most_go), (seen.supported, self.most_supported))
        floors = ((seen.supported, self.least_supported), (seen.covered, self.least_covered))
        return (
            all(rate <= most + slack(most, projects) for rate, most in ceilings)
            and all(rate >= least - slack(least, projects) for rate, least in floors)
            and seen.trials <= self.most_trials
        )


_NULLS = {"normal": normal, "heavy tails": heavy_tails, "real noise": real_noise}
ROWS: dict[str, tuple[World, Target]] = {
    **{
        f"Ten null ideas{', all extended' * extends}: {name}": (
            World(noise, ideas=10, extends=extends),
            Target(most_supported=0.01),
        )
        for extends in (False, True)
        for name, noise in _NULLS.items()
    },
    "Ten null ideas: rare big losses": (World(rare_big_losses, ideas=10), Target()),
    "One null idea": (World(), Target(most_trials=30, least_covered=0.93)),
    "One null idea: binary": (World(binary), Target(most_go=0.035)),
    "One null idea: pass^5": (World(pass_hat_5), Target(most_go=0.035)),
    "1 SD": (World(gain=1), Target(least_supported=0.8, most_trials=60, least_covered=0.93)),
    "3 SD": (World(gain=3), Target(most_trials=28, least_covered=0.93)),
    "10 SD": (World(gain=10), Target(most_trials=18)),
    "3 SD, with 16 trials": (World(gain=3, trials=16), Target(least_supported=0.55)),
    "5 SD, with 16 trials": (World(gain=5, trials=16), Target(least_supported=0.85)),
}
HEADER = (
    "| Lean | First-stage GO | SUPPORTED (95% interval) | Trials | Coverage | Bias, in SD |\n"
    "|---|---|---|---|---|---|"
)


def row(name: str, projects: int, seed: int) -> tuple[str, bool]:
    """A line of the table, and whether it meets its target."""
    (world, target), random = ROWS[name], np.random.default_rng(seed)
    outcomes = [project(world, random) for _ in range(projects)]
    seen = Outcome(*map(fmean, zip(*outcomes, strict=True)))
    ends = stats.clopper_pearson(round(seen.supported * projects), projects)
    cells = (
        name, f"{seen.go:.1%}", f"{seen.supported:.2%} ({ends.low:.1%} to {ends.high:.1%})",
        f"{seen.trials:.1f}", f"{seen.covered:.1%}", f"{seen.bias:+.2f}",
    )  # fmt: skip
    return f"| {' | '.join(cells)} |", target.is_met(seen, projects)

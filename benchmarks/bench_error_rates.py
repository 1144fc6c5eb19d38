"""How often the lab supports what is not real, and how often it finds what is.

Simulated projects go through the functions that size a seal and judge its stages. Keep-if-better
runs on the same noise. Prints Markdown, and exits with 1 if a target is missed.

    tools/.venv/bin/python benchmarks/bench_error_rates.py
"""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

from nightlab import stats
from nightlab.judge import sealing, verdicts
from nightlab.judge.types import Claim, Condition, Observation

Scores = NDArray[np.float64]
GAIN = 1.0  # in SDs of one run's noise
NULL_IDEAS = 10
PASS_HAT_5 = np.array([stats.pass_hat_k(10, successes, 5) for successes in range(11)])


def normal(random: Generator, units: int) -> Scores:
    return random.normal(size=(units, 2))


def heavy_tails(random: Generator, units: int) -> Scores:
    return random.standard_t(3, size=(units, 2)) / math.sqrt(3)


def pass_hat_5(random: Generator, units: int) -> Scores:
    difficulty = random.beta(0.8, 1.2, size=(units, 1))
    return PASS_HAT_5[random.binomial(10, difficulty, size=(units, 2))]


def rare_big_losses(random: Generator, units: int) -> Scores:
    """The treatment wins a little on most units, and loses it all on a few."""
    return np.column_stack([math.exp(0.5) - random.lognormal(size=units), np.zeros(units)])


def unseen_losses(random: Generator, units: int) -> Scores:
    """The treatment gains one SD, but on one unit in 50 it loses 49, which a stage may not meet."""
    scores = normal(random, units)
    scores[:, 0] += np.where(random.random(units) < 1 / 50, -49, 1)
    return scores


@dataclass(frozen=True)
class World:
    name: str
    noise: Callable[[Generator, int], Scores]
    """A row for each unit: the treatment's score and the control's, with equal means."""
    gain: float = 0.0
    looks: bool = True

    @property
    def claim(self) -> Claim:
        gate, on_tasks = Condition("score", ">=", 0.0), self.noise is pass_hat_5
        return Claim("H", "e", "new", "old", gate, scale="pass^k" if on_tasks else "continuous")

    @property
    def ideas(self) -> int:
        return 1 if self.gain else NULL_IDEAS

    def draw(self, random: Generator, units: int) -> Scores:
        return self.noise(random, units) + np.array([self.gain, 0.0])


class Outcome(NamedTuple):
    """Of one project, or the mean of many."""

    go: float
    supported: float
    trials: float
    kept: float
    kept_trials: float


def observation(new: float, old: float) -> Observation:
    return {"new": {"score": new}, "old": {"score": old}}


@cache
def seal(world: World, slot: int) -> sealing.SealedClaim:
    """Sized for a gain of one SD, with the noise of a difference known."""
    (sealed,) = sealing.seal(
        [world.claim], [], slot=slot, claims=1, expect=GAIN, sd=math.sqrt(2), looks=world.looks
    )
    return sealed


def confirm(world: World, slot: int, random: Generator) -> tuple[bool, bool, int]:
    """Whether the first stage gave GO, whether the finding is SUPPORTED, and the trials used."""
    sealed = seal(world, slot)

    def observe(_stage: sealing.Stage) -> list[Observation]:
        return [observation(*row) for row in world.draw(random, sealed.sizing.units).tolist()]

    result = sealing.judge(sealed, observe)
    finding, _ = verdicts.finding(result.verdict, result.reason, checks=[])
    units = sum(stage.units for stage in (result.first, result.replication) if stage)
    return result.first.verdict == "GO", finding == "SUPPORTED", 2 * units


def keep_if_better(world: World, random: Generator) -> tuple[bool, int]:
    """One run of the baseline, then one of each idea. A run on tasks is the mean of 20."""
    tasks = 20 if world.claim.scale == "pass^k" else 1
    baseline = world.draw(random, tasks)[:, 1].mean()
    kept = any(world.draw(random, tasks)[:, 0].mean() > baseline for _ in range(world.ideas))
    return kept, tasks * (world.ideas + 1)


def project(world: World, random: Generator) -> Outcome:
    confirmations = [confirm(world, slot + 1, random) for slot in range(world.ideas)]
    gos, supported, trials = zip(*confirmations, strict=True)
    return Outcome(any(gos), any(supported), sum(trials), *keep_if_better(world, random))


def measure(world: World, projects: int, seed: int) -> Outcome:
    random = np.random.default_rng(seed)
    outcomes = [project(world, random) for _ in range(projects)]
    return Outcome(*map(fmean, zip(*outcomes, strict=True)))


def within_budget(outcome: Outcome) -> bool:
    return outcome.go <= 0.05 and outcome.supported <= 0.01


CELLS: dict[World, Callable[[Outcome], bool] | None] = {
    World("Nothing real: normal", normal): within_budget,
    World("Nothing real: heavy tails", heavy_tails): within_budget,
    World("Nothing real: pass^5", pass_hat_5): within_budget,
    World("Nothing real: rare big losses", rare_big_losses): lambda o: o.supported < 0.06,
    World("Nothing real: a loss on 1 unit in 50", unseen_losses): None,
    World("Real gain: normal", normal, GAIN): lambda o: o.supported >= 0.8 and o.trials <= 80,
    World("Real gain: normal, no looks", normal, GAIN, looks=False): None,
    World("Real gain: heavy tails", heavy_tails, GAIN): None,
}


def row(world: World, outcome: Outcome, projects: int) -> str:
    interval = stats.clopper_pearson(round(outcome.supported * projects), projects)
    supported = f"{outcome.supported:.2%} ({interval.low:.1%} to {interval.high:.1%})"
    ours = f"{outcome.go:.1%} | {supported} | {outcome.trials:.0f}"
    return f"| {world.name} | {ours} | {outcome.kept:.1%} | {outcome.kept_trials:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the judge's error rates.")
    parser.add_argument("--projects", type=int, default=2000, help="simulated projects a cell")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.projects < 1 or args.seed < 0:
        parser.error("--projects must be 1 or more, and --seed 0 or more")
    print(
        "| World | First-stage GO | SUPPORTED (95% interval) | Trials | Kept if better | Trials |"
    )
    print("|---|---|---|---|---|---|")
    missed = []
    for world, meets_target in CELLS.items():
        outcome = measure(world, args.projects, args.seed)
        print(row(world, outcome, args.projects), flush=True)
        if meets_target and not meets_target(outcome):
            missed.append(world.name)
    if missed:
        sys.exit(f"Targets missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()

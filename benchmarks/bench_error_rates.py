"""How often the lab supports what is not real, and how often it finds what is.

Simulated projects go through the functions that size a seal and judge its stages. Keep-if-better
runs on the same noise. Prints Markdown, and exits with 1 if a target is missed.

    tools/.venv/bin/python benchmarks/bench_error_rates.py
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

import lean_rates
import row_rates
from noises import (
    Noise,
    Scores,
    heavy_tails,
    normal,
    observation,
    pass_hat_5,
    rare_big_losses,
    unseen_losses,
)

from nightlab import stats
from nightlab.judge import sealing, verdicts
from nightlab.judge.types import Claim, Condition, Observation

GAIN = 1.0  # in SDs of one run's noise
NULL_IDEAS = 10
HEADER = (
    "| World | First-stage GO | SUPPORTED (95% interval) | Trials | Kept if better | Trials |\n"
    "|---|---|---|---|---|---|"
)


@dataclass(frozen=True)
class World:
    name: str
    noise: Noise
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


def careful(projects: int, seed: int) -> Iterator[tuple[str, bool]]:
    for world, meets_target in CELLS.items():
        outcome = measure(world, projects, seed)
        yield row(world, outcome, projects), not meets_target or meets_target(outcome)


def in_parallel(table: ModuleType, projects: int, seed: int) -> Iterator[tuple[str, bool]]:
    with ProcessPoolExecutor() as pool:
        yield from pool.map(partial(table.row, projects=projects, seed=seed), table.ROWS)


def main() -> None:
    designs = {
        "careful": (HEADER, careful),
        "lean": (lean_rates.HEADER, partial(in_parallel, lean_rates)),
        "rows": (row_rates.HEADER, partial(in_parallel, row_rates)),
    }
    parser = argparse.ArgumentParser(description="Measure the judge's error rates.")
    parser.add_argument("--projects", type=int, default=2000, help="simulated projects a row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=designs)
    args = parser.parse_args()
    if args.projects < 1 or args.seed < 0:
        parser.error("--projects must be 1 or more, and --seed 0 or more")
    missed = []
    for header, rows in [designs[args.only]] if args.only else designs.values():
        print(header, flush=True)
        for line, is_met in rows(args.projects, args.seed):
            print(line, flush=True)
            missed += [] if is_met else [line.split("|")[1].strip()]
        print()
    if missed:
        sys.exit(f"Targets missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()

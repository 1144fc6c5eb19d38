"""Two real nights of keep-if-better, replayed through the lab on the same 100 trials.

Each logged step is taken as that idea's true effect, steps add up, and noise is added.
Run it again to resume, or to add nights.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean, stdev
from typing import NamedTuple

from nights import HERE, Night

from nightlab.contract import chance

TRIALS, IDEAS = 100, 125
NOISES = {"h100": (0.0003, 0.001, 0.003), "rtx5070": (0.002, 0.005, 0.01)}
MEND_A_BROKEN_BASELINE = {"h100": 0, "rtx5070": 6}
ROTATIONS = 8
RIVAL_DRAWS = 200
LARGE_GAIN_SDS = 5
NOTHING = 1e-12
"""A step of zero, which must still be a change to the file."""

Steps = Sequence[float | None]


class Case(NamedTuple):
    night: str
    order: str
    noise: float
    number: int

    @property
    def name(self) -> str:
        return "-".join(map(str, self)).replace(".", "_").replace(" ", "-")


def steps_of(case: Case) -> Steps:
    """A shuffle is used at evenly spaced rotations, so that each idea comes late equally often."""
    logged = json.loads((HERE / "real-nights.json").read_text())["nights"][case.night]["gains"]
    steps = logged[MEND_A_BROKEN_BASELINE[case.night] :]
    shuffle, turn = divmod(case.number, ROTATIONS)
    random = Random(f"{case.night} {case.noise} {shuffle}")
    steps += random.choices(steps[len(steps) // 2 :], k=IDEAS - len(steps))
    if case.order == "all zero":
        return [step and NOTHING for step in steps]
    if case.order == "shuffled":
        random.shuffle(steps)
        cut = turn * IDEAS // ROTATIONS
        return [*steps[cut:], *steps[:cut]]
    return steps


def keep_if_better(steps: Steps, noise: float, random: Random) -> tuple[float, float]:
    """Its true gain, and the gain that it reports."""
    true, first = 0.0, random.gauss(0, noise)
    best = first
    for step in steps[: TRIALS - 1]:
        if step is not None and (seen := true + step + random.gauss(0, noise)) > best:
            true, best = true + step, seen
    return true, best - first


def outcome(folder: Path, case: Case) -> dict:
    if (kept := folder / f"{case.name}.json").exists():
        return json.loads(kept.read_text())
    steps, night = steps_of(case), Night(folder / case.name)
    shutil.rmtree(night.root, ignore_errors=True)
    ideas = [(f"idea{number}", step) for number, step in enumerate(steps)]
    command = f"{sys.executable} -IS replay.py {case.noise}"
    with chance.drawn_from(Random(case.name)):
        start = {name: 0 for name, _ in ideas}
        night.make("replay.py", start, ideas, {"trials": TRIALS}, "--run", command)
        night.lab("loop")
    random = Random(case.name)
    rival = [keep_if_better(steps, case.noise, random) for _ in range(RIVAL_DRAWS)]
    found = {
        "gain": sum(night.winner().values()),
        "finding": night.finding(),
        "ideas": night.events("search.closed")[0]["candidates"] - 1,
        "trials": len(night.events("trial.done")),
        "rival": fmean(true for true, _ in rival),
        "rival_reports": fmean(reported for _, reported in rival),
    }
    kept.write_text(json.dumps(found))
    shutil.rmtree(night.root)
    night.root.with_suffix(".log").unlink()
    return found


def cases(nights: int, nulls: int) -> Iterator[Case]:
    cells = [(night, noise) for night, noises in NOISES.items() for noise in noises]
    for number in range(nights):
        for order in ("shuffled",) if number >= nights // 2 else ("as logged", "shuffled"):
            yield from (Case(night, order, noise, number) for night, noise in cells)
    # Where the noise is greatest, a night's gain varies most.
    for number in range(nights, 2 * nights):
        yield from (Case(night, "shuffled", max(NOISES[night]), number) for night in NOISES)
    for number in range(nulls):
        night, noise = cells[number % len(cells)]
        yield Case(night, "all zero", noise, number)


def row(cell: tuple[str, str, float], found: Sequence[dict]) -> str:
    rival = fmean(each["rival"] for each in found)
    share = fmean(each["gain"] for each in found) / rival
    error = stdev(each["gain"] - share * each["rival"] for each in found) / len(found) ** 0.5
    large = [each for each in found if each["gain"] >= LARGE_GAIN_SDS * cell[2]]
    certified = sum(each["finding"] == "SUPPORTED" for each in large)
    overstated = fmean(each["rival_reports"] for each in found) / rival - 1
    cells = (
        *cell, round(fmean(each["ideas"] for each in found)), f"{share:.0%} ± {error / rival:.0%}",
        f"{certified} of {len(large)}", f"{overstated:.0%}",
    )  # fmt: skip
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--nights", type=int, default=2 * ROTATIONS, help="in a shuffled cell")
    parser.add_argument("--nulls", type=int, default=120, help="nights with every step zero")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    args.dir.mkdir(parents=True, exist_ok=True)
    every = list(cases(args.nights, args.nulls))
    with ProcessPoolExecutor(args.jobs) as pool:
        found = dict(zip(every, pool.map(partial(outcome, args.dir.resolve()), every), strict=True))
    print("| Night | Order | Noise SD | Ideas | True gain kept | Certified | Its overstatement |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for cell in sorted({case[:3] for case in found if case.order != "all zero"}):
        print(row(cell, [each for case, each in found.items() if case[:3] == cell]))
    nulls = [each["finding"] for case, each in found.items() if case.order == "all zero"]
    print(f"\nWith every step zero, {nulls.count('SUPPORTED')} of {len(nulls)} are SUPPORTED.")
    print(f"The most trials in a night: {max(each['trials'] for each in found.values())}.")


if __name__ == "__main__":
    main()

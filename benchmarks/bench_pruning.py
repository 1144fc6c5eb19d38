"""Stopping losers early, on a real training job, against keep-if-better in the same wall time.

Both take the same list of ideas. Run it again to resume, or to add nights.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean, stdev

from nights import HERE, SETTINGS, Night, settings_text

SECONDS, TRIALS, FRESH_SEEDS = 2, 100, 6
COMMAND = f"OPENBLAS_NUM_THREADS=1 {sys.executable} train.py {SECONDS}"

# The first value of each is the start's.
VALUES: dict[str, Sequence[object]] = {
    "lr": (1e-3, 1e-4, 2e-4, 3e-4, 5e-4, 7e-4, 1.5e-3, 2e-3, 3e-3, 4e-3, 6e-3, 8e-3, 0.01, 0.015,
           0.02, 0.03, 0.05),
    "batch": (64, 8, 16, 24, 32, 48, 96, 128, 192, 256, 384, 512, 768, 1024, 2048),
    "width": (128, 16, 32, 48, 64, 96, 160, 192, 256, 320, 384, 512, 768, 1024),
    "depth": (1, 0, 2, 3, 4, 5, 6),
    "context": (8, 1, 2, 3, 4, 5, 6, 7, 10, 12, 16, 20, 24, 32),
    "embedding": (16, 2, 4, 6, 8, 10, 12, 20, 24, 32, 48, 64),
    "activation": ("tanh", "relu", "relu2", "sigmoid"),
    "init_scale": (1, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 1.4, 2, 3, 5),
    "embedding_scale": (1, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 2, 3, 5),
    "embedding_lr": (1, 0, 0.1, 0.3, 0.5, 2, 3, 5, 10, 20, 30),
    "warmup": (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5),
    "decay": (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.85, 1),
    "beta1": (0.9, 0, 0.3, 0.5, 0.7, 0.8, 0.85, 0.95, 0.98, 0.99),
    "beta2": (0.999, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.9999),
    "epsilon": (1e-8, 1e-10, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2),
    "weight_decay": (0, 0.001, 0.003, 0.01, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1),
    "label_smoothing": (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2),
    "input_noise": (0, 0.01, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1),
}  # fmt: skip
START = {name: values[0] for name, values in VALUES.items()}

Settings = Mapping[str, object]
Ideas = Sequence[tuple[str, object]]


def score(folder: Path, settings: Settings, seed: int) -> float:
    (folder / SETTINGS).write_text(settings_text(settings))
    env = os.environ | {"LAB_SEED": str(seed)}
    ran = subprocess.run(COMMAND, shell=True, cwd=folder, env=env, capture_output=True, check=True)
    return value if math.isfinite(value := float(ran.stdout.split()[-1])) else math.inf


def keep_if_better(folder: Path, ideas: Ideas, seconds: float) -> tuple[Settings, int]:
    """Its winner, and how many ideas it tried."""
    end, tried = time.monotonic() + seconds, 0
    best, lowest = START, score(folder, START, 42)
    for name, value in ideas:
        if time.monotonic() >= end:
            break
        tried += 1
        if (seen := score(folder, best | {name: value}, 42)) < lowest:
            best, lowest = best | {name: value}, seen
    return best, tried


def outcome(folder: Path, number: int) -> dict:
    if (kept := folder / f"{number}.json").exists():
        return json.loads(kept.read_text())
    ideas = [(name, value) for name, values in VALUES.items() for value in values[1:]]
    Random(number).shuffle(ideas)
    night, bare = Night(folder / f"lab-{number}"), folder / f"bare-{number}"
    for each in (night.root, bare):
        shutil.rmtree(each, ignore_errors=True)
    bare.mkdir()
    shutil.copy(HERE / "train.py", bare)
    began = time.monotonic()
    start = [score(bare, START, seed) for seed in range(FRESH_SEEDS)]
    budget = {"max_wall_clock": f"{TRIALS * (time.monotonic() - began) / FRESH_SEEDS:.0f}s"}
    night.make("train.py", START, ideas, budget, "--run", COMMAND, "--curve", "val loss")
    began = time.monotonic()
    night.lab("loop")
    seconds = time.monotonic() - began
    rival, rival_ideas = keep_if_better(bare, ideas, seconds)
    ours = night.winner()
    paired = [(score(bare, ours, seed), score(bare, rival, seed)) for seed in range(FRESH_SEEDS)]
    found = {
        "seconds": seconds,
        "ideas": night.events("search.closed")[0]["candidates"] - 1,
        "stopped": sum(each.get("ending") == "pruned" for each in night.events("trial.done")),
        "rival ideas": rival_ideas,
        "start": fmean(start),
        "score": fmean(pair[0] for pair in paired),
        "rival score": fmean(pair[1] for pair in paired),
    }
    kept.write_text(json.dumps(found | {"finding": night.finding()}))
    return json.loads(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--nights", type=int, default=4)
    parser.add_argument("--jobs", type=int, default=2, help="each needs an idle core")
    args = parser.parse_args()
    args.dir.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(args.jobs) as pool:
        found = list(pool.map(partial(outcome, args.dir.resolve()), range(args.nights)))
    print(f"| {' | '.join(found[0])} |\n{'|--:' * len(found[0])}|")
    for each in found:
        cells = (f"{x:.4g}" if isinstance(x, float) else str(x) for x in each.values())
        print(f"| {' | '.join(cells)} |")
    ratio = sum(each["ideas"] for each in found) / sum(each["rival ideas"] for each in found)
    behind = [each["score"] - each["rival score"] for each in found]
    error = stdev(behind) / len(behind) ** 0.5 if behind[1:] else math.nan
    print(f"\n{ratio:.2f} times the ideas. The true score is {fmean(behind):+.3f} ± {error:.3f}.")


if __name__ == "__main__":
    main()

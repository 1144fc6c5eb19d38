"""How often the digits demo finds what is true, over fresh splits, pilots and seeds.

The two classifiers are restated in numpy so that a study takes under a second. The
sizing, the looks and the verdicts are the lab's own.

    tools/.venv/bin/python benchmarks/demo_power.py [STUDIES]
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np
from classifiers import Products
from scipy.spatial.distance import cdist

from nightlab import template
from nightlab.experiments import registry
from nightlab.judge import design, sealing
from nightlab.judge.types import Claim, Observation, StageRows
from nightlab.machine.sealing.exploration import PILOT_UNITS
from nightlab.protocol import document, plan, splits
from nightlab.trials.spec import STAGES

EXAMPLE = template.EXAMPLES / "digits"
TRAINING_IMAGES = 600
HALF_INK = 8

table = np.loadtxt(EXAMPLE / "data/digits.csv", delimiter=",", skiprows=1)
pixels, labels = table[:, :-1], table[:, -1].astype(int)
grey, binary = cdist(pixels, pixels), cdist(pixels >= HALF_INK, pixels >= HALF_INK)
random = np.random.default_rng(0)


def observe(claim: Claim, rows: np.ndarray, cases: np.ndarray, products: Products) -> Observation:
    train = random.permutation(rows)[:TRAINING_IMAGES]

    def nearest(distances: np.ndarray) -> np.ndarray:
        return labels[train[distances[np.ix_(cases, train)].argmin(axis=1)]]

    guesses = {"control": nearest(grey), claim.arm: nearest(binary)}
    if claim.arm != "binarised":
        averages = [pixels[train[labels[train] == digit]].mean(axis=0) for digit in range(10)]
        guesses = {
            "control": cdist(pixels[cases], averages).argmin(axis=1),
            claim.arm: nearest(grey),
        }
    return {arm: products.scores(each == labels[cases]) for arm, each in guesses.items()}


def on_one_fold(claim: Claim, rows: np.ndarray, cases: np.ndarray, seeds: int) -> list[Observation]:
    products = Products()
    return [observe(claim, rows, cases, products) for _ in range(seeds)]


def study(claim: Claim, claims: int, reserve: float) -> str:
    claim = replace(claim, unit="seed on all rows", range=(0, 1))
    reserved, opened = np.split(random.permutation(len(labels)), [round(reserve * len(labels))])
    fold = round(splits.FOLD_SHARE * len(opened))
    folds = (random.permutation(opened) for _ in range(PILOT_UNITS // 2))
    pilot = [unit for rows in folds for unit in on_one_fold(claim, rows[fold:], rows[:fold], 2)]
    halves = dict(zip(STAGES, np.array_split(reserved, 2), strict=True))
    stages = (StageRows(len(half), len(half)) for half in halves.values())
    noise = sealing.Noise.on_rows(design.row_noise(claim, pilot), *stages)
    (sealed,) = sealing.seal(
        [claim], pilot, slot=1, claims=claims, expect=None, noise_of=lambda _: noise
    )
    seeds = sealed.sizing.units
    return sealing.judge(
        sealed, lambda stage: on_one_fold(claim, opened, halves[stage], seeds)
    ).verdict


def main(studies: int) -> None:
    protocol = document.load(EXAMPLE / "PROTOCOL.md", registry.spec_for)
    experiments = plan.compile_plan(protocol, None, registry.spec_for).experiments
    claims = [claim for each in experiments for claim in registry.named(each.type).claims(each)]
    for claim in claims:
        reserve = protocol.front.data.reserve
        counts = Counter(study(claim, len(claims), reserve) for _ in range(studies))
        print(claim.hypothesis, *(f"{name} {n / studies:.1%}" for name, n in counts.most_common()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)

"""How often the digits demo finds what is true, over fresh splits, pilots and seeds.

The two classifiers are restated in numpy so that thousands of studies take a minute. The
sizing, the looks and the verdicts are the lab's own.

    tools/.venv/bin/python benchmarks/demo_power.py [STUDIES]
"""

import sys
from collections import Counter

import numpy as np
from scipy.spatial.distance import cdist

from nightlab import template
from nightlab.experiments import registry
from nightlab.judge import design, stage, verdicts
from nightlab.judge.types import Claim, Observation
from nightlab.machine.sealing.exploration import PILOT_UNITS
from nightlab.protocol import document, plan, splits

EXAMPLE = template.EXAMPLES / "digits"
TRAINING_IMAGES = 600
HALF_INK = 8

table = np.loadtxt(EXAMPLE / "data/digits.csv", delimiter=",", skiprows=1)
pixels, labels = table[:, :-1], table[:, -1].astype(int)
grey, binary = cdist(pixels, pixels), cdist(pixels >= HALF_INK, pixels >= HALF_INK)
random = np.random.default_rng(0)


def observe(claim: Claim, rows: np.ndarray, cases: np.ndarray) -> Observation:
    train = random.permutation(rows)[:TRAINING_IMAGES]

    def nearest(distances: np.ndarray) -> dict[str, float]:
        guesses = labels[train[distances[np.ix_(cases, train)].argmin(axis=1)]]
        return {"accuracy": float(np.mean(guesses == labels[cases]))}

    if claim.arm == "binarised":
        return {"control": nearest(grey), claim.arm: nearest(binary)}
    averages = [pixels[train[labels[train] == digit]].mean(axis=0) for digit in range(10)]
    right = cdist(pixels[cases], averages).argmin(axis=1) == labels[cases]
    return {"control": {"accuracy": float(right.mean())}, claim.arm: nearest(grey)}


def study(claim: Claim, claims: int, reserve: float) -> str:
    reserved, opened = np.split(random.permutation(len(labels)), [round(reserve * len(labels))])
    fold = round(splits.FOLD_SHARE * len(opened))
    folds = (random.permutation(opened) for _ in range(PILOT_UNITS))
    units = design.size(
        claim,
        [observe(claim, rows[fold:], rows[:fold]) for rows in folds],
        slot=1,
        claims=claims,
        expect=None,
        units=None,
        noise_factor=lambda n: max(1, fold * 2 * n / len(reserved)) ** 0.5,
    ).units
    seen = [observe(claim, opened, block) for block in np.array_split(reserved, 2 * units)]
    first, replication = design.designs(claim, units, 1, claims)
    return verdicts.published(
        stage.assess(claim, first, seen[:units]), stage.assess(claim, replication, seen[units:])
    )[0]


def main(studies: int) -> None:
    protocol = document.load(EXAMPLE / "PROTOCOL.md", registry.spec_for)
    experiments = plan.compile_plan(protocol, None, registry.spec_for).experiments
    claims = [claim for each in experiments for claim in registry.named(each.type).claims(each)]
    for claim in claims:
        reserve = protocol.front.data.reserve
        counts = Counter(study(claim, len(claims), reserve) for _ in range(studies))
        print(claim.hypothesis, *(f"{name} {n / studies:.1%}" for name, n in counts.most_common()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)

"""Two simulated classifiers on reserved rows, observed as the lab would observe them."""

import math
from dataclasses import dataclass
from itertools import count
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from nightlab.judge.deviations import Deviations, RowScore
from nightlab.judge.types import Observation
from nightlab.stats import _deviations
from nightlab.stats._inputs import Array

ARMS = ("new", "old")
_TRIALS = count()


class Products(dict[str, float]):
    """The sums that trials would keep, each worked out when the judge first asks for it."""

    def __init__(self) -> None:
        self.by_trial: dict[str, Array] = {}

    def scores(self, right: Array) -> dict[str, float]:
        """Of one more trial on these rows."""
        trial, rows = str(next(_TRIALS)), len(right)
        self.by_trial[trial] = _deviations.of_rows(right, np.arange(rows))
        return {"accuracy": RowScore.of(right.mean(), Deviations({trial: 1}, rows, rows, self))}

    def __missing__(self, key: str) -> float:
        self[key] = float(math.prod(self.by_trial[trial] for trial in key.split()).sum())
        return self[key]

    def get(self, key: str, default: None = None) -> float | None:
        return self[key] if all(map(self.by_trial.__contains__, key.split())) else None


@dataclass(frozen=True)
class Classifiers:
    """A row is got right if a normal variable is high enough. These are shares of its variance.

    The rest is the row's difficulty, which both arms share.
    """

    own: float
    """Each seed's own on each row."""
    luck: float = 0
    """Each seed's, on all rows at once."""
    liking: float = 0
    """Each arm's for certain rows."""
    accuracy: float = 0.88

    def units(self, random: Generator, rows: int, seeds: int, gain: float) -> list[Observation]:
        """Each of the seeds on the same fresh rows."""
        shared = 1 - self.own - self.luck - self.liking
        parts = (
            (shared, (1, 1, rows)), (self.liking, (1, 2, rows)), (self.luck, (seeds, 2, 1)),
            (self.own, (seeds, 2, rows)),
        )  # fmt: skip
        latent = sum(math.sqrt(share) * random.normal(size=size) for share, size in parts)
        bars = [[NormalDist().inv_cdf(self.accuracy + more)] for more in (gain, 0)]
        scores = Products().scores
        return [dict(zip(ARMS, map(scores, unit), strict=True)) for unit in latent < bars]


WORLDS = {
    "each seed's own noise": Classifiers(own=0.11),
    "lucky seeds": Classifiers(own=0.11, luck=0.0096),
    "each arm's liking": Classifiers(own=0.013, liking=0.087),
}
FIXED = Classifiers(own=0, liking=0.2)

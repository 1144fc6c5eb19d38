"""Simulated noise: a row for each unit, with the treatment's score and the control's."""

import json
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from nightlab import stats
from nightlab.judge.types import Observation

Scores = NDArray[np.float64]
Noise = Callable[[Generator, int], Scores]

PASS_HAT_5 = np.array([stats.pass_hat_k(10, successes, 5) for successes in range(11)])
LOSSES = np.array(json.loads(Path(__file__).with_name("real-noise.json").read_text())["losses"])


def observation(new: float, old: float) -> Observation:
    return {"new": {"score": new}, "old": {"score": old}}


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


def real_noise(random: Generator, units: int) -> Scores:
    return (random.choice(LOSSES, size=(units, 2)) - LOSSES.mean()) / LOSSES.std()


def binary(random: Generator, units: int) -> Scores:
    return (random.random((units, 2)) < random.beta(2, 2, size=(units, 1))).astype(float)

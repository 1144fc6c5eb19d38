"""A linear model, fitted by stochastic gradient descent."""

import random
from statistics import fmean

Weights = list[float]

TRUTH = [index / 10 for index in range(20)]
RATE = 0.06


def _example(chance: random.Random) -> tuple[list[float], float]:
    inputs = [chance.gauss() for _ in TRUTH]
    return inputs, _predict(TRUTH, inputs) + chance.gauss()


def _predict(weights: Weights, inputs: list[float]) -> float:
    return sum(weight * value for weight, value in zip(weights, inputs, strict=True))


def fit(chance: random.Random, steps: int, *, decay: bool) -> Weights:
    weights = [0.0] * len(TRUTH)
    for step in range(steps):
        inputs, target = _example(chance)
        push = RATE * (1 - decay * step / steps) * (target - _predict(weights, inputs))
        weights = [weight + push * value for weight, value in zip(weights, inputs, strict=True)]
    return weights


def loss(weights: Weights, chance: random.Random) -> float:
    examples = (_example(chance) for _ in range(500))
    return fmean((target - _predict(weights, inputs)) ** 2 for inputs, target in examples)

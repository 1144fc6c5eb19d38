"""The data axis: which rows the model is trained on."""

import numpy as np


def choose(x: np.ndarray, y: np.ndarray, random: np.random.Generator, *, trim=0, jitter=0, **_):
    """Drops the rows with the most extreme targets, and may add noisy copies of the rest."""
    ordinary = np.argsort(np.abs(y - np.median(y)))[: round((1 - trim) * len(y))]
    x, y = x[ordinary], y[ordinary]
    if not jitter:
        return x, y
    copies = x + random.normal(scale=jitter * x.std(axis=0), size=x.shape)
    return np.vstack([x, copies]), np.concatenate([y, y])

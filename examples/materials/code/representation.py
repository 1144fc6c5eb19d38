"""The representation axis: the space in which the model sees those columns."""

import numpy as np


def fit(x: np.ndarray, *, whiten: float = 0, squash: float = 0, **_):
    """Standardises, then may pull in the tails and even out the principal components."""
    centre, spread = x.mean(axis=0), x.std(axis=0) + 1e-12

    def scaled(rows: np.ndarray) -> np.ndarray:
        standard = (rows - centre) / spread
        return np.tanh(squash * standard) / squash if squash else standard

    _left, strengths, axes = np.linalg.svd(scaled(x) / len(x) ** 0.5, full_matrices=False)
    return lambda rows: scaled(rows) @ axes.T / (strengths + 1e-6) ** whiten

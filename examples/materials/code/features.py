"""The feature axis: which columns the model is given."""

import numpy as np


def fit(x: np.ndarray, y: np.ndarray, *, keep: float = 1, squares: bool = False, **_):
    """Keeps the columns that correlate best with the target, and may add their squares."""
    centre = x.mean(axis=0)
    strength = np.abs((x - centre).T @ (y - y.mean())) / (x.std(axis=0) + 1e-12)
    kept = np.sort(np.argsort(-strength)[: max(1, round(keep * x.shape[1]))])

    def transform(rows: np.ndarray) -> np.ndarray:
        columns = (rows - centre)[:, kept]
        return np.hstack([columns, columns**2]) if squares else columns

    return transform

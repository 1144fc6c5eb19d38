"""The model axis: kernel ridge regression."""

import numpy as np


def fit(x: np.ndarray, y: np.ndarray, *, kernel="linear", ridge=0.1, gamma=0.03, **_):
    def similarity(rows: np.ndarray) -> np.ndarray:
        products = rows @ x.T
        if kernel == "linear":
            return products
        squared = (rows**2).sum(axis=1)[:, None] + (x**2).sum(axis=1) - 2 * products
        return np.exp(-gamma * (squared if kernel == "gaussian" else np.sqrt(np.abs(squared))))

    weights = np.linalg.solve(similarity(x) + ridge * np.eye(len(x)), y - y.mean())
    return lambda rows: similarity(rows) @ weights + y.mean()

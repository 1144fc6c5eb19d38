"""The correction for testing several hypotheses at once."""

import numpy as np

from nightlab.stats._inputs import Numbers, as_sample, require


def holm(p: Numbers) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    raw = as_sample("p", p)
    require(raw.min() >= 0 and raw.max() <= 1, "`p` must hold values from 0 to 1.")
    order = np.argsort(raw)
    stepped = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return [min(1.0, float(value)) for value in stepped[np.argsort(order)]]

"""What the statistical functions require of their inputs."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from nightlab.contract.errors import LabError

Array = NDArray[np.float64]
Numbers = Sequence[float] | Array


class StatsError(LabError, ValueError):
    """An input for which the statistic is not defined."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise StatsError(message)


def as_sample(name: str, values: Numbers, fewest: int = 1) -> Array:
    sample = np.asarray(values, dtype=float)
    require(sample.ndim == 1, f"`{name}` must be a flat list of numbers.")
    require(len(sample) >= fewest, f"`{name}` has {len(sample)} values and needs {fewest} or more.")
    require(bool(np.isfinite(sample).all()), f"`{name}` must hold finite numbers only.")
    return sample


def paired_differences(treatment: Numbers, control: Numbers) -> Array:
    first, second = as_sample("treatment", treatment, 2), as_sample("control", control, 2)
    require(len(first) == len(second), "`treatment` and `control` must be of the same length.")
    return first - second


def require_counts(**counts: int) -> None:
    for name, count in counts.items():
        whole = isinstance(count, Integral) and count >= 0
        require(whole, f"`{name}` must be a whole number, 0 or more, not {count}.")


def require_probabilities(**probabilities: float) -> None:
    for name, value in probabilities.items():
        require(0 <= value <= 1, f"`{name}` must be from 0 to 1, not {value}.")


def require_level(alpha_one_sided: float) -> None:
    message = f"`alpha_one_sided` must lie between 0 and 0.5, not {alpha_one_sided}."
    require(0 < alpha_one_sided < 0.5, message)


def tail_of(confidence: float) -> float:
    """The probability beyond each end of a two-sided interval."""
    require(0 < confidence < 1, f"`confidence` must lie between 0 and 1, not {confidence}.")
    return (1 - confidence) / 2

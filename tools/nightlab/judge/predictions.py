"""How well predictions made before a run matched what it showed."""

from collections.abc import Sequence
from dataclasses import dataclass

from nightlab import stats


@dataclass(frozen=True)
class ProbabilityForecast:
    probability: float
    happened: bool


@dataclass(frozen=True)
class PredictedInterval:
    low: float
    high: float
    observed: float


def brier_score(forecasts: Sequence[ProbabilityForecast]) -> float | None:
    """0 is perfect, and always saying 0.5 scores 0.25. None if there are no forecasts."""
    if not forecasts:
        return None
    return stats.brier([f.probability for f in forecasts], [f.happened for f in forecasts])


def coverage(intervals: Sequence[PredictedInterval]) -> float | None:
    """The share of intervals that hold what was observed. None if there are no intervals."""
    if not intervals:
        return None
    return sum(i.low <= i.observed <= i.high for i in intervals) / len(intervals)

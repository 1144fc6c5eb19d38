"""A trial's learning curve: the best value so far of a number that it prints as it goes."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from nightlab.contract.clock import Stopwatch

MOST_POINTS = 40
"""As many as a trial's event has room for."""
_MOST_HELD = 4096

Point = tuple[float, float]
"""A step, and the best value up to it."""
Pruner = Callable[[Point], str | None]
"""Hears the latest point of a running trial, and may give a reason to end it."""


class CurveSpec(NamedTuple):
    metric: str
    sign: int
    """1 if higher is better, and else -1."""
    by: Literal["count", "seconds"]


class Curve:
    def __init__(self, spec: CurveSpec) -> None:
        self.spec = spec
        self._points: list[Point] = []
        self._count = 0
        self._clock: Stopwatch | None = None
        """From the first value, so that loading and compiling do not count."""

    def add(self, value: float) -> None:
        self._clock = self._clock or Stopwatch()
        self._count += 1
        step = self._count if self.spec.by == "count" else self._clock.seconds()
        known = [point[1] for point in self._points[-1:]] + [value] * math.isfinite(value)
        if known:
            self._points.append((step, max(known, key=lambda each: self.spec.sign * each)))
        if len(self._points) > _MOST_HELD:
            self._points = _thinned(self._points, _MOST_HELD // 2)

    def latest(self) -> Point | None:
        """It must be asked several times a second, which keeps the clock going."""
        if self._clock:
            self._clock.seconds()
        return self._points[-1] if self._points else None

    def outline(self) -> list[list[float]]:
        points = _thinned(self._points, MOST_POINTS)
        return [[float(f"{number:.6g}") for number in point] for point in points]


def _thinned(points: Sequence[Point], most: int) -> list[Point]:
    """The last one in each of so many equal spans of steps."""
    if len(points) <= most:
        return list(points)
    end = points[-1][0] or 1
    return list({max(1, math.ceil(most * point[0] / end)): point for point in points}.values())

"""Timestamps as the record writes them."""

import time

from nightlab.contract.events import TS_FORMAT


def timestamp(at: float | None = None) -> str:
    return time.strftime(TS_FORMAT, time.gmtime(at))


def epoch(stamp: str) -> float:
    from datetime import datetime  # quick commands only write timestamps

    return datetime.fromisoformat(stamp).timestamp()


def duration(seconds: float) -> str:
    """A length of time in the largest unit that fits it."""
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"


class Stopwatch:
    """Counts only the time in which the lab was awake. It must be read several times a second."""

    LONGEST_STEP = 1.5

    def __init__(self) -> None:
        self._read_at, self._seconds = (time.monotonic(), time.time()), 0.0
        self.paused = 0.0
        """For how long the lab was stopped, or the machine slept."""

    def seconds(self) -> float:
        before, self._read_at = self._read_at, (time.monotonic(), time.time())
        # Only the second clock runs on in a sleep.
        steady, wall = (now - then for now, then in zip(self._read_at, before, strict=True))
        if max(steady, wall) > self.LONGEST_STEP:
            self.paused += max(steady, wall)
        else:
            self._seconds += steady
        return self._seconds

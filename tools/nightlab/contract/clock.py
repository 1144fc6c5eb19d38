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

"""Waiting for something that another process does, with no assumption about its speed."""

import json
import time
from contextlib import contextmanager

PATIENCE_SECONDS = 120


def until(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def event(study, kind, /, **data):
    """Wait for an event of this type whose data holds these values."""

    def found():
        feed = study / "events.jsonl"
        lines = feed.read_bytes().split(b"\n")[:-1] if feed.exists() else []
        events = (each for each in map(json.loads, lines) if each["type"] == kind)
        return next((each for each in events if data.items() <= each["data"].items()), None)

    return until(found)


@contextmanager
def running(study, *arguments, **options):
    """A `lab` of its own, which does not outlive the block."""
    with study.spawn(*arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()

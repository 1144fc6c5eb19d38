"""Ways in which a `lab` dies."""

import time
from contextlib import contextmanager
from unittest import mock

import pytest


class Killed(BaseException):
    """Stands for SIGKILL at a chosen point: the lab handles nothing of the kind."""


@contextmanager
def killed_at(owner, name, when=lambda *_args, **_options: True):
    """The block must die on entering this method."""
    real = getattr(owner, name)

    def dying(*args, **options):
        if when(*args, **options):
            raise Killed
        return real(*args, **options)

    with mock.patch.object(owner, name, dying), pytest.raises(Killed):
        yield


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def note(study, text="a note", **options):
    return study.lab("log", "note", "--msg", text, **options)


def notes(study):
    return [event["msg"] for event in study.events("note")]


def assert_sound(study):
    """All is committed, and a clone verifies."""
    assert study.git("status", "--porcelain", "--", ".", ":!code") == ""
    study.clone(f"clone-{time.time_ns()}").lab("verify")

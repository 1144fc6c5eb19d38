"""Real sandboxes for tests. One that is missing skips the test, but fails it in CI."""

import os
from functools import cache

import pytest

from nightlab.sandbox.backends import choose, why_not


def image():
    """Docker is tested only on an engine that was set up for it, never on the default one."""
    return os.environ.get("NIGHTLAB_TEST_IMAGE") if os.environ.get("DOCKER_HOST") else None


def require(name):
    """The back end of that name."""
    if reason := _why_not(name):
        missing(f"No {name} back end. {reason}")
    return _choose(name)


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@cache
def _why_not(name):
    if name == "docker" and image() is None:
        return "Set DOCKER_HOST and NIGHTLAB_TEST_IMAGE, as `.ci/docker.sh start DIR` prints them."
    return why_not(name, image())


@cache
def _choose(name):
    return choose(name, image=image())

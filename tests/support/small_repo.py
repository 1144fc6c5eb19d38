"""Repositories to plant bugs in: the example's library, and a tiny one for quick tests."""

import sys
from pathlib import Path

from nightlab.experiments.repair.pool import generate, sources, trees
from nightlab.sandbox import backends

LIBRARY = Path(__file__).parents[2] / "examples/repair/library"

SUMS = '''\
"""Sums."""


def total(numbers):
    result = 0  # so far
    for number in numbers:
        result += number
    return result


def sign(number):
    if number < 0:
        return -1
    else:
        return 1


def double(number):
    unused = 0
    return 2 * number


def untested(number):
    number += 1
    return number
'''

TESTS = """\
import time

import pytest

from tiny import sums


def test_total_of_two():
    assert sums.total([1, 2]) == 3


# A comment on three.
def test_total_of_three():
    assert sums.total([1, 2, 4]) == 7


@pytest.mark.parametrize("number", [1, time.time_ns()])
def test_positive(number):
    assert sums.sign(number) == 1


class TestNegative:
    def test_minus_one(self):
        assert sums.sign(-1) == -1


def test_double():
    assert sums.double(2) == 4
"""

TINY = {
    # With other plug-ins off, pytest starts in half the time.
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
    "tiny/__init__.py": "",
    "tiny/sums.py": SUMS,
    "tests/test_sums.py": TESTS,
}


def write(folder, texts=TINY):
    trees.write({path: text.encode() for path, text in texts.items()}, folder)
    return folder


def make_pool(folder, source=LIBRARY, *, count, seed=1, sandbox="auto", **options):
    fetched = [sources.fetch(str(source), Path.cwd())]
    request = generate.PoolRequest(fetched, folder, count, sys.executable, seed, **options)
    return generate.generate(request, generate.Surroundings(backends.choose(sandbox)))

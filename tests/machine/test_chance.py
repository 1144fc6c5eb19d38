"""Draws come from the operating system, through one module."""

import re
import subprocess
import sys
from random import Random

from nightlab.contract import chance
from support.study import REPOSITORY, Study

SOURCE = REPOSITORY / "tools/nightlab"


def holding(pattern):
    files = (path for path in SOURCE.rglob("*.py") if re.search(pattern, path.read_text()))
    return {path.relative_to(SOURCE).as_posix() for path in files}


def test_nothing_else_draws_a_seed_or_swaps_the_source():
    unseeded = r"SystemRandom|Random\(\)|default_rng\(\)|urandom|secrets\.(rand|choice|token_bytes)"
    assert holding(unseeded) == holding("drawn_from") == {"contract/chance.py"}


def test_two_labs_draw_differently():
    code = "from nightlab.contract import chance; print(chance.fresh_seed())"
    assert len({subprocess.check_output([sys.executable, "-I", "-c", code]) for _ in "ab"}) == 2


def test_a_seeded_source_gives_the_same_seal_again(tmp_path):
    def drawn(name, seed):
        with chance.drawn_from(Random(seed)):
            return Study(tmp_path / name).walk_to("execute").read("runs/r001/units.json")

    assert drawn("a", 1) == drawn("b", 1) != drawn("c", 2)

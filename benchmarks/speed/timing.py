"""Timing whole commands, each sample beside one of `python -c pass`.

It needs only the standard library, since a session runs it too: cases in, timings out, as JSON.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

BARE = ("python", "-c", "pass")


class Case(NamedTuple):
    argv: Sequence[str]
    """`{n}` becomes the sample's number."""
    cwd: str = "."
    stdin: str = ""


class Timing(NamedTuple):
    ms: float
    """By the wall clock, so that a driver's work and a disk's count too."""
    own_cpu_ms: float
    children_cpu_ms: float
    bare_ms: float

    @property
    def x(self) -> float:
        return self.ms / self.bare_ms


def _sample(case: Case, number: int) -> tuple[float, float, float]:
    argv = [word.replace("{n}", str(number)) for word in case.argv]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    began = time.perf_counter()
    with subprocess.Popen(argv, cwd=case.cwd, text=True, **pipes) as process:
        process.stdin.write(case.stdin)
        process.stdin.close()
        errors = process.stderr.read()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        ms = (time.perf_counter() - began) * 1000
        own = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e6
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{argv} failed:\n{errors[-2000:]}")
    return ms, own, max(0.0, (used.ru_utime + used.ru_stime) * 1000 - own)


def medians(cases: Mapping[str, Case], repeats: int) -> dict[str, Timing]:
    """The cases take turns, so that a busy moment falls on all alike. One round warms up."""
    rounds = [
        {name: (*_sample(case, number), _sample(Case(BARE), 0)[0]) for name, case in cases.items()}
        for number in range(repeats + 1)
    ][1:]
    return {
        name: Timing(*map(median, zip(*(each[name] for each in rounds), strict=True)))
        for name in cases
    }


def shared_out(case: Case, count: int) -> Timing:
    """One command that does a thing so many times, with its start-up shared among them."""
    before = [_sample(Case(BARE), 0)[0] for _ in range(100)]
    whole = _sample(case, 0)
    after = [_sample(Case(BARE), 0)[0] for _ in range(100)]
    return Timing(*(each / count for each in whole), median(before + after))


if __name__ == "__main__":
    asked = {name: Case(*case) for name, case in json.load(sys.stdin).items()}
    json.dump(medians(asked, int(sys.argv[1])), sys.stdout)

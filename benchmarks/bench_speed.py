"""The lab's speed beside its peers', in a new project and in a large one. It takes 25 minutes.

Usage: tools/.venv/bin/python benchmarks/bench_speed.py [--only PART ...] [--peers FOLDER]

It installs the peers, and then leaves the network. Keep the machine otherwise idle.
"""

import argparse
import os
import platform
import sys
import tempfile
import venv
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from speed import large, ours, peers
from speed.timing import Timing

from support.loopback import leave_the_network

PARTS = ("new", "peers", "large", "one-run")
TRIALS = 1000
UNITS = TRIALS // large.TRIALS_A_UNIT


def _isolate(scratch: Path) -> None:
    """One environment for all. Its `python` has no packages, which would slow it and flatter us."""
    venv.create(scratch / "bare", symlinks=True)
    (home := scratch / "home").mkdir()
    (home / ".gitconfig").write_text(
        "[user]\nname = benchmark\nemail = benchmark@example.invalid\n"
    )
    os.environ.clear()
    os.environ.update(peers.SETTINGS, HOME=str(home), LANG="C.UTF-8")
    os.environ["PATH"] = f"{scratch}/bare/bin:/usr/local/bin{os.pathsep}{os.defpath}"
    leave_the_network()


def _table(title: str, timings: dict[str, Timing], new: dict[str, Timing] | None = None) -> None:
    print(f"\n{title:34}{'ms':>9}{'x':>8}")
    for name, each in timings.items():
        growth = f"{each.x / new[name].x:8.2f} times a new project's" if new else ""
        print(f"{name:34}{each.ms:9.1f}{each.x:8.2f}{growth}", flush=True)


def _new(folder: Path) -> dict[str, Timing]:
    study = large.lay_out(folder, UNITS, work=ours.NO_OP).walk_to("build")
    timings = ours.in_a_session(folder) | ours.with_no_driver(folder)
    study.walk_to("execute")
    return timings | ours.sealed_trials(folder, TRIALS)


def _large(folder: Path, new: dict[str, Timing]) -> None:
    print(f"\n{large.describe(large.grow(folder))}", flush=True)
    timings = ours.with_no_driver(folder) | ours.in_a_session(folder)
    large.seal_another(folder, UNITS, work=ours.NO_OP)
    _table("The large project", timings | ours.sealed_trials(folder, TRIALS), new)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--peers", type=Path, help="a folder in which to keep the peers installed")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        installed = args.peers.resolve() if args.peers else scratch / "peers"
        if "peers" in args.only:
            peers.install(installed)
        _isolate(scratch)
        print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()}")
        new = _new(scratch / "new") if "new" in args.only else {}
        if new:
            _table("A new project", new)
        if "peers" in args.only:
            _table("The peers", peers.measure(installed, scratch))
        if "large" in args.only:
            _large(scratch / "large", new)
        if "one-run" in args.only:
            print(f"\n{large.describe(large.grow(scratch / 'one-run', runs=1))}")


if __name__ == "__main__":
    main()

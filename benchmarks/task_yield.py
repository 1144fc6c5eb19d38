"""Make a pool from four real projects, and print how many mutations the nine gates admit.

    tools/.venv/bin/python benchmarks/task_yield.py FOLDER [--count 160] [--seed 1] [--jobs 2]

pip fetches the projects and their tests' dependencies into FOLDER. Run it again to resume.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from nightlab.experiments.repair.pool import folder, generate, sources
from nightlab.experiments.repair.pool.store import Pool
from nightlab.sandbox import backends

PROJECTS = {"addict": "2.4.0", "boltons": "26.2.0", "marshmallow": "4.4.0", "toolz": "1.2.0"}
DEPENDENCIES = ("pytest", "simplejson", "tzdata")


def fetch(work: Path) -> tuple[str, list[Path]]:
    python = str(work / "venv/bin/python")
    sdists = [work / f"sdists/{name}-{version}.tar.gz" for name, version in PROJECTS.items()]
    if not all(sdist.exists() for sdist in sdists):
        subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
        pip = [python, "-m", "pip", "--quiet"]
        subprocess.run([*pip, "install", *DEPENDENCIES], check=True)
        for name, version in PROJECTS.items():
            download = ["download", "--no-deps", "--no-binary", name, f"{name}=={version}"]
            subprocess.run([*pip, *download, "--dest", work / "sdists"], check=True)
    return python, sdists


def report(pool: Pool) -> None:
    entries = [json.loads(page.read_text()) for page in (pool.folder / folder.JOURNAL).iterdir()]
    for key in ("source_repository", "mutation_rule"):
        names = [(e["record"][key], not e["rejection"]) for e in entries]
        tally = Counter(("compound" if "+" in name else name, taken) for name, taken in names)
        for name in sorted({name for name, _ in tally}):
            print(f"{name}: {tally[name, True]} of {tally[name, True] + tally[name, False]}")
    print(f"Admitted {len(pool.tasks)} of {len(entries)}. Rejected: {pool.manifest.rejections}")
    both = sum(not set(task.failing).isdisjoint(task.hidden) for task in pool.tasks)
    print(f"{both} tasks also fail a hidden test. Manifest {pool.digest}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for flag, default in (("--count", 160), ("--seed", 1), ("--jobs", 2)):
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()
    work = args.folder.resolve()
    python, sdists = fetch(work)
    fetched = [sources.fetch(str(sdist), work) for sdist in sdists]
    request = generate.PoolRequest(
        fetched, work / "pool", args.count, python, args.seed, jobs=args.jobs
    )
    surroundings = generate.Surroundings(
        backends.choose("auto"),
        say=lambda text: print(text, file=sys.stderr),
        on_verdict=lambda admitted, tried: print(f"{admitted} of {tried}", file=sys.stderr),
    )
    began = time.monotonic()
    report(generate.generate(request, surroundings))
    print(f"{time.monotonic() - began:.0f} s in {surroundings.sandbox.name}, ", end="")
    print(f"on {os.cpu_count()} cores with a load of {os.getloadavg()[2]:.1f} over 15 minutes")


if __name__ == "__main__":
    main()

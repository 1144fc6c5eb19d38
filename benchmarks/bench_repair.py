"""The lab's overhead in repair trials, the record's writing included.

Usage: bench_repair.py DIR [SECONDS]. The scripted model takes SECONDS (default 1) for a reply.
"""

import json
import os
import runpy
import sys
import time
from pathlib import Path

from nightlab import cli, template
from nightlab.commands.new import make_project
from nightlab.experiments.repair.pool.store import Pool

EXAMPLE = template.EXAMPLES / "repair"
MODELS = runpy.run_path(str(EXAMPLE / "code/scripted_model.py"))
SCREEN = {"first": 20, "go_on": [0, 20], "total": 20, "admit": [0, 20]}
"""It gives each task 20 single tries, whatever they score."""


def lab(*arguments: object) -> None:
    if code := cli.main(list(map(str, arguments))):
        sys.exit(code)


def main(folder: Path, delay: float) -> None:
    class Slow(MODELS["Script"]):
        def reply(self, *asked: object) -> str:
            time.sleep(delay)
            return super().reply(*asked)

    project, pool = folder / "project", folder / "pool"
    make_project(project)
    protocol = (EXAMPLE / "PROTOCOL.md").read_text().replace("parallel: 2", "parallel: 1")
    (project / "PROTOCOL.md").write_text(
        protocol.replace("units: 20", f"units: 20\n    canary: false\n    screen: {SCREEN}")
    )
    os.chdir(project)
    lab("init")
    options = ("--pool", pool, "--count", 3, "--seed", 1, "--python", sys.executable)
    lab("tasks", "generate", EXAMPLE / "library", *options)
    with MODELS["serve"](Slow(Pool.open(pool))) as url:
        os.environ.update(REPAIR_POOL=str(pool), REPAIR_MODEL_URL=url)
        lab("plan", "set")
        lab("tasks", "calibrate", "exp01")

    paths = sorted((pool / "traces").iterdir(), key=os.path.getmtime)
    span = os.path.getmtime(paths[-1]) - os.path.getmtime(paths[0])
    traces = [json.loads(path.read_text()) for path in paths[1:]]
    # The model's time is taken from its calls, so the harness around them counts as overhead.
    model = sum(call["seconds"] for trace in traces for call in trace["model_calls"])
    own = span - model - sum(trace["seconds"]["truth"] for trace in traces)
    print(f"{len(traces)} trials: {1000 * own / len(traces):.0f} ms each, {own / span:.1%} of all")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), float(sys.argv[2]) if sys.argv[2:] else 1)

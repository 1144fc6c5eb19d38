"""Plants bugs in the example's library, and serves the scripted models while the study runs."""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.driver.demo import Say, data_folder
from nightlab.experiments.repair.pool.store import Pool

EXAMPLE = Path(__file__).parent
TASKS = 70

_ONE_STREAM = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def lab(project: Path, say: Say, *arguments: object) -> None:
    command = [sys.executable, "-m", "nightlab", *map(str, arguments)]
    environment = {**os.environ, "LAB_ROOT": str(project)}
    with subprocess.Popen(command, cwd=project, env=environment, **_ONE_STREAM) as running:
        for line in running.stdout or ():
            if not line.startswith("Next:"):  # the demo takes each next step itself
                say(line.rstrip())
    if running.returncode:
        raise LabError(f"The example could not be prepared: `lab {arguments[0]}` failed.")


@contextmanager
def prepare(project: Path, say: Say, tasks: int = TASKS) -> Iterator[None]:
    shutil.rmtree(project / "library")  # the source as it should be is every task's answer
    pool = Path(tempfile.mkdtemp(prefix="repair-pool-", dir=data_folder()))
    say("Simulated: the bugs, the tests and the sandboxes are real, and the models are scripts.")
    lab(project, say, "init")
    options = ("--pool", pool, "--count", tasks, "--seed", 1, "--python", sys.executable)
    lab(project, say, "tasks", "generate", EXAMPLE / "library", *options)
    models = runpy.run_path(str(project / "code/scripted_model.py"))
    with models["serve"](models["Script"](Pool.open(pool))) as url:
        os.environ.update(REPAIR_POOL=str(pool), REPAIR_MODEL_URL=url)
        yield

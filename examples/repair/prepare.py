"""Plants bugs in the example's library, and serves the scripted models while the study runs."""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.driver.demo import Say, data_folder
from nightlab.experiments.repair.pool.store import Pool

EXAMPLE = Path(__file__).parent
TASKS = 41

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


def python_with_pytest(say: Say) -> Path:
    if find_spec("pytest") and import_module("pytest").version_tuple >= (8, 4):
        return Path(sys.executable)
    python = data_folder() / "repair-python/bin/python"
    if not python.with_name("pytest").exists():
        say(f"Installing pytest into {python.parents[1]}, once.")
        try:
            venv.create(python.parents[1], clear=True, symlinks=True, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", "pytest"], check=True)
        except subprocess.CalledProcessError:
            raise LabError("The example needs pytest, and pip could not install it.") from None
    return python


@contextmanager
def prepare(project: Path, say: Say, tasks: int = TASKS) -> Iterator[None]:
    shutil.rmtree(project / "library")  # the source as it should be is every task's answer
    python = python_with_pytest(say)
    pool = Path(tempfile.mkdtemp(prefix="repair-pool-", dir=data_folder()))
    say("Simulated: the bugs, the tests and the sandboxes are real, and the models are scripts.")
    lab(project, say, "init")
    options = ("--pool", pool, "--count", tasks, "--seed", 1, "--python", python)
    lab(project, say, "tasks", "generate", EXAMPLE / "library", *options)
    models = runpy.run_path(str(project / "code/scripted_model.py"))
    with models["serve"](models["Script"](Pool.open(pool))) as url:
        os.environ.update(REPAIR_POOL=str(pool), REPAIR_MODEL_URL=url)
        yield

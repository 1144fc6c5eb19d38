"""The peers: each installed apart from the lab, and each given the same no-op trial."""

import subprocess
import venv
from pathlib import Path

from speed.timing import Case, Timing, medians, shared_out

# Each has a virtualenv to itself: beside MLflow's pandas, Sacred takes twice as long to start.
PACKAGES = {
    "labloop": ["labloop==1.0.5"],
    "sacred": ["sacred==0.8.7", "setuptools<81"],  # it imports pkg_resources
    "dvc": ["dvc==3.67.1"],
    "mlflow": ["mlflow==3.18.2"],
}
SETTINGS = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",  # its quickest store
}
REPEATS = 10
LABLOOP_TRIALS = 200

SACRED = """\
from sacred import Experiment
from sacred.observers import FileStorageObserver

experiment = Experiment("no-op")
experiment.observers.append(FileStorageObserver("runs"))


@experiment.automain
def main(_run):
    _run.log_scalar("score", 1)
"""
MLFLOW = """\
import mlflow

mlflow.set_tracking_uri("mlruns")
with mlflow.start_run():
    mlflow.log_param("seed", 1)
    mlflow.log_metric("score", 1)
"""
DVC = """\
stages:
  trial:
    cmd: python -c pass; echo '{"score":1}' >score.json
    params: [seed]
    metrics: [{score.json: {cache: false}}]
"""


def install(folder: Path) -> None:
    for name, packages in PACKAGES.items():
        venv.create(folder / name, with_pip=True, symlinks=True)
        subprocess.run([folder / name / "bin/pip", "install", "--quiet", *packages], check=True)


def _repository(folder: Path, texts: dict[str, str], *set_up: list[str]) -> str:
    folder.mkdir()
    for name, text in texts.items():
        (folder / name).write_text(text)
    saving = ["git", "add", "--all"], ["git", "commit", "--message=Start"]
    for command in (["git", "init"], *set_up, *saving):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return str(folder)


def _labloop(program: str, folder: Path) -> Timing:
    cwd = _repository(folder, {"code.txt": ""}, [program, "init"])
    trial = ["--run", "python -c pass; echo score=1", "--metric", "score"]
    subprocess.run([program, "baseline", *trial], cwd=cwd, check=True, capture_output=True)
    changes = ["--propose", "echo more >>code.txt", "--trials", str(LABLOOP_TRIALS)]
    return shared_out(Case([program, "run", *trial, *changes], cwd), LABLOOP_TRIALS)


def measure(installed: Path, scratch: Path) -> dict[str, Timing]:
    dvc, labloop = (f"{installed}/{name}/bin/{name}" for name in ("dvc", "labloop"))
    in_dvc = _repository(
        scratch / "dvc",
        {"dvc.yaml": DVC, "params.yaml": "seed: -1\n"},
        [dvc, "init"],
        [dvc, "config", "core.check_update", "false"],
    )
    in_sacred = _repository(scratch / "sacred", {"trial.py": SACRED})
    in_mlflow = _repository(scratch / "mlflow", {"trial.py": MLFLOW})
    cases = {
        "Sacred, a trial": Case([f"{installed}/sacred/bin/python", "trial.py"], in_sacred),
        "DVC, a trial": Case([dvc, "exp", "run", "--set-param", "seed={n}"], in_dvc),
        "MLflow, a trial": Case([f"{installed}/mlflow/bin/python", "trial.py"], in_mlflow),
        "`dvc status`": Case([dvc, "status"], in_dvc),
    }
    timings = {"labloop, a trial": _labloop(labloop, scratch / "labloop")}
    cases["`labloop log`"] = Case([labloop, "log"], str(scratch / "labloop"))
    return timings | medians(cases, REPEATS)

"""What works in the owner's shell works in a trial, with no change to the script."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from nightlab.protocol import granting
from nightlab.sandbox import gpus
from nightlab.trials import evidence
from support import backends
from support.study import LAB, experiment, protocol

TRAIN = f"{sys.executable} code/train.py"
MODEL = "SCORE = 0.5\n"
IMPORTS_IT = "from model import SCORE\nprint('score:', SCORE)"


def check(study, command=TRAIN, *flags, code=0, **trial):
    study.write("PROTOCOL.md", protocol([experiment(arms={"main": command})], trial=trial))
    lines = study.lab("check", "--json", *flags, code=code).json["lines"]
    return " ".join(line["text"] for line in lines)


def commit(study, *where):
    study.git(*where, "add", "--all")
    study.git(*where, "commit", "--quiet", "--message=Write")


def test_a_submodule_is_there_at_its_recorded_commit(study):
    study.write("vendor/model.py", MODEL)
    study.git("-C", "vendor", "init", "--quiet")
    commit(study, "-C", "vendor")
    study.git("submodule", "add", "./vendor", "vendor")
    study.write("code/train.py", f"import sys; sys.path.append('vendor')\n{IMPORTS_IT}")
    commit(study)
    study.write("vendor/model.py", "SCORE = 0.9\n")
    assert "gave score 0.5" in check(study)


@pytest.mark.parametrize("outside", [False, True])
def test_pythonpath_is_followed(study, monkeypatch, outside):
    folder = Path.home() / "library" if outside else Path("src")
    study.write(folder / "model.py", MODEL)
    study.write("code/train.py", IMPORTS_IT)
    commit(study)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    assert "gave score 0.5" in check(study)


def test_a_library_on_pythonpath_is_sealed(study, monkeypatch):
    study.write(Path.home() / "library/model.py", MODEL)
    monkeypatch.setenv("PYTHONPATH", str(Path.home() / "library"))
    study.walk_to("execute").write(Path.home() / "library/model.py", "SCORE = 1\n")
    study.lab("run", "sealed", code=1)
    assert "entry 1 of PYTHONPATH" in study.last("gate.requested")["question"]


def test_pythonpath_never_shows_the_home_folder(study, monkeypatch):
    backends.require("bubblewrap")
    study.write(Path.home() / "diary", "1")
    monkeypatch.setenv("PYTHONPATH", str(Path.home()))
    assert "cannot see ~/diary" in check(study, f"cat {Path.home()}/diary && echo score: 1", code=1)


def test_the_users_own_packages_are_found(study, monkeypatch):
    python = os.path.realpath(sys.executable)  # a virtualenv leaves them out
    packages = Path.home() / ".local" / Path(site.USER_SITE).relative_to(site.USER_BASE)
    study.write(packages / "model.py", MODEL)
    study.write("code/train.py", IMPORTS_IT)
    assert "gave score 0.5" in check(study, f"{python} code/train.py")


def test_git_knows_the_commit_and_nothing_else(study):
    study.write("old.txt", "gone")
    commit(study)
    study.git("remote", "add", "origin", "https://user:password@example.invalid/repo")
    study.git("rm", "--quiet", "old.txt")
    commit(study)
    head, old = study.git("rev-parse", "HEAD"), study.git("rev-parse", "HEAD~:old.txt")
    study.write("code/ask.sh", f"""set -e
        [ "$(git rev-parse HEAD)" = {head} ]; [ "$(git log -1 --format=%H)" = {head} ]
        [ "$(git describe --always --dirty)" = {head[:7]} ]; [ -z "$(git status --porcelain)" ]
        [ -z "$(git remote)" ]; git cat-file -e {old} || echo score: 1
    """)  # fmt: skip
    assert "gave score 1" in check(study, "sh code/ask.sh")


@pytest.mark.slow
def test_a_project_under_uv_run_reaches_a_verdict(study, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not shutil.which("uv"):
        backends.missing("It needs uv.")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    project = '[project]\nname = "model"\nversion = "1"\n'
    backend = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    study.write("pyproject.toml", project + backend)
    study.write("src/model/__init__.py", MODEL)
    noise = "random.Random(os.environ['LAB_SEED']).random() / 50"
    noisy = f"import os, random\nprint('score:', SCORE + {noise})"
    study.write("code/train.py", f"from model import SCORE\n{noisy}")
    sync = ["uv", "sync", "--offline", "--python", os.path.realpath(sys.executable)]
    subprocess.run(sync, cwd=study.root, check=True)
    entry = experiment(arms={"main": "uv run code/train.py"}, units=None, design="lean")
    study.write("PROTOCOL.md", protocol([entry], criterion="The score is at least 0.1."))
    commit(study)
    study.lab("loop")
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}


@pytest.mark.slow
def test_a_user_whom_only_the_environment_names_keeps_that_name(study):
    stranger = ["unshare", "--map-user=54321", "--map-group=54321"]
    if not shutil.which("unshare") or subprocess.run([*stranger, "true"], check=False).returncode:
        pytest.skip("needs user namespaces")
    study.write("code/train.py", "import getpass\nprint('score:', len(getpass.getuser()))")
    study.write("PROTOCOL.md", protocol([experiment(arms={"main": TRAIN})]))
    env = {**os.environ, "USER": "owner", "LOGNAME": "owner"}
    argv = [*stranger, *LAB, "check", "--json"]
    said = subprocess.run(argv, cwd=study.root, env=env, capture_output=True, check=False)
    assert b"gave score 5" in said.stdout


def test_a_cache_is_read_and_added_to_and_never_changed(study):
    backends.require("bubblewrap")
    cache = Path.home() / ".cache/huggingface"
    study.write(cache / "hub/models--a/blobs/1", "score: 1\n")
    study.write(cache / "token", "a secret")
    study.write("code/ask.sh", f"""set -e; cd "$HF_HUB_CACHE/models--a/blobs"
        [ "$HF_HUB_OFFLINE" = 1 ]; [ ! -e {cache}/token ]
        echo new >2; (echo 2 >1) || cat 1
    """)  # fmt: skip
    assert "gave score 1" in check(study, "sh code/ask.sh")
    assert [path.read_text() for path in cache.glob("hub/*/blobs/*")] == ["score: 1\n"]


def test_fix_writes_each_grant_that_the_last_one_hid(study):
    backends.require("bubblewrap")
    for name in ("one", "two"):
        study.write(Path.home() / name, "")
    command = f"cat {Path.home()}/one && cat {Path.home()}/two && echo score: 1"
    assert "gave score 1" in check(study, command, "--fix")
    assert "read: [~/one, ~/two]" in study.read("PROTOCOL.md")
    assert "not open to the orchestrator" in study.refused("check", "--fix", role="orchestrator")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "trial:\n  gpus: 1\n"),
        ("trial:\n", "trial:\n  gpus: 1\n"),
        ("trial: {network: true}\n", "trial: {network: true, gpus: 1}\n"),
        (
            "trial:\n  env: [A] # mine\n\n# why\nz: 1\n",
            "trial:\n  env: [A] # mine\n  gpus: 1\n\n# why\nz: 1\n",
        ),
    ],
)
def test_a_grant_leaves_the_owners_other_lines_alone(before, after):
    def whole(block):
        return f"---\nid:   x  # kept\n{block}---\ntrial: in the prose\n"

    assert granting.with_grants(whole(before), {"gpus": 1}) == whole(after)


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.delenv(gpus.VISIBLE, raising=False)
    monkeypatch.setattr(evidence, "hardware", lambda: {"gpus": ["A GPU"]})
    monkeypatch.setattr(gpus, "installed", lambda: ["A GPU"])


def test_a_gpu_that_stops_answering_pauses_the_night(study, one_gpu, monkeypatch):
    def installed():
        in_a_trial = len(study.events("trial.launch")) == 4
        return [] if in_a_trial and "Paused" not in study.read("events.jsonl") else ["A GPU"]

    monkeypatch.setattr(gpus, "installed", installed)
    monkeypatch.setattr("nightlab.machine.budget.pacing.POLL_SECONDS", 0)
    study.write("PROTOCOL.md", protocol([experiment(units=None, design="lean")], trial={"gpus": 1}))
    study.walk_to("analyze")
    lost = [each["data"] for each in study.events("trial.done") if each["data"]["status"] != "ok"]
    assert [(each["status"], each.get("scores", {})) for each in lost] == [("infra", {})]
    assert "Paused: 1 of this machine's 1 GPUs no longer answer" in study.read("events.jsonl")


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "CUDA_HOME"])
def test_a_toolkit_that_a_variable_names_is_there(study, monkeypatch, variable):
    study.write(Path.home() / "toolkit/libscore.so", "score: 1\n")
    monkeypatch.setenv(variable, str(Path.home() / "toolkit"))
    assert "gave score 1" in check(study, f'cat "${variable}/libscore.so"')


def test_a_conda_environment_is_there_whole(study, monkeypatch):
    prefix = Path.home() / "miniforge3/envs/research"
    study.write(prefix / "conda-meta/history", "")
    study.write(prefix / "etc/score", "score: 1\n")
    study.write(prefix / "bin/train", '#!/bin/sh\ncat "$CONDA_PREFIX/etc/score"\n')
    (prefix / "bin/train").chmod(0o755)
    monkeypatch.setenv("CONDA_PREFIX", str(prefix))
    monkeypatch.setenv("PATH", f"{prefix}/bin{os.pathsep}{os.environ['PATH']}")
    assert "gave score 1" in check(study, "train")


def test_a_script_that_could_use_the_gpu_never_loses_it_silently(study, one_gpu, monkeypatch):
    study.write("code/train.py", "def train():\n    import torch\nprint('score: 1')")
    assert "It uses torch, and would get no GPU" in check(study, code=1)
    assert "run on the CPU, as the protocol says" in check(study, gpus=0)
    assert "each trial gets 1 of 1" in check(study, TRAIN, "--fix")
    monkeypatch.setenv(gpus.VISIBLE, "-1")
    assert "can use 0 here, so a script may fall back on the CPU" in check(study, gpus=1)

"""Commands that work in the owner's shell and fail in a trial. Each remedy is tried too."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.study import LAB, experiment, protocol

TRAIN = f"{sys.executable} code/train.py"
MODEL = "SCORE = 0.5\n"


def check(study, command=TRAIN, code=1, **trial):
    study.write("PROTOCOL.md", protocol([experiment(arms={"main": command})], trial=trial))
    return " ".join(line["text"] for line in study.lab("check", "--json", code=code).json["lines"])


def commit(study, *where):
    owner = ("-c", "user.name=Owner", "-c", "user.email=owner@example.invalid")
    study.git(*where, "add", "--all")
    study.git(*where, *owner, "commit", "--quiet", "--message=Write")


@pytest.mark.parametrize(
    "source",
    [
        "from vendor.model import SCORE",
        "from vendor import model",
        "sys.path.append('vendor'); import model",
        "open('vendor/model.py')",
    ],
)
def test_a_submodule_is_named(study, source):
    study.write("vendor/model.py", MODEL)
    study.git("-C", "vendor", "init", "--quiet")
    commit(study, "-C", "vendor")
    study.git("submodule", "add", "./vendor", "vendor")
    study.write("code/train.py", f"import sys; sys.path.append('.')\n{source}\nprint('score: 1')")
    commit(study)
    said = check(study)
    assert "vendor is a git submodule" in said
    assert "`git add`" not in said
    assert "submodule" not in check(study, f"{sys.executable} -c 'import helpers'")

    study.git("rm", "--cached", "vendor")
    shutil.rmtree(study / "vendor/.git")
    commit(study)
    assert "gave score 1" in check(study, code=0)


@pytest.mark.parametrize("outside", [False, True])
def test_pythonpath_is_named_with_the_grants_that_it_needs(study, monkeypatch, outside):
    folder = Path.home() / "library" if outside else Path("src")
    study.write(folder / "model.py", MODEL)
    study.write("code/train.py", "from model import SCORE\nprint('score:', SCORE)")
    commit(study)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    said = check(study)
    assert "`env: [PYTHONPATH]`" in said
    assert ("`read: [~/library]`" in said) == outside
    assert "gave score 0.5" in check(
        study, code=0, env=["PYTHONPATH"], read=["~/library"] * outside
    )


def test_a_script_that_asks_git_is_told_that_it_has_no_repository(study):
    assert "and no git repository" in check(study, "git rev-parse HEAD && echo score: 1")


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_uv_run_is_told_not_to_install(study, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    project = '[project]\nname = "model"\nversion = "1"\n'
    backend = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    study.write("pyproject.toml", project + backend)
    study.write("src/model/__init__.py", MODEL)
    study.write("code/train.py", "from model import SCORE\nprint('score:', SCORE)")
    subprocess.run(["uv", "sync", "--python", sys.executable], cwd=study.root, check=True)
    commit(study)
    said = check(study, "uv run code/train.py")
    assert "`uv run --no-sync`" in said
    assert "$LAB_OUT" not in said
    for fixed in ("uv run --no-sync code/train.py", ".venv/bin/python code/train.py"):
        assert "gave score 0.5" in check(study, fixed, code=0)


@pytest.mark.slow
def test_a_user_whom_only_the_environment_names_is_told_to_pass_it_on(study):
    stranger = ["unshare", "--map-user=54321", "--map-group=54321"]
    if not shutil.which("unshare") or subprocess.run([*stranger, "true"], check=False).returncode:
        pytest.skip("needs user namespaces")

    def said(**trial):
        study.write("PROTOCOL.md", protocol([experiment(arms={"main": TRAIN})], trial=trial))
        env = {**os.environ, "USER": "owner"}
        argv = [*stranger, *LAB, "check", "--json"]
        return subprocess.run(
            argv, cwd=study.root, env=env, capture_output=True, check=False
        ).stdout

    study.write("code/train.py", "import getpass\nprint('score:', len(getpass.getuser()))")
    assert b"`env: [USER]`" in said()
    assert b"gave score 5" in said(env=["USER"])

import json
import shutil
from pathlib import Path

import pytest

from support.study import SCORE_SCRIPT, Study

SETTINGS = '{"permissions": {"deny": ["WebFetch"]}}'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return Study(tmp_path / "work", make=False)


@pytest.fixture
def repository(folder):
    folder.write("score.sh", SCORE_SCRIPT)
    folder.write(".claude/settings.json", SETTINGS)
    folder.write(".gitignore", "runs/\n*.json\n*.log")
    folder.write("runs/old/checkpoint", "weights")
    folder.git("init", "--quiet", "--initial-branch=trunk")
    folder.git("add", "--force", "score.sh", ".gitignore", ".claude")
    folder.git("commit", "--quiet", "--message=Mine")
    return folder


def test_adoption_overwrites_nothing_and_leaves_the_owners_branch_alone(repository):
    repository.write("venv/pyvenv.cfg", "")
    before = repository.snapshot()
    assert "venv/bin/python" in repository.lab("new", ".").out
    after = repository.snapshot()
    assert [path.name for path in before if before[path] != after[path]] == [".gitignore"]
    assert after[repository / ".gitignore"].startswith(before[repository / ".gitignore"] + b"\n")
    assert "hook session-start" in repository.read(".claude/lab-settings.json")
    assert repository.git("status", "--porcelain", "--branch") == "## nightlab"
    repository.git("switch", "--quiet", "trunk")
    assert repository.snapshot() == before


@pytest.mark.slow
def test_an_adopted_repository_commits_its_evidence_whatever_it_ignores(repository):
    arms = ["--run", "sh score.sh 0.9", "--control", "sh score.sh 0.5"]
    repository.lab("new", ".", *arms, "--metric", "score", "--gate", ">= 1.2", "--ratio")
    repository.conf(backoff_sec=0)
    repository.lab("loop")
    assert "H1 GO (SUPPORTED)" in repository.clone().lab("verify").out
    assert "checkpoint" not in repository.git("ls-files")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("score.sh", "Commit or stash"),
        ("REPORT.md", "git mv REPORT.md"),
        ("protocol/__init__.py", "git mv protocol"),
    ],
)
def test_a_repository_that_would_lose_something_is_refused(repository, path, cause):
    repository.write(path, "mine")
    assert cause in repository.refused("new", ".")
    assert repository.git("branch", "--format=%(refname:short)") == "trunk"


def test_a_new_protocol_leaves_only_the_prose_to_write(folder):
    folder.lab("new", "my 2nd study")
    project = Study(folder / "my 2nd study", make=False)
    prose = project.read("PROTOCOL.md").replace("REPLACE-ME", "Accuracy is at least 0.9")
    project.write("PROTOCOL.md", prose)
    assert "Started my-2nd-study" in project.lab("init").out


def test_neither_the_home_folder_nor_a_part_of_a_repository_becomes_a_project(repository):
    assert "is your home folder" in repository.refused("new", "~")
    assert not (Path.home() / ".claude").exists()
    repository.write("part [1]/a.sh", "")
    repository.git("add", ".")
    assert f"`lab new .` in {repository.root}" in repository.refused("new", "part [1]")
    repository.lab("new", "~untracked")


def test_a_branch_of_that_name_is_not_reused_unasked(repository):
    repository.git("branch", "nightlab")
    assert "git switch nightlab" in repository.lab("new", ".").out
    assert repository.git("branch", "--show-current") == "nightlab-2"
    assert repository.git("rev-parse", "nightlab") == repository.git("rev-parse", "trunk")


def test_in_a_project_it_only_puts_back_what_is_missing(started):
    before = started.snapshot()
    assert "No file is missing" in started.lab("new", ".").out
    shutil.rmtree(started / ".claude")
    (started / "PROTOCOL.md").unlink()
    assert ".claude/prompts/build.md" in started.lab("new", ".").out
    assert started.snapshot() == before
    assert started.git("branch", "--format=%(refname:short)") == "main"


@pytest.mark.slow
def test_a_first_result_takes_three_commands(folder):
    folder.write("score.sh", SCORE_SCRIPT)
    folder.lab(
        "new", "my study", "--run", "sh score.sh 0.9", "--metric", "score", "--gate", ">=0.8"
    )
    project = Study(folder / "my study", make=False)
    project.conf(backoff_sec=0)
    said = project.lab("loop")
    assert project.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    assert "warning" not in said.out + said.err


@pytest.mark.parametrize("gate", [[], ["--gate", "<= -1e-3"], ["--ratio", "--gate", "<=0.9"]])
def test_a_draft_holds_any_command_as_it_was_typed(folder, gate):
    command = "echo \"loss: 1\" # {seed}: 'é'\n---"
    folder.lab("new", "123", "--run", command, "--control", "true", "--metric", "loss", *gate)
    project = Study(folder / "123", make=False)
    assert "warning" not in project.lab("init").err
    project.lab("plan", "set")
    assert json.loads(project.read("plan.json"))["experiments"][0]["arms"]["treatment"] == command


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--run", "true"], "--metric"),
        (["--run", "true", "--metric", "a|b"], "metric"),
        (["--run", "true", "--metric", "m", "--ratio"], "--control"),
        (["--run", "true", "--metric", "m", "--time-limit", "soon"], "duration"),
    ],
)
def test_a_bad_draft_makes_nothing(folder, flags, cause):
    assert cause in folder.refused("new", "study", *flags)
    assert not (folder / "study").exists()

"""A clone of nightlab runs the lab beside it, so its upgrade is a merge of the repository."""

import os
import shutil
import site
import subprocess
import sys

import pytest

from nightlab import template
from support.released import append, copy_template, prepend, upgraded
from support.study import SCORE_SCRIPT, protocol

INIT, VERSION = ".claude/prompts/init.md", "tools/nightlab/__init__.py"


def commit(study):
    study.git("add", "--all")
    study.git("commit", "--quiet", "--message", "Change it")


@pytest.fixture
def upstream(tmp_path):
    rest = ("tools/nightlab", "tools/requirements.lock", "FORMAT.json", "protocol")
    copy = copy_template(tmp_path / "nightlab", *rest)
    copy.git("init", "--quiet")
    commit(copy)
    return copy


@pytest.fixture
def clone(upstream):
    """A started study with an edited prompt, and a repository that has moved on."""
    study = upstream.clone()
    study.conf(agent="builtin")
    study.write("PROTOCOL.md", protocol())
    study.write("code/score.sh", SCORE_SCRIPT)
    study.lab("init")
    prepend(study, INIT, "Mine.\n")
    for path in (INIT, "PROTOCOL.md", ".claude/loop.conf"):
        append(upstream, path, "# New.\n")
    append(upstream, VERSION, '__version__ = "99"\n')
    upstream.write("scripts/new.sh", "#!/bin/sh\n")
    (upstream / "scripts/new.sh").chmod(0o755)
    commit(upstream)
    return study


def test_code_and_prompts_come_together_and_the_study_stays(clone, upstream):
    before = clone.snapshot(), clone.git("show-ref", "--head")
    foreseen = upgraded(clone, "--from", "origin", "--dry-run")
    assert (clone.snapshot(), clone.git("show-ref", "--head")) == before
    assert upgraded(clone, "--from", "../nightlab") == foreseen
    assert clone.read(INIT) == "Mine.\n" + upstream.read(INIT)
    assert clone.read(VERSION) == upstream.read(VERSION)
    assert clone.read("PROTOCOL.md") == protocol()
    assert os.access(clone / "scripts/new.sh", os.X_OK)
    assert clone.git("rev-parse", "HEAD^2") == upstream.git("rev-parse", "HEAD")
    assert clone.git("status", "--porcelain", "--untracked-files=no") == ""
    clone.lab("log", "note", "--msg", "Upgraded")
    clone.clone("second").lab("verify")

    head = clone.git("rev-parse", "HEAD")
    assert upgraded(clone, "--from", "origin") == {}
    assert clone.git("rev-parse", "HEAD") == head


def test_another_checkouts_lab_brings_it_to_that_checkout(clone, upstream, monkeypatch):
    monkeypatch.setattr(template, "ROOT", upstream.root)
    clone.git("remote", "remove", "origin")
    assert upgraded(clone)[VERSION] == "updated"


def test_a_conflict_in_the_labs_code_holds_everything_back(clone):
    append(clone, VERSION, '__version__ = "mine"\n')
    before = clone.snapshot(), clone.git("rev-parse", "HEAD")
    assert upgraded(clone, "--from", "origin", code=1)[VERSION] == "conflict"
    assert (clone.snapshot(), clone.git("rev-parse", "HEAD")) == before


def test_a_source_that_cannot_be_merged_is_refused(clone, upstream, monkeypatch, tmp_path):
    monkeypatch.setattr(template, "ROOT", clone.root)
    assert "--from URL" in clone.refused("upgrade", "--from", tmp_path / "nothing")
    assert "holds a study" in clone.refused("upgrade", "--from", clone.clone("backup").root)
    shutil.rmtree(upstream / ".git")
    upstream.git("init", "--quiet")
    commit(upstream)
    assert "shares no history" in clone.refused("upgrade")
    clone.git("remote", "remove", "origin")
    assert "no remote" in clone.refused("upgrade")


def test_without_its_own_lab_it_is_a_project_like_any_other(clone, tmp_path):
    (clone / "tools/nightlab").rename(tmp_path / "moved")
    clone.lab("upgrade", "--prefer", "mine")
    assert clone.read(INIT).startswith("Mine.\n")
    assert upgraded(clone) == {}


@pytest.mark.slow
def test_it_upgrades_itself_and_runs_its_night(clone):
    def run(*command):
        env = {**os.environ, "PATH": os.defpath}
        return subprocess.check_output(command, cwd=clone.root, env=env, text=True)

    run(sys.executable, "-m", "venv", "--without-pip", "tools/.venv")
    (packages,) = (clone / "tools/.venv").glob("lib/python*/site-packages")
    (packages / "nightlab.pth").write_text(f"../../../..\n{site.getsitepackages()[0]}\n")
    shutil.copy(clone / "tools/requirements.lock", clone / "tools/.venv")
    assert "Upgraded to origin" in run("tools/lab", "upgrade")
    assert run("tools/lab", "--version") == "nightlab 99\n"
    run("./loop.sh")
    assert clone.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    run("tools/lab", "verify")

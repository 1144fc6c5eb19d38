"""A copy of the repository, `lab new`, a wheel and a git URL each give a working project."""

import os
import re
import shutil
import site
import subprocess
import sys
import zipfile

import pytest

from nightlab import template
from support.study import REPOSITORY, SCORE_SCRIPT, Study, experiment, protocol

BARE = {"PATH": os.defpath}


def run(*command, cwd=None, check=True, **env):
    environment = {**os.environ, **env}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, text=True, capture_output=True
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_a_night(root, **env):
    study = Study(root, make=False)
    study.conf(agent="builtin")
    study.write("PROTOCOL.md", protocol([experiment(units=None)], budgets={"trials": 16}))
    study.write("code/score.sh", SCORE_SCRIPT)
    run(root / "loop.sh", **env)
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    run(root / "tools/lab", "verify", cwd=root, **env)


@pytest.fixture
def source(tmp_path):
    """The working tree as a repository of its own."""
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY)
    copy = tmp_path / "the source"
    for path in filter(lambda name: (REPOSITORY / name).is_file(), listed.stdout.splitlines()):
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(REPOSITORY / path, copy / path)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Copy"]):
        run("git", *command, cwd=copy)
    return copy


def virtualenv(folder):
    """Empty, but with this one's dependencies in reach, so that nothing is downloaded."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0] + "\n")
    return packages


def install(folder, requirement):
    virtualenv(folder)
    options = "--no-deps", "--no-build-isolation", "--no-index"
    run(folder / "bin/python", "-m", "pip", "install", *options, requirement)
    return {"PATH": f"{folder / 'bin'}{os.pathsep}{os.defpath}"}


@pytest.mark.slow
@pytest.mark.parametrize("form", ["a clone", "an archive"])
def test_a_copied_repository_is_a_project(source, form):
    if form == "an archive":
        shutil.rmtree(source / ".git")
    (virtualenv(source / "tools/.venv") / "nightlab.pth").write_text("../../../..\n")
    shutil.copy(source / "tools/requirements.lock", source / "tools/.venv")
    run_a_night(source, **BARE)


@pytest.mark.slow
def test_a_wheel_holds_the_whole_template(source, tmp_path):
    """`build` makes it from the sdist, so that holds all of it too."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    for path in template.SHIPPED:
        assert any(name.startswith(f"nightlab/_template/{path}") for name in names)
    assert not [name for name in names if ".venv" in name or name.endswith(".pyc")]
    env = install(tmp_path / "env", wheel)
    shutil.rmtree(source)
    run("lab", "new", tmp_path / "project", **env)
    run_a_night(tmp_path / "project", **env)


@pytest.mark.slow
def test_pip_installs_it_from_a_git_url(source, tmp_path):
    env = install(tmp_path / "env", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    run("lab", "new", tmp_path / "project", **env)
    run_a_night(tmp_path / "project", **env)


def test_the_demo_overwrites_nothing(study):
    assert "is not empty" in study.refused("demo", ".")


def test_the_launcher_falls_back_on_the_lab_that_made_the_project(study):
    assert run(study / "tools/lab", "format", "version", **BARE).stdout == "1.6\n"


def test_with_no_lab_at_all_the_launcher_says_how_to_install_one(started):
    done = run(started.clone() / "tools/lab", "status", check=False, **BARE)
    assert done.returncode == 1
    assert "pip install PATH" in done.stderr


def test_hooks_do_nothing_in_a_checkout_that_is_no_project(source):
    done = run(source / "tools/lab", "hook", "session-start", **BARE)
    assert (done.stdout, done.stderr) == ("", "")
    assert not (source / "tools/.venv").exists()


@pytest.mark.parametrize("name", ["requirements.lock", "requirements-dev.lock"])
def test_a_lock_file_pins_every_version_and_names_no_address(name):
    lines = (REPOSITORY / "tools" / name).read_text().splitlines()
    assert all(
        re.fullmatch(r"#[^/]*(/lock.sh)?|[\w.-]+==[\w.]+( ; [^/]+)?", line) for line in lines
    )

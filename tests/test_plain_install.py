"""The wheel, installed as a user would: with its dependencies, and nothing that the tests need."""

import os
import re
import shutil
import subprocess
import sys
import venv
from contextlib import ExitStack

import pytest

from nightlab.driver import demo
from support import waiting
from support.study import REPOSITORY, Study


def run(*command, **options):
    done = subprocess.run(command, text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(folder):
    run(sys.executable, "-m", "build", "--no-isolation", "--wheel", "-o", folder, REPOSITORY)
    venv.create(folder, symlinks=True, with_pip=True)
    pinned = "--constraint", REPOSITORY / "tools/requirements.lock"
    run(folder / "bin/pip", "install", "--no-compile", *pinned, *folder.glob("*.whl"))
    assert not list(folder.glob("lib/*/site-packages/pytest"))
    return {**os.environ, "PATH": f"{folder / 'bin'}{os.pathsep}{os.defpath}"}


def first_trial(example, project, env):
    with (project.parent / f"{example}.log").open("w+") as log:
        command = ["lab", "demo", "--example", example, project]
        with subprocess.Popen(command, env=env, stdout=log, stderr=log) as process:

            def has_run():
                feed = project / "events.jsonl"
                return feed.exists() and '"trial.done"' in feed.read_text()

            try:
                waiting.until(lambda: has_run() or process.poll() is not None, seconds=400)
            finally:
                process.terminate()
        log.seek(0)
        assert has_run(), log.read()
    return Study(project, make=False).events("trial.done")[0]["data"]


def shrink(example):
    """Planting all of its bugs would take a minute."""
    for name, whole, small in (
        ("prepare.py", "TASKS = 41", "TASKS = 3"),
        ("PROTOCOL.md", "units: 20", "units: 1\n    test: point"),
    ):
        (example / name).write_text((example / name).read_text().replace(whole, small))


def checked(project, env):
    """What `lab check` says of an example that is set up as its protocol asks."""
    with ExitStack() as stack:
        if (project / "prepare.py").exists():
            run("python", "prepare.py", cwd=project, env=env)
        if (project / "src").exists():
            venv.create(project / ".venv", symlinks=True)
            (packages,) = project.glob(".venv/lib/*/site-packages")
            (packages / "own.pth").write_text(f"{project / 'src'}\n")
        if (project / "mock_api.py").exists():
            serve = ["python", project / "mock_api.py"]
            api = stack.enter_context(subprocess.Popen(serve, env=env, stdout=subprocess.PIPE))
            stack.callback(api.kill)
            env = env | {
                "QA_API_URL": api.stdout.readline().decode().strip(),
                "QA_API_KEY": "made-up",
            }
        run("lab", "new", ".", cwd=project, env=env)
        Study(project, make=False).conf(agent="command", agent_command="true")
        return run("lab", "check", cwd=project, env=env)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_demo_finds_the_true_effect_and_every_example_starts(tmp_path):
    env = installed(tmp_path / "env")
    said, study = (
        run("lab", "demo", tmp_path / "demo", env=env),
        Study(tmp_path / "demo", make=False),
    )
    assert re.search(r"isolation +(enforced|audited)", said)
    assert str(study / "REPORT.md") in said
    assert study.last("run.done")["findings"] == {"H1": "SUPPORTED", "H2": "REFUTED"}
    assert study.last("data.split")["reserved"] > 1000
    study.clone().lab("verify")
    (examples,) = tmp_path.glob("env/lib/*/site-packages/nightlab/_template/examples")
    shrink(examples / "repair")
    for example in sorted({*demo.EXAMPLES} - {"digits"}):
        assert first_trial(example, tmp_path / example, env)["status"] == "ok", example
    for example in sorted({each.name for each in examples.iterdir()} - {*demo.EXAMPLES}):
        project = shutil.copytree(examples / example, tmp_path / example)
        assert re.search(r"^ok .* gave ", checked(project, env), re.M), example

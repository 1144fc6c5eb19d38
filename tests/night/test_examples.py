"""Four jobs that researchers bring, each from its example to its report."""

import os
import re
import shutil
import subprocess
import sys
import venv
from collections import Counter
from pathlib import Path

import pytest

from support.loopback import loopback_only
from support.searching import diagnoses, with_agent
from support.study import REPOSITORY, Study

pytestmark = pytest.mark.slow


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def copy(name):
        study = Study(tmp_path / name, make=False)
        shutil.copytree(REPOSITORY / "examples" / name, study.root)
        return study

    return copy


def adopt(study):
    study.lab("new", ".")
    study.conf(agent="builtin", backoff_sec=0)


def trials(study, purpose):
    done = (event["data"] for event in study.events("trial.done"))
    return [each for each in done if each["purpose"] == purpose]


def test_an_agents_edit_of_a_training_script_is_confirmed_against_the_original(example):
    study = example("tuning")
    subprocess.run([sys.executable, study / "prepare.py"], check=True)
    adopt(study)
    study.write("PROTOCOL.md", study.read("PROTOCOL.md").replace("candidates: 45", "candidates: 3"))
    edits = ("s/^CONTEXT = 0/CONTEXT = 1/", "s/^SMOOTHING = 0.01/SMOOTHING = 50/")
    with_agent(study, *(f"sed '{each}' train.py >../t; cat ../t >train.py" for each in edits))
    said = study.lab("loop")
    assert "val_bpb is self-reported" in said.out
    assert study.state["status"] == "concluded"
    assert study.last("run.done")["verdicts"] == {"H1": "GO"}
    assert study.last("run.done")["findings"] == {"H1": "UNCERTAIN"}
    assert diagnoses(study) == ["start", "better", "regression"]
    assert "CONTEXT = 1\nSMOOTHING = 0.01" in study.git("show", "nightlab/r001-exp01:train.py")
    assert "CONTEXT = 0" in study.read("train.py")
    assert (Path.home() / ".cache/nightlab/tuning/kernels/context-1").exists()
    assert study.state["lab"]["spend"]["gpu_hours"] > 0
    study.lab("approve")
    assert study.last("findings.revised")["findings"] == {"H1": "SUPPORTED"}


def test_a_kernels_speed_is_a_ratio_with_an_interval(example):
    study = example("kernel")
    adopt(study)
    study.write(
        "PROTOCOL.md", study.read("PROTOCOL.md").replace("    arms:", "    units: 12\n    arms:")
    )
    study.agent(pilot="lab run pilot --units 3")
    said = study.lab("loop")
    assert study.state["status"] == "concluded"
    assert not study.events("phase.held")  # the same accuracy is no sign that the arms are the same
    assert re.search(r"\d\.\d+[x×] \[\d+\.\d+, \d+\.\d+\]", said.out)


@loopback_only
def test_three_prompts_share_one_control_through_a_paid_api(example):
    study = example("prompts")
    adopt(study)
    serve = [sys.executable, study / "mock_api.py"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as api:
        try:
            os.environ.update(QA_API_URL=api.stdout.readline().strip(), QA_API_KEY="made-up-key")
            forecast = study.lab("check").out
            study.lab("loop")
        finally:
            api.kill()
    assert "each arm once on 106 rows, and then on 53 others" in forecast
    assert "$1.34" in forecast  # 4 arms, each on 8 open rows and 160 reserved ones, at $0.002
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    first = trials(study, "first")
    controls = Counter(t["seed"] for t in first if (t["arm"], t["status"]) == ("control", "ok"))
    assert set(controls.values()) == {1}
    assert {each["status"] for each in first} == {"ok", "infra"}
    assert 0.4 < study.state["lab"]["spend"]["cost_usd"] < 1.7


def test_a_fine_tune_runs_in_a_repository_with_its_own_virtualenv(example):
    study = example("finetune")
    protocol = study.read("PROTOCOL.md")
    (study / "PROTOCOL.md").unlink()
    venv.create(study / ".venv", symlinks=True)
    (packages,) = study.root.glob(".venv/lib/python*/site-packages")
    (packages / "regression.pth").write_text(f"{study / 'src'}\n")
    study.write("runs/old/checkpoint.bin", "weights")
    study.git("init", "--quiet", "--initial-branch=main")
    study.git("add", ".")
    study.git("commit", "--quiet", "--message=Train")
    adopt(study)
    study.write("PROTOCOL.md", protocol)
    study.lab("loop", "--max-iterations", 3)
    assert study.state["phase"] == "execute"
    study.write("src/regression/__init__.py", "raise ImportError('edited since the seal')")
    said = study.lab("loop")
    assert study.state["status"] == "concluded"
    assert study.last("run.done")["verdicts"] == {"H1": "GO"}
    assert study.last("run.done")["findings"] == {"H1": "SUPPORTED"}
    assert len(study.events("trial.done")) <= 16
    assert re.search(r"\[.+, .+\]", said.out)
    assert not trials(study, "pilot")
    assert len(list(Path.home().glob(".cache/nightlab/checkpoints/*"))) >= 10
    tracked = study.git("ls-files", "runs")
    assert "runs/r001/seal.json" in tracked
    assert "checkpoint.bin" not in tracked
    assert study.git("rev-list", "--count", "main") == "1"
    study.clone().lab("verify")

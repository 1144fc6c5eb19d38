"""A type of experiment that lies wholly in tests/ does all that the lab's own do."""

import json
import os
import subprocess
import sys

import pytest

from support.study import REPOSITORY, experiment, protocol

pytestmark = pytest.mark.slow

LAB = [sys.executable, "-I", str(REPOSITORY / "tests/support/toy_types/lab.py")]


@pytest.fixture
def lab(study):
    """In a process of its own, since the types are found once."""
    study.write("PROTOCOL.md", protocol([experiment(type="dice", dice=100)]))

    def run(*arguments, code=0, role=""):
        done = subprocess.run(
            [*LAB, *arguments], cwd=study.root, env=os.environ | {"LAB_ROLE": role},
            capture_output=True, text=True,
        )  # fmt: skip
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_its_key_and_its_forecast_are_its_own(study, lab):
    assert f"{2 + 100 + 2 * 2 * 8} trials with replication" in lab("check")
    study.write("PROTOCOL.md", protocol([experiment(dice=100)]))
    assert "Add `type: dice`" in lab("validate", code=1)


def test_its_command_is_listed_completed_and_held_to_its_right(lab):
    listed = [line.split()[0] for line in lab("--help").splitlines() if line.startswith("  ")]
    assert listed.index("power") < listed.index("rolls") < listed.index("analyze")
    assert "rolls" in lab("completion", "bash")
    assert "not open to the orchestrator role" in lab("rolls", role="orchestrator", code=1)


def test_it_goes_through_the_loop_to_a_report_that_verifies(study, lab):
    study.agent(analyze="cat >drafts/told.md; lab analyze")
    lab("format", "sync")
    lab("loop")
    total = study.last("dice.rolled")["total"]
    assert study.results()["H1"]["verdict"] == "GO"
    assert f"The dice show {total}." in study.read("drafts/told.md")
    assert lab("rolls") == f"exp01 {total}\n"
    assert json.loads(lab("status", "--json"))["rolls"] == [f"The dice show {total}."]
    for page in ("REPORT.md", "runs/r001/summary.md"):
        assert f"## Dice\n\nexp01 rolled {total}." in study.read(page)
    assert "(runs/r001/dice.svg)" in study.read("REPORT.md")
    assert f">{total}</text>" in study.read("runs/r001/dice.svg")
    assert "dice.rolled" in json.loads(study.read("FORMAT.json"))["events"]["types"]
    lab("report", "--prose", f"The dice came to {total:.1f}.")
    assert "no figure" in lab("report", "--prose", f"The dice came to {total + 1:.1f}.", code=1)
    lab("validate")
    lab("verify")

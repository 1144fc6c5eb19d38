"""Whole runs in which a wrong number, a copy or a changed input would have helped the claim."""

import os

import pytest

from nightlab.trials import input_digests
from nightlab.trials.attempt import Attempt
from support.sealing import checks, failed
from support.study import experiment, protocol

pytestmark = pytest.mark.slow

PRELUDE = """\
noisy() {
  awk -v x="$1" -v seed="${2:-$LAB_SEED}" -v n="${#LAB_ARM}" \\
    'BEGIN { srand(seed % 1000003 * 20 + n); printf "%.6f", x * (0.99 + rand() / 50) }'
}
either() { if [ "$LAB_ARM" = control ]; then echo "$1"; else echo "$2"; fi; }
"""
RATIO = {"direction": "<=", "value": 0.8, "of": "ratio"}
SLOWER = 'either "time: $(noisy 700) ms" "time: $(noisy 1.4) s"'


def runs(study, script, front=None, command="sh code/run.sh", **keys):
    entry = experiment(arms=dict.fromkeys(("control", "treatment"), command), **keys)
    study.write("code/run.sh", PRELUDE + script)
    study.write("PROTOCOL.md", protocol([entry], criterion="It clears the gate.", **front or {}))
    return study


def judged(study):
    study.walk_to("decide")
    study.lab("verify")
    return study.results()["H1"]


def checked(study):
    study.conf(check_arms="true")
    lines = study.lab("check", "--json", code=None).json["lines"]
    return {line["topic"]: line for line in lines}


def test_arms_that_print_different_units_are_compared_in_one(study):
    found = judged(runs(study, SLOWER, metric="time", gate=RATIO))
    assert found["finding"] == "REFUTED"
    assert found["claims"][0]["first"]["gate"]["estimate"]["value"] == pytest.approx(2, rel=0.02)


def test_a_threshold_that_names_no_unit_is_not_guessed_at(study):
    runs(study, SLOWER, metric="time", gate={"direction": "<=", "value": -0.1})
    line = checked(study)["exp01 treatment"]
    assert line["status"] == "failed"
    assert "as `unit: ms`, and the lab converts the rest" in line["text"]
    study.walk_to("build").lab("run", "smoke", code=None)
    assert "these are different units" in study.last("trial.done")["note"]


def test_one_that_names_its_unit_is_judged_in_it(study):
    gate = {"direction": ">=", "value": 0.5, "unit": "s"}
    guard = {"metric": "peak mem", "direction": "<=", "value": 2, "of": "each", "unit": "GB"}
    script = f'{SLOWER}; echo "RSS=1500MB"'
    guards = [{**guard, "pattern": r"RSS=(\d+)"}]
    found = judged(runs(study, script, metric="time", gate=gate, guards=guards))
    assert found["finding"] == "SUPPORTED"
    assert study.last("trial.done")["scores"]["peak mem"] == 1.5


def test_check_shows_the_line_that_it_read_and_those_that_it_did_not(study):
    runs(study, 'echo "step 9: val loss 1.88"; echo "best val loss: 1.2"', metric="val loss")
    for _ in ("run", "remembered"):
        assert checked(study)["exp01 control"]["text"].splitlines()[1:] == [
            "val loss is read from: step 9: val loss 1.88",
            "  and not from: best val loss: 1.2",
        ]


def test_a_draft_cannot_put_the_owners_threshold_on_another_scale(study):
    runs(study, SLOWER, metric="time", gate={"direction": "<=", "value": 5})
    gate = '{"direction": "<=", "value": 5, "unit": "s"}'
    study.write("draft.json", f'{{"experiments": [{{"id": "exp01", "gate": {gate}}}]}}')
    study.lab("init")
    study.lab("plan", "set", "@draft.json")
    assert '"unit"' not in study.read("plan.json")


def test_a_pattern_that_the_owner_did_not_write_is_self_reported(study):
    runs(study, 'echo "fit $(noisy $(either 0.5 0.9))"')
    study.write("draft.json", '{"experiments": [{"id": "exp01", "pattern": "fit (.*)"}]}')
    study.lab("init")
    study.lab("plan", "set", "@draft.json")
    study.lab("state", "set", "phase=build")
    assert failed(judged(study)) == {"independent metric"}


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        ("$(either $(noisy 0.5) 0.9)", "gave the same output on all"),
        ("$(noisy $(either 0.5 0.9) $((LAB_SEED % 3)))", "repeats 3 values of score"),
    ],
)
def test_a_noisy_guard_hides_no_copies(study, score, cause):
    guard = {"metric": "latency", "direction": "<=", "value": 100, "of": "each"}
    script = f'echo "score: {score}"; echo "latency: $(noisy 40)"'
    found = judged(runs(study, script, guards=[guard], looks=False))
    assert (found["verdict"], failed(found)) == ("GO", {"seed matters"})
    assert cause in found["reason"]


@pytest.mark.parametrize(("control", "finding"), [(150, "UNCERTAIN"), (50, "REFUTED")])
def test_a_guard_refutes_only_what_the_control_keeps(study, control, finding):
    guard = {"metric": "memory", "direction": "<=", "value": 100, "of": "each"}
    script = f'echo "score: $(noisy $(either 0.5 0.9))"; echo "memory: $(either {control} 150)"'
    found = judged(runs(study, script, guards=[guard], units=24))
    assert found["finding"] == finding
    assert ("The control broke it too" in found["reason"]) == (finding == "UNCERTAIN")
    assert found["claims"][0]["first"]["units"] < 24


@pytest.fixture(params=["granted", "ignored"])
def weights(request, study):
    """A study whose treatment scores what this file holds."""
    granted = request.param == "granted"
    path = (study.root.parent if granted else study.root) / "models/weights.txt"
    path.parent.mkdir()
    path.write_text("0.5")
    study.write(".gitignore", study.read(".gitignore") + "models/\n*.log\n")
    front = {"trial": {"read": [str(path.parent)]}} if granted else {}
    runs(study, f'echo "score: $(noisy $(either 0.5 $(cat "{path}")))"', front)
    return path


def test_an_input_that_changes_after_the_seal_is_put_to_the_owner(study, weights):
    study.walk_to("execute")
    weights.write_text("0.9")
    study.lab("loop", code=None)
    assert "models`. Put that back" in study.state["awaiting"]["question"]
    assert not [each for each in study.events("trial.done") if each["data"]["purpose"] == "first"]


def changing(monkeypatch, change):
    run = Attempt.run

    def running(attempt, on_progress):
        if attempt.spec.sealed:
            change()
        return run(attempt, on_progress)

    monkeypatch.setattr(Attempt, "run", running)


@pytest.mark.parametrize("hashed", [0, 100])
def test_one_that_changes_under_the_trials_is_drift(study, weights, monkeypatch, hashed):
    monkeypatch.setattr(input_digests, "HASHED_BYTES", hashed)
    changing(monkeypatch, lambda: weights.write_text("0.9"))
    found = judged(study)
    assert (found["verdict"], failed(found)) == ("GO", {"no drift"})
    assert "models`" in found["reason"]


def test_the_loops_own_log_and_a_new_time_on_a_small_file_are_not(study, weights, monkeypatch):
    changing(monkeypatch, lambda: (os.utime(weights), study.write("loop.log", "More.")))
    assert checks(judged(study))["no drift"]["status"] == "passed"


def test_an_input_with_too_many_files_is_named_as_unchecked(study, weights, monkeypatch):
    monkeypatch.setattr(input_digests, "MOST_FILES", 0)
    drift = checks(judged(study))["no drift"]
    assert drift["status"] == "unchecked"
    assert drift["detail"].endswith("models")


def test_an_exception_in_the_runner_closes_the_trial_and_the_run_goes_on(study, monkeypatch):
    faults = [OSError(24, "Too many open files"), KeyError("x")]

    def fail():
        if faults:
            raise faults.pop()

    changing(monkeypatch, fail)
    assert judged(study)["finding"] == "SUPPORTED"
    done = [each["data"] for each in study.events("trial.done")]
    first, second = (each["note"] for each in done if each["status"] == "infra")
    assert "KeyError" in first
    assert "Too many open files" in second
    assert len(done) == len(study.events("trial.launch"))

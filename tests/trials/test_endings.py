"""How a trial ends, and what the record then says."""

import json
import sys

import pytest

from nightlab.protocol.schema import KillRule
from nightlab.trials.output import KEPT_BYTES
from nightlab.trials.spec import Scorer
from support import backends
from support.attempts import attempt, inputs
from support.study import experiment, protocol

RESULTS = '"$LAB_OUT/results.jsonl"'


@pytest.mark.parametrize(
    ("command", "status", "note"),
    [
        ("echo score: 1; exit 3", "failed", "exit code 3"),
        ("exit 75", "infra", "exit code 75"),
        ("true", "failed", "gave no score"),
        ("echo score: nan", "failed", "not a finite number"),
        (f"ln -s /etc/passwd {RESULTS}", "failed", "follows no link"),
        (f"mkfifo {RESULTS}", "failed", "no plain file"),
        (f"truncate -s 900G {RESULTS}", "failed", "larger than 64 MB"),
    ],
)
def test_a_trial_that_gives_no_sound_metric_says_why(study, command, status, note):
    result = attempt(study, command).result
    assert (result.status, result.scores) == (status, {})
    assert note in result.note


@pytest.mark.parametrize(
    ("command", "options", "note"),
    [
        ("", {"time_limit": 0.2}, "passed its time limit"),
        ("echo loss: 10", {"kill": (KillRule(metric="loss", direction=">=", value=9),)}, ">= 9"),
        ("echo CUDA error >&2", {"kill": (KillRule(pattern="CUDA err"),)}, "matches /CUDA err/"),
        ("", {"kill": (KillRule(silent=0.2),)}, "no output for"),
        (
            f"{sys.executable} -c \"import time; held = b'x' * 2**27; time.sleep(99)\"",
            {"front": {"trial": {"memory": "64M"}}},
            "memory limit",
        ),
        ("sleep 99 & " * 6, {"front": {"trial": {"processes": 4}}}, "process"),
    ],
)  # fmt: skip
def test_a_limit_or_a_kill_criterion_ends_a_trial(study, command, options, note):
    result = attempt(study, f"{command}\nsleep 99; echo score: 1", **options).result
    assert (result.status, result.killed) == ("failed", True)
    assert note in result.note


def test_seed_and_out_are_filled_in_however_they_are_quoted(study):
    ran = attempt(study, "touch {out}/a \"{out}/b\" '{out}/c'; echo score: {seed}")
    assert sorted(path.name for path in ran.out.iterdir()) == ["a", "b", "c"]
    assert ran.result.scores == {"score": 41}


def test_a_results_file_that_was_rewritten_counts_as_it_was_left(study):
    command = (
        f"""echo '{{"score": 0.111}}' >{RESULTS}; sleep 0.4; echo '{{"score": 2}}' >{RESULTS}"""
    )
    assert attempt(study, command).result.scores == {"score": 2}


@pytest.mark.slow
def test_a_gigabyte_of_text_and_binary_output_leaves_a_small_log_and_the_metric(study):
    flood = "yes | head -c 500000000; head -c 500000000 /dev/zero; head -c 999999 /dev/urandom"
    ran = attempt(study, f"echo first; {flood}; echo; echo score: 1", time_limit=280)
    assert ran.result.scores == {"score": 1}
    assert ran.log.startswith("first\n")
    assert "\0" not in ran.log
    assert len(ran.log) < 2 * KEPT_BYTES + 100


def test_the_lab_keeps_the_clock_and_notes_what_a_trial_says_it_used(study):
    said = {"wall_seconds": 0, "cost_usd": -5, "tokens": 7, "served_model": "m-1"}
    said["system_fingerprint"] = "<b>"
    result = attempt(
        study, f"sleep 0.1; echo '{json.dumps(said)}'", metrics=("wall_seconds",)
    ).result
    assert result.scores["wall_seconds"] >= 0.1
    assert (result.printed, result.cost_usd, result.tokens) == ([], 0, 7)
    assert (result.models, result.fingerprints) == (["m-1"], [])


@pytest.mark.parametrize(
    ("scorer", "status", "scores"),
    [
        ("""echo working; echo '{"score": {seed}, "answer": "b"}'""", "ok", {"score": 41}),
        ("""printf '{\\n  "score": 0.5\\n}'""", "ok", {"score": 0.5}),
        ("""echo '{"score": "hidden"}'""", "failed", {}),
        ("""echo '{"other": 1}'""", "failed", {}),
        ('cat "$LAB_ANSWERS"; exit 9', "failed", {}),
        ("exit 75", "infra", {}),
    ],
)
def test_only_a_scorers_finite_numbers_count(study, scorer, status, scores):
    ran = attempt(study, "echo score: 9", scorer=Scorer(scorer, True), inputs=inputs("hidden"))
    assert (ran.result.status, ran.result.scores) == (status, scores)
    assert "hidden" not in ran.result.note + ran.log


def test_a_timed_trial_may_take_only_its_guard_from_the_scorer(study):
    scorer = Scorer("""echo '{"correct": true}'""", trusted=True)
    result = attempt(study, "true", scorer=scorer, metrics=("wall_seconds", "correct")).result
    assert result.scores["correct"] == 1


def test_exit_75_is_rerun_on_the_same_unit_three_times_at_most(study):
    study.write("PROTOCOL.md", protocol([experiment(arms={"only": "exit 75"})]))
    study.walk_to("build").lab("run", "smoke", code=1)
    tries = [(e["data"]["seed"], e["data"]["status"]) for e in study.events("trial.done")]
    assert tries == [(tries[0][0], "infra")] * 4


def test_gpu_hours_are_metered(study):
    study.conf(sandbox="process")
    study.write("PROTOCOL.md", protocol(trial={"gpus": 900}))
    study.walk_to("build").lab("run", "smoke")
    seconds = sum(event["data"]["seconds"] for event in study.events("trial.done"))
    assert study.state["lab"]["spend"]["gpu_hours"] == pytest.approx(seconds / 4, abs=1e-3)
    assert seconds > 0


@pytest.mark.slow
def test_a_whole_night_runs_its_trials_in_docker(study):
    backends.require("docker")
    study.conf(sandbox="docker")
    study.write(
        "code/score.sh", 'ls /.dockerenv && echo "score: $1$((LAB_SEED / ${#LAB_ARM} % 90 + 10))"'
    )
    arms = {"control": "sh code/score.sh 0.50", "treatment": "sh code/score.sh 0.90"}
    study.write("PROTOCOL.md", protocol([experiment(arms=arms)], trial={"image": backends.image()}))
    study.lab("loop")
    assert {event["data"]["sandbox"] for event in study.events("trial.launch")} == {"docker"}
    assert study.last("run.done")["findings"] == {"H1": "SUPPORTED"}

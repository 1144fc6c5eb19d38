"""Through a whole night, secrets stay out of git and the project's names stay as they are."""

import base64
import json
from urllib.parse import quote

import pytest

from nightlab.contract import rules
from nightlab.record.store import Record
from nightlab.trials import packages
from support.released import open_released
from support.study import SCORE_SCRIPT, experiment, protocol

KEY = "Zk3/x9+Qw7=Lm2&Vb8"


def findings(study):
    assert study.state["status"] == "concluded", study.state["awaiting"]
    return study.lab("verify", "--json").json["runs"]["1"]["findings"]


def logs(study):
    return [path.read_text() for path in study.root.glob("runs/*/trials/*/console.log")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "arm"), [("hf_accuracy", "sk-learn-rf"), ("ghs_accuracy", "hf_12345678")]
)
def test_names_that_look_like_keys_stay_while_real_secrets_go(study, monkeypatch, metric, arm):
    monkeypatch.setenv("MY_KEY", KEY)
    study.write(".env", "RESULTS_FILE=results.json\nOUT=runs/r001\nSORT_KEY=control\n")
    leaks = 'echo "db://me:$(echo tiger)lily@host $MY_KEY"; printf "me:$MY_KEY" | base64\n'
    leaks += "echo \"$MY_KEY\" | sed 's,/,%2F,; s,+,%2B,; s,=,%3D,; s,&,%26,'\n"
    study.write("code/score.sh", leaks + SCORE_SCRIPT.replace("score: ", f"{metric}: "))
    arms = {"control": "sh code/score.sh 0.5", arm: "sh code/score.sh 0.9"}
    entry = experiment(metric=metric, arms=arms, units=6)
    study.write("PROTOCOL.md", protocol([entry], trial={"env": ["MY_KEY"]}, criterion="It wins."))
    study.lab("loop")

    assert findings(study) == {"H1": "SUPPORTED"}
    assert "REDACTED" not in study.read("events.jsonl") + study.read("REPORT.md")
    assert {(log.count("[REDACTED]"), f"\n{metric}: 0." in log) for log in logs(study)} == {
        (4, True)
    }
    history = study.git("log", "--all", "--patch")
    forms = ("tigerlily", KEY, quote(KEY, safe=""), base64.b64encode(KEY.encode()).decode())
    assert not [form for form in forms if form in history]


def test_a_name_that_is_a_secret_is_refused_before_anything_is_recorded(study):
    study.write(".env", "DB_PASSWORD=sandpiper\n")
    study.write("PROTOCOL.md", protocol([experiment(arms={"sandpiper": "sh code/score.sh 1"})]))
    for command in ("check", "init"):
        said = study.lab(command, code=1)
        assert "holds the value of DB_PASSWORD" in said.out + said.err
        assert "change that name or the secret" in " ".join((said.out + said.err).split())
    assert not (study / "events.jsonl").exists()


@pytest.mark.slow
def test_a_secret_that_is_set_after_the_seal_rewrites_none_of_the_labs_words(study):
    commit = study.walk_to("execute").last("run.sealed")["tree"]
    words = ("treatment", "replication", "results.json", "SUPPORTED", "status", "analyze", commit)
    study.write(".env", "".join(f"PASSWORD_{n}={word}\n" for n, word in enumerate(words)))
    assert "PASSWORD_0 is also a name in the plan" in study.lab("check", code=None).out
    study.lab("loop")
    assert findings(study) == {"H1": "SUPPORTED"}
    assert "REDACTED" not in json.dumps([event["data"] for event in study.events("trial.done")])
    assert "treatment" in study.read("REPORT.md")


def test_a_file_that_is_named_after_a_secret_is_not_committed(study):
    study.write(".env", "MY_TOKEN=k3y-in-a-name\n")
    study.write("code/k3y-in-a-name.txt", "")
    said = study.lab("check", code=1).out
    assert "code/[REDACTED].txt: its name holds the value of MY_TOKEN" in said


def test_the_check_says_which_variables_it_takes_for_secrets(study):
    study.write(".env", "MY_TOKEN=long-enough\nOUT=results.json\nDB_PASSWORD=abc\nEMPTY=\n")
    lines = study.lab("check", "--json").json["lines"]
    hidden, settings, short = (line["text"] for line in lines if line["topic"] == "secrets")
    assert hidden == "redacted from .env: MY_TOKEN"
    assert settings.startswith("taken for settings: OUT. ")
    assert short.startswith("DB_PASSWORD has fewer than 6 characters")


def test_a_run_under_the_first_rules_shows_its_packages_as_it_sealed_them(study, tmp_path):
    installed = {"hf_transfer": "0.1.9", "torch": "2.1.0+cu118", "numpy": "2.0.0"}
    released = open_released("killed-tee", tmp_path)
    for each in (released, study.walk_to("execute")):
        each.write(".env", "TORCH=2.1.0+cu118\n")
    assert study.last("run.sealed")["rules"] >= rules.SPARED_NAMES
    assert packages.redacted(Record(study.root), installed) == installed
    assert packages.redacted(Record(released.root), installed) == {
        "[REDACTED]": "0.1.9", "torch": "[REDACTED]", "numpy": "2.0.0",
    }  # fmt: skip

"""What a release stored opens whole, keeps its verdicts, and ends under the rules of its seal."""

import json

import pytest

from nightlab.contract import rules
from nightlab.experiments.search import goal
from nightlab.machine.study import current
from nightlab.record.store import Record
from support import events
from support.released import STORE

FINDINGS = {
    "compare": "SUPPORTED",
    "search": "SUPPORTED",
    "repair": "UNCERTAIN",
    "waiting": "SUPPORTED",
    "false-constant": "SUPPORTED",
    "false-units": "SUPPORTED",
    "false-pipe": "SUPPORTED",
}
KILLED = ("killed-rownames", "killed-tee")


def go_and(finding):
    return {"verdicts": {"H1": "GO"}, "findings": {"H1": finding}}


def recomputed(study):
    run = study.lab("verify", "--json").json["runs"]["1"]
    return {key: run[key] for key in ("verdicts", "findings")}


def finish(study):
    """Run the loop to the end. What was stored stays as it is, and a clone verifies the whole."""
    stored = (study / "events.jsonl").read_bytes()
    study.lab("loop")
    assert study.state["status"] == "concluded", study.state["awaiting"]
    assert (study / "events.jsonl").read_bytes().startswith(stored)
    assert len(study.events("run.sealed")) == 1
    clone = study.clone()
    clone.lab("validate")
    assert recomputed(clone) == go_and("SUPPORTED")


@pytest.mark.parametrize("name", [*FINDINGS, *KILLED])
def test_its_events_are_as_declared(released, name):
    assert [fault for event in released(name).events() for fault in events.faults(event)] == []


def test_a_search_keeps_its_goal_and_is_shown_and_exported(released):
    study = released("search")
    [spec] = current.plan(Record(study.root)).experiments
    assert goal.digest(spec) == study.last("search.started")["goal"]
    rows = study.lab("candidates", "--json").json
    assert [row["id"] for row in rows if row["kept"]][-1] == study.last("search.closed")["winner"][
        "id"
    ]
    assert "\tkeep\tbaseline\n" in study.lab("export", "--format=autoresearch").out
    assert "goes on from its winner" in study.lab("search").out


def test_every_stored_project_is_tested():
    assert {path.stem for path in STORE.glob("1.5/*.bundle")} == {*FINDINGS, *KILLED}


@pytest.mark.parametrize("name", FINDINGS)
def test_it_verifies_with_the_verdict_and_finding_that_were_stored(released, name):
    study = released(name)
    before = study.snapshot()
    assert go_and(FINDINGS[name]).items() <= study.last("run.done").items()
    assert "rules" not in study.last("run.sealed")

    study.lab("validate")
    assert recomputed(study) == go_and(FINDINGS[name])
    (found,) = study.lab("findings", "--json").json["findings"]
    assert (found["verdict"], found["finding"]) == ("GO", FINDINGS[name])
    assert study.snapshot() == before


@pytest.mark.parametrize("name", ["compare", "search", "repair"])
def test_it_can_be_read_and_published(released, name, tmp_path):
    study = released(name)
    for command in ("status", "replay"):
        assert FINDINGS[name] in study.lab(command).out
    study.lab("report", "--html", tmp_path / "report.html")
    assert FINDINGS[name] in (tmp_path / "report.html").read_text()
    study.lab("site", tmp_path / "site")
    assert (tmp_path / "site/runs/r001/results.json").exists()


@pytest.mark.parametrize(
    ("name", "finding", "cause"),
    [
        ("false-constant", "UNCERTAIN", "treatment gave the same output on all"),
        ("false-units", "REFUTED", "printed time in different units"),
        ("false-pipe", "UNCERTAIN", "shows a crash inside its pipe"),
    ],
)
def test_a_false_finding_stands_with_a_note_beside_it(released, name, finding, cause, tmp_path):
    study = released(name)
    (today,) = study.lab("verify", "--json").json["todays_rules"]
    assert (today["stored"], today["finding"]) == ("SUPPORTED", finding)
    study.lab("report")
    study.lab("report", "--html", tmp_path / "report.html")
    texts = [study.lab(command).out for command in ("verify", "findings", "status")]
    texts += [
        study.read("REPORT.md"),
        study.read("CLAIMS.md"),
        (tmp_path / "report.html").read_text(),
    ]
    for text in (" ".join(each.split()) for each in texts):
        assert "rules would not support H1" in text
        assert cause in text
    assert "| supported, but not under today's rules |" in study.read("CLAIMS.md")
    assert recomputed(study) == go_and("SUPPORTED")


@pytest.mark.parametrize("name", [name for name in FINDINGS if not name.startswith("false")])
def test_an_honest_finding_has_no_such_note(released, name):
    assert released(name).lab("verify", "--json").json["todays_rules"] == []


@pytest.mark.parametrize("name", KILLED)
def test_one_that_was_killed_verifies_with_no_verdict(released, name):
    study = released(name)
    assert (study.state["phase"], len(study.state["active_trials"])) == ("execute", 1)
    assert study.lab("verify", "--json").json["runs"] == {}
    study.lab("validate")


@pytest.mark.slow
def test_one_that_waits_at_a_gate_goes_on_once_answered(released):
    study = released("waiting")
    assert study.state["awaiting"]["type"] == "conclude_approval"
    study.lab("gate", "resolve", "--approve")
    finish(study)
    assert "SUPPORTED" in study.read("REPORT.md")


def resumed_trials(study):
    """Finish a killed run. Returns the trials that today's lab ran."""
    (cut_short,), known = study.state["active_trials"], len(study.events("trial.done"))
    finish(study)
    closed, *resumed = (event["data"] for event in study.events("trial.done")[known:])
    assert (closed["trial"], closed["status"]) == (cut_short, "infra")
    assert {trial["status"] for trial in resumed} == {"ok"}
    assert not study.events("gate.requested")
    return resumed


@pytest.mark.slow
def test_a_sealed_run_ends_with_the_columns_that_it_began_with(released):
    study = released("killed-rownames")
    treated = [trial for trial in resumed_trials(study) if trial["arm"] == "treatment"]
    assert min(trial["scores"]["accuracy"] for trial in treated) > 0.6
    assert len(study.events("data.split")) == 1


@pytest.mark.slow
def test_a_sealed_run_ends_reading_its_output_as_it_began(released):
    """Under the first rules `train score` is a `score`, and a pipe ends as its last part does."""
    fit = {"control": 0.6, "treatment": 0.9}
    for trial in resumed_trials(released("killed-tee")):
        assert trial["scores"]["score"] == pytest.approx(fit[trial["arm"]], rel=0.011)


def test_a_new_seal_names_its_rules(study):
    sealed = study.walk_to("execute").last("run.sealed")
    assert sealed["rules"] == json.loads(study.read(sealed["file"]))["rules"] == rules.CURRENT
    assert rules.CURRENT > rules.FIRST

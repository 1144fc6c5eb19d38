"""Sealing and confirming through real runs."""

import json
from collections import Counter

import pytest

from nightlab.contract.events import EVENT_MAX_BYTES
from nightlab.experiments import base
from support.sealing import checks, failed, rerun, with_data
from support.study import experiment, protocol

pytestmark = pytest.mark.slow

CONTROL = "sh code/score.sh 0.52"
GUARDED = 'sh code/score.sh 0.9; echo "latency: {}"'


def sealed_trials(study, exp="exp01"):
    done = (event["data"] for event in study.events("trial.done"))
    return Counter(
        (each["purpose"], each["arm"])
        for each in done
        if each["exp"] == exp and each.get("purpose") in ("first", "replication")
    )


def drawn(study, run=1):
    return json.loads(study.read(f"runs/r{run:03d}/units.json"))


def test_looks_stop_each_arm_early_and_only_a_go_is_run_again(study):
    arms = {"control": CONTROL, "good": "sh code/score.sh 0.9", "bad": "sh code/score.sh 0.3"}
    study.write("PROTOCOL.md", protocol([experiment(arms=arms, units=20)]))
    result = study.walk_to("decide").results()["H1"]

    assert result["finding"] == "SUPPORTED"
    assert [each["verdict"] for each in result["claims"]] == ["GO", "NO-GO"]
    assert "; 1 of 2 comparisons gave GO" in study.lab("status").out
    assert sealed_trials(study) == {
        **{("first", arm): 12 for arm in arms},
        **{("replication", arm): 12 for arm in ("control", "good")},
    }
    seal = json.loads(study.read("runs/r001/seal.json"))
    assert seal["experiments"]["exp01"]["claims"][0]["designs"]["first"]["level"] == 0.025 / 2


def test_each_design_gets_its_method_and_its_verdict(study):
    guard = {"metric": "latency", "direction": "<=", "value": 100, "of": "each"}
    flaky = {"control": CONTROL, "treatment": "test $((LAB_SEED % 4)) != 0 && sh code/score.sh 0.9"}
    ratio = {"direction": ">=", "value": 1.5, "of": "ratio"}
    designs = [
        ({"gate": ratio}, "GO", "guarded t on log ratios"),
        ({"guards": [guard], "arms": {"control": GUARDED.format(50).replace("0.9", "0.5"),
                                      "treatment": GUARDED.format(101)}}, "NO-GO", "guarded t"),
        ({"scale": "binary", "arms": {"control": "echo score: 0", "treatment": "echo score: 1"},
          "gate": {"direction": ">=", "value": 0}}, "GO", "exact McNemar"),
        ({"range": [0, 1], "arms": {"only": "echo score: 1"}}, "GO", "betting bound"),
        ({"arms": flaky}, "INCONCLUSIVE", "guarded t"),
        ({"arms": flaky, "worst": 0}, "INCONCLUSIVE", "guarded t"),
    ]  # fmt: skip
    entries = [experiment(n, units=9, **keys) for n, (keys, *_) in enumerate(designs, 1)]
    study.write("PROTOCOL.md", protocol(entries, criterion="Gates of 0, 0.1 and 1.5 are cleared."))
    study.lab("init")
    study.lab("plan", "set")
    study.lab("state", "set", "phase=build")
    while study.lab("run", "smoke", code=None).code:  # a flaky arm may fail its smoke trial
        if study.state["awaiting"]:
            study.lab("gate", "resolve", "--approve")
    results = list(study.walk_to("decide").results().values())

    for result, (_, verdict, method) in zip(results, designs, strict=True):
        first = result["claims"][0]["first"]
        assert (result["verdict"], first["gate"]["estimate"]["method"]) == (verdict, method)
    assert [each["finding"] for each in results[:4]] == ["SUPPORTED", "REFUTED", *["SUPPORTED"] * 2]
    assert results[0]["claims"][0]["first"]["gate"]["estimate"]["value"] == pytest.approx(
        1.73, 0.02
    )
    assert checks(results[3])["seed matters"]["status"] == "unchecked"
    assert "no `worst`" in results[4]["reason"]
    assert "scored as `worst`" in results[5]["reason"]


def test_every_seal_spends_a_slot_even_if_abandoned_and_too_few_units_are_refused(study):
    study.write("PROTOCOL.md", protocol([experiment(units=7)]))
    for _ in range(2):
        study.walk_to("execute").lab("run", "abandon", "--reason", "No time.")
        rerun(study)
    assert [e["data"]["level"] for e in study.events("run.sealed")] == [0.05 / 2, 0.05 / 6]
    assert checks(study.results(2)["H1"])["no drift"]["status"] == "unchecked"
    study.walk_to("pilot")
    assert "needs at least 8" in study.refused("state", "set", "phase=execute")


def test_a_seed_that_any_trial_has_had_is_drawn_again(study, monkeypatch):
    monkeypatch.setattr(base, "SEEDS", range(19))
    study.walk_to("pilot").lab("run", "pilot", "--units", 1)
    study.lab("trial", "new", "exp01", "--seed", 7)
    study.lab("trial", "done", study.state["active_trials"][0], "--summary", "By hand.")
    exposed = {event["data"]["seed"] for event in study.events("trial.launch")}
    study.walk_to("execute")
    seeds = [unit["seed"] for stage in drawn(study)["units"]["exp01"].values() for unit in stage]
    assert len(set(seeds)) == 16
    assert not exposed.intersection(seeds)


def test_rows_are_dealt_once_and_reuse_needs_the_owner(study):
    with_data(study, per_seal=1, units=7)
    first = study.walk_to("decide").results()["H1"]
    assert first["finding"] == "SUPPORTED"
    assert {checks(first)[name]["status"] for name in ("fresh rows", "same tasks")} == {"passed"}
    (blocks,) = drawn(study)["blocks"].values()
    assert len({row for block in blocks for row in block}) == sum(map(len, blocks)) == 240

    rerun(study)
    study.walk_to("pilot")
    assert study.lab("power", "--json").json["reuses_rows"]
    study.lab("state", "set", "phase=execute", code=None)
    assert "earlier seal used" in study.state["awaiting"]["question"]
    study.lab("gate", "resolve", "--approve")
    again = study.walk_to("decide").results(2)["H1"]
    assert (again["verdict"], failed(again)) == ("GO", {"fresh rows"})
    study.clone().lab("verify")


def test_too_few_rows_are_refused(study):
    with_data(study, count=40)
    study.walk_to("pilot")
    assert "needs 12 blocks" in study.refused("state", "set", "phase=execute")


def test_results_are_also_given_against_a_gate_that_was_overridden(study):
    def plan(gate, *flags):
        entry = experiment(gate={"direction": ">=", "value": gate})
        study.write("drafts/plan.json", json.dumps({"experiments": [entry]}))
        study.lab("plan", "set", "@drafts/plan.json", *flags)

    study.write("PROTOCOL.md", protocol([], criterion="At least 0.5 higher."))
    study.lab("init")
    plan(0.5)
    plan(0.1, "--ask")
    study.lab("gate", "resolve", "--approve")
    plan(0.1)
    study.lab("state", "set", "phase=build")
    (claim,) = study.walk_to("decide").results()["H1"]["claims"]
    (earlier,) = claim["earlier_gates"]
    assert (claim["verdict"], earlier["gate"]["value"], earlier["verdict"]) == ("GO", 0.5, "NO-GO")


def test_many_experiments_fit_their_events(study):
    one = {"arms": {"a" * 40: "sh code/score.sh 0.9"}, "test": "point", "units": 1}
    study.write("PROTOCOL.md", protocol([experiment(n, **one) for n in range(1, 41)]))
    study.walk_to("decide")
    assert list(study.last("run.done")["verdicts"].values()) == ["GO"] * 40
    assert max(map(len, (study / "events.jsonl").read_bytes().splitlines())) <= EVENT_MAX_BYTES

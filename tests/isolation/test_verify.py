"""`lab verify` names the first thing that was edited, removed, reordered or added."""

import json

import pytest

from nightlab.record import files, strict_json
from nightlab.record import state as states
from support.study import experiment, protocol


def lines(study):
    return (study / "events.jsonl").read_bytes().splitlines()


def write_lines(study, new):
    (study / "events.jsonl").write_bytes(b"".join(line + b"\n" for line in new))


def forge(study, events):
    """Write these events with a whole chain, and the state that goes with it."""
    state, forged = states.blank(), []
    for event in events:
        event["prev"] = state["head"]
        forged.append(strict_json.line(event))
        states.apply(state, event, forged[-1])
    write_lines(study, forged)
    (study / "state.json").write_bytes(states.encode(state))


def complaint(study):
    """What `lab verify` says. The project is then put back as it was committed."""
    said = study.refused("verify")
    study.git("reset", "--quiet", "--hard")
    study.git("clean", "--quiet", "-fd")
    return said


def test_each_change_to_the_feed_is_named(study):
    study.walk_to("build")
    for number in range(3):
        study.lab("log", "note", "--msg", f"Note {number}")
    good, last = lines(study), len(lines(study))
    changes = {
        "event 2 was edited": [good[0], good[1].replace(b'"msg":"', b'"msg":"x'), *good[2:]],
        "event 3 was edited": [*good[:2], good[2].replace(b'"prev":"', b'"prev":"0'), *good[3:]],
        f"event {last} was edited": [*good[:-1], good[-1].replace(b"Note", b"Nope")],
        "event 1 was removed": good[1:],
        "event 3 was removed": [*good[:2], *good[3:]],
        f"event {last} was removed": good[:-1],
        "reordered: 4 stands where 3 belongs": [*good[:2], good[3], good[2], *good[4:]],
        "added: 2 comes again": [*good[:2], *good[1:]],
        "added or damaged after event 2": [*good[:2], b"\xff[]", *good[2:]],
        f"added or damaged after event {last}": [*good, b'{"type": "note"}'],
    }
    for expected, changed in changes.items():
        write_lines(study, changed)
        assert expected in complaint(study)
    forge(study, [*study.events(), {**study.events()[-1], "seq": last + 1}])
    study.git("restore", "state.json")
    assert f"events.jsonl:{last + 1}: something was added after event {last}" in complaint(study)
    study.lab("verify")


def test_a_chain_that_was_worked_out_again_and_committed_is_named(started):
    for number in range(3):
        started.lab("log", "note", "--msg", f"Note {number}")
    events = started.events()
    events[-2]["msg"] = "Forged"
    forge(started, events)
    started.git("commit", "--quiet", "--all", "--message", "Tidy")
    assert f"event {events[-2]['seq']} was edited after commit" in started.refused("verify")


@pytest.fixture
def judged(study):
    study.write("PROTOCOL.md", protocol([experiment(treatment=0.5)]))
    return study.walk_to("decide")


@pytest.mark.slow
def test_each_change_to_the_evidence_is_named(judged):
    trial = f"runs/r001/trials/{judged.last('trial.done')['trial']}"
    sealed = ["runs/r001/seal.json", "runs/r001/units.json", "runs/r001/results.json"]
    for path in [f"{trial}/console.log", f"{trial}/config.json", "protocol/rev001.md", *sealed]:
        judged.write(path, f"{judged.read(path)} ")
        assert f"{path}: was edited" in complaint(judged)
        (judged / path).unlink()
        assert f"{path}: was removed" in complaint(judged)
    added = [f"{trial}/more", "runs/r001/trials/new/x", "protocol/rev002.md", "runs/r002/seal.json"]
    for path in added:
        judged.write(path, "x")
        assert f"{path}: was added" in complaint(judged)
    for path in ("LEDGER.md", "state.json"):
        judged.write(path, judged.read(path).replace("1", "2"))
        assert f"lab: {path}: is" in complaint(judged)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["event", "file"])
def test_a_forged_verdict_is_named_though_the_chain_and_the_history_agree(judged, place):
    events, path = judged.events(), "runs/r001/results.json"
    done = next(event for event in events if event["type"] == "run.done")
    if place == "event":
        done["data"]["verdicts"] = {"H1": "GO"}
    else:
        results = json.loads(judged.read(path))
        results["hypotheses"][0]["verdict"] = "GO"
        judged.write(path, json.dumps(results))
        done["files"][path] = files.sha256_of(judged / path)
    forge(judged, events)
    judged.git("reset", "--soft", judged.last("run.sealed")["commit"])
    judged.git("commit", "--quiet", "--all", "--message", "Tidy")
    assert "the verdicts H1 GO, but its trials give H1 NO-GO" in judged.refused("verify")


def test_validate_warns_of_a_granted_variable_that_no_trial_would_get(study):
    study.write("PROTOCOL.md", protocol(trial={"env": ["FILED"]}))
    study.write(".env", "FILED=1\n")
    assert "FILED, which is only in .env" in study.lab("validate").err

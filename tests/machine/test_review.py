"""The review by a model. Only the model is scripted."""

import json
import threading

import pytest

from nightlab.machine.analysis import review
from nightlab.machine.study.lab import Host, Lab
from nightlab.protocol.conf import Conf
from nightlab.record.store import Record
from support.chat import Chat, completion
from support.events import session_end
from support.study import experiment, protocol

OBJECTION = "The control was never tuned."
FENCED = f'Let me think {{"aloud": 1}}.\n```json\n{json.dumps({"objections": [OBJECTION]})}\n```'


def reviewed(study, server, served=("claude-opus-5",), skeptic="alias"):
    """The review of a clone, in which a session has ended that these models served."""
    study.conf(skeptic=skeptic, skeptic_url=f"{server.url}/v1")
    lab = Lab(Host(Record(study.root)))
    with lab.transaction() as tx:
        tx.emit("A session", session_end(served=served, phase_ran="build"))
    review.when_due(lab)
    review.when_due(lab)
    (event,) = study.events("review.done")
    return json.loads(study.read(event["data"]["file"]))


@pytest.mark.slow
def test_the_night_records_objections_and_they_change_no_finding(study, monkeypatch):
    monkeypatch.setenv("LAB_SKEPTIC_KEY", "made-up-key-123")

    def answer():
        assert study.events("run.done")
        return completion(FENCED.replace("tuned.", "tuned. made-up-key-123"))

    with Chat(answer) as server:
        study.conf(skeptic="alias", skeptic_url=f"{server.url}/v1")
        study.lab("init")
        study.lab("loop")
    ((headers, body),) = server.requests
    assert headers["Authorization"] == "Bearer made-up-key-123"
    assert "# File code/score.sh" in body["messages"][1]["content"]
    saved = json.loads(study.read(study.last("review.done")["file"]))
    assert (saved["model"], saved["refused"]) == ("qwen3-235b", None)
    assert saved["objections"][0].startswith(OBJECTION)
    assert "made-up-key" not in saved["objections"][0]
    assert OBJECTION in study.read("REPORT.md")
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    study.lab("verify")


@pytest.mark.slow
def test_a_review_that_cannot_count_is_refused_on_the_record(study, monkeypatch):
    study.write("PROTOCOL.md", protocol([experiment(test="point", units=1)]))
    study.walk_to("decide")
    cases = [
        ("same family (Claude)", [completion(FENCED, "anthropic/claude-haiku-5")], {}),
        ("same family (Claude)", [], {"skeptic": "sonnet"}),
        ("house-model cannot be told", [completion(FENCED, "house-model")], {}),
        ("unnamed model cannot be told", [completion(FENCED, None)], {}),
        ("did not say which model served it", [], {"served": []}),
        ("no list of objections", [completion('{"finding": "SUPPORTED"}')], {}),
        ("status 401", [(401, {}, {})], {}),
    ]
    for number, (reason, answers, options) in enumerate(cases):
        with Chat(*answers) as server:
            saved = reviewed(study.clone(f"clone {number}"), server, **options)
        assert reason in saved["refused"]
        assert (saved["objections"], len(server.requests)) == ([], len(answers))

    released = threading.Event()
    monkeypatch.setattr(review, "DEADLINE_SECONDS", 0.2)
    with Chat(*[lambda: released.wait() and completion(FENCED)] * 4) as server:
        assert "did not answer" in reviewed(study.clone(), server)["refused"]
        released.set()


def test_loop_conf_alone_can_show_that_no_review_will_count():
    def problems(**settings):
        return review.problems(Conf(models={"build": "opus", "pilot": "house"}, **settings))

    assert problems() == problems(skeptic="gpt-5", skeptic_url="http://localhost/v1") == []
    no_url, same = problems(skeptic="claude-haiku-5")
    assert "skeptic_url" in no_url
    assert "same family" in same

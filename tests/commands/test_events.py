import json
import signal
import time
from unittest import mock

import pytest

KEY = "sk-ant-0123456789abcdefXYZ"


def log(study, *arguments):
    return study.lab("log", *arguments)


def test_a_message_is_one_line_of_140_characters(started):
    whole = log(started, "note", "--msg", " a\n\tb " + "é" * 136)
    assert (whole.json["msg"], whole.err) == ("a b " + "é" * 136, "")
    assert whole.json == started.events()[-1]
    cut = log(started, "note", "--msg", "x" * 141)
    assert cut.json["msg"] == "x" * 139 + "…"
    assert "cut to 140" in cut.err


def test_an_event_may_take_4096_bytes(started):
    def data(size):
        return "--data=" + json.dumps({"a": "x" * size})

    room = 4096 - len(log(started, "note", "--msg=m", data(0)).out)
    assert len(log(started, "note", "--msg=m", data(room - 16)).out) > 4070
    assert "limit is 4096" in started.refused("log", "note", "--msg=m", data(room + 2))


def test_redaction_precedes_the_cut_and_reaches_keys_at_any_depth(started, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "hunter22")
    data = {"a": [{KEY: "Bearer abcdefgh12 hunter22"}], "b": "task-specific"}
    event = log(started, "note", "--msg", f"{'x' * 128} {KEY}", "--data", json.dumps(data)).json
    assert event["msg"] == f"{'x' * 128} [REDACTED]"
    assert event["data"] == {"a": [{"[REDACTED]": "[REDACTED] [REDACTED]"}], "b": "task-specific"}


def test_the_throttle_has_a_bucket_for_each_trial_and_one_for_none(started):
    for flags in ([], ["--trial=a"], ["--trial=b"]):
        assert log(started, "metric", "--msg=m", *flags).out
        dropped = log(started, "metric", "--msg=m", *flags)
        assert (dropped.out, "Dropped" in dropped.err) == ("", True)
    assert len(started.events("metric")) == 3
    with mock.patch("time.time", return_value=time.time() + 60):
        assert log(started, "metric", "--msg=m").out


def test_the_trial_flag_gives_way_to_the_data(started):
    event = log(started, "note", "--msg=m", "--trial=a", '--data={"trial": "b"}').json
    assert event["data"] == {"trial": "b"}


def test_bad_input_is_refused(started):
    started.write("drafts/row.json", '{\n"a": 1,\nb}')
    for words, arguments in (
        ("Did you mean `note`?", ["nite", "--msg=m"]),
        ("Only the lab writes", ["run.done", "--msg=m"]),
        ("--msg is empty", ["note", "--msg= "]),
        ("holds nan", ["note", "--msg=m", '--data={"a": NaN}']),
        ("drafts/row.json:3:", ["note", "--msg=m", "--data=@drafts/row.json"]),
    ):
        assert words in started.refused("log", *arguments)


def test_tail_counts_within_a_class(started):
    for kind in ("note", "metric", "surprise", "error"):
        log(started, kind, "--msg=m")

    def types(*flags):
        lines = started.lab("events", "tail", *flags).out.splitlines()
        return [json.loads(line)["type"] for line in lines]

    assert types("-n", 3, "--class=activity") == ["note", "surprise", "error"]
    assert (types("--class=news"), types("--class=none")) == (["project.created"], ["metric"])


def test_follow_holds_no_lock_and_never_prints_a_torn_tail(started):
    with started.spawn("events", "tail", "--follow") as tail:
        try:
            assert json.loads(tail.stdout.readline())["type"] == "project.created"
            unfinished = {
                "type": "note",
                "msg": "torn",
                "prev": started.state["head"],
                "more": True,
            }
            with (started / "events.jsonl").open("a") as feed:
                feed.write(json.dumps(unfinished) + "\n")
            time.sleep(0.3)
            log(started, "note", "--msg=whole")
            assert json.loads(tail.stdout.readline())["msg"] == "whole"
        finally:
            tail.send_signal(signal.SIGTERM)


@pytest.mark.slow
def test_a_session_cannot_follow(started):
    started.agent(init="lab events tail --follow 2>drafts/said || echo $? >drafts/code")
    started.lab("loop", "--max-iterations", 1)
    assert started.read("drafts/code") == "1\n"
    assert "Leave out --follow" in started.read("drafts/said")

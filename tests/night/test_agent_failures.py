"""Each way in which a session fails, through the real loop and the real Claude Code."""

import os
import threading
import time
from pathlib import Path

import pytest

from nightlab.contract.clock import epoch
from support import waiting
from support.agent_clis import claude_env
from support.loopback import loopback_only
from support.messages_api import Failure, MessagesApi, bash, step, usage_limit
from support.study import HANDOFF, protocol

pytestmark = pytest.mark.slow

SUBSCRIBER = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "made-up-token"}
PLANNING = [bash(f"lab plan set && printf %s '{HANDOFF}' >HANDOFF.md")]


@pytest.fixture
def night(study):
    """Claude Code does the init phase. Its n-th session gets the n-th script, then PLANNING."""
    study.conf(agent__init="claude", init="claude-opus-5-6")

    def serve(*scripts, **variables):
        def script(asked):
            number = len(study.events("session.start")) - 1
            return scripts[number](asked) if number < len(scripts) else step(PLANNING, asked)

        api = MessagesApi(script)
        env = claude_env(api.url, Path.home()) | variables
        os.environ.clear()  # of the forked child that runs the test's body
        os.environ.update(env)
        return api

    return serve


def statuses(study):
    return [event["data"]["status"] for event in study.events("session.end")]


@loopback_only
def test_a_usage_limit_waits_for_its_reset_and_is_no_failure(study, night):
    study.conf(max_failures=1)
    with night(lambda asked: usage_limit(int(time.time()) + 5), **SUBSCRIBER):
        study.lab("loop", "--max-iterations", 1)
    assert statuses(study) == ["usage_limit", "ok"]
    reset = study.events("session.end")[0]["data"]["resets_at"]
    assert epoch(study.events("session.start")[1]["ts"]) >= reset
    assert study.state["phase"] == "build"


@loopback_only
def test_a_usage_limit_outlasts_a_restart_until_the_owner_says_to_retry(study, night):
    with night(lambda asked: usage_limit(int(time.time()) + 5 * 3600), **SUBSCRIBER):
        for start in (1, 2):
            with waiting.running(study, "loop") as loop:
                waiting.event(study, "note", paused="usage_limit")
                waiting.until(lambda start=start: len(study.events("note")) == start)
                study.lab("stop")
                assert "Paused until" in loop.communicate()[0]
        assert statuses(study) == ["usage_limit"]
        study.lab("loop", "--retry", "--max-iterations", 1)
    assert statuses(study) == ["usage_limit", "ok"]


@loopback_only
def test_an_overload_backs_off_and_does_not_end_the_night(study, night):
    study.conf(max_failures=1, backoff_sec=0.1)
    with night(*[lambda asked: Failure(529, "overloaded_error")] * 2):
        said = study.lab("loop", "--max-iterations", 3)
    assert statuses(study) == ["overloaded", "overloaded", "ok"]
    assert "Trying again in 0.1 s" in said.err
    assert "Trying again in 0.2 s" in said.err


@loopback_only
def test_a_bad_key_stops_the_loop_at_once(study, night):
    with night(
        lambda asked: Failure(401, "authentication_error"), CLAUDE_CODE_MAX_RETRIES="10"
    ) as api:
        said = study.lab("loop", code=1)
    assert "claude setup-token" in said.err
    assert (statuses(study), len(api.requests)) == (["unusable"], 2)


@loopback_only
def test_a_hung_session_is_ended_by_the_driver_and_is_not_free(study, night):
    study.conf(session_silence_sec=8, max_failures=1)
    with night(lambda asked: bash("true") if asked.turn == 0 else threading.Event().wait()):
        assert "it was silent" in study.lab("loop", code=2).err
    (phase,) = study.lab("usage", "--by", "phase", "--json").json
    assert phase["cost_usd"] + phase["assumed_usd"] > 0


@pytest.mark.parametrize(
    "then",
    [bash("true"), Failure(400, "invalid_request_error", "prompt is too long: 9 tokens > 8")],
)
@loopback_only
def test_a_session_out_of_turns_or_context_is_resumed_from_its_handoff(study, night, then):
    study.conf(max_turns=3, max_failures=1)
    replies = iter([bash("echo 'Half of the plan is drafted.' >>HANDOFF.md")])
    with night(lambda asked: next(replies, then)) as api:
        study.lab("loop", "--max-iterations", 2)
    assert statuses(study) == ["out_of_room", "ok"]
    assert "Half of the plan is drafted." in api.requests[-1].opening


@loopback_only
def test_a_session_is_stopped_where_the_money_ends(study, night):
    study.write("PROTOCOL.md", protocol(budgets={"money_usd": 0.002}))
    study.conf(session_reserve_usd=0.001)
    with night(lambda asked: bash("true")):
        study.lab("loop")
    assert statuses(study) == ["out_of_room"]
    assert "`money_usd` is spent" in study.state["awaiting"]["question"]

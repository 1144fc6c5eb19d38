"""What the lab relies on in the real Codex CLI. Only the model is scripted."""

import json

import pytest

from nightlab.agents import registry
from nightlab.agents.base import UNKNOWN_MODEL, Tokens
from support.agent_clis import MADE_UP_KEY, codex_env
from support.conversations import converse
from support.loopback import loopback_only
from support.responses_api import Failure, ResponsesApi, bash, say, spawn, step, usage_limit

pytestmark = pytest.mark.slow

ONE_REPLY = Tokens(input=70, output=20, cache_read=30)


@pytest.fixture
def run(make_request, home, project):
    def run(script, env=()):
        with ResponsesApi(script) as api:
            whole_env = codex_env(api.url, home) | dict(env)
            whole_env["PATH"] += f":{project / 'tools'}"
            served, outcome = converse("codex", make_request(env=whole_env, model="asked-for"))
        assert served == []
        return outcome, api.requests

    return run


@loopback_only
def test_a_session_does_real_work_and_claims_no_model_or_cost(run, project):
    outcome, asked = run([bash("command -v lab > code/found")])
    assert (outcome.status, outcome.cost_usd, outcome.turns) == ("ok", None, 2)
    assert outcome.tokens == {UNKNOWN_MODEL: ONE_REPLY + ONE_REPLY}
    assert (project / "code/found").read_text() == f"{project}/tools/lab\n"
    assert "The briefing.\n\nThe prompt." in asked[0].opening
    assert asked[0].model == "asked-for"
    assert asked[0].headers["authorization"] == f"Bearer {MADE_UP_KEY}"


@loopback_only
def test_a_subagent_is_counted_apart(run):
    def script(asked):
        if "A subtask." in asked.opening:
            return say("Found it.")
        wait = "until grep -qr 'task_complet[e]' ~/.codex/sessions; do sleep 0.1; done"
        return step([spawn("A subtask."), bash(wait)], asked)

    outcome, _ = run(script)
    assert (outcome.turns, outcome.subagent_turns, outcome.subagent_tokens) == (3, 1, ONE_REPLY)
    assert outcome.tokens == {UNKNOWN_MODEL: Tokens(280, 80, 0, 120)}


@loopback_only
def test_an_endpoint_may_need_no_key(run):
    outcome, asked = run([], env={"OPENAI_API_KEY": ""})
    assert outcome.status == "ok"
    assert "authorization" not in asked[0].headers


@pytest.mark.parametrize("key", ["", MADE_UP_KEY])
@loopback_only
def test_openais_own_service_gets_the_key_or_else_the_stored_sign_in(make_request, home, key):
    with ResponsesApi() as api:
        env = codex_env(api.url, home) | {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": key}
        (home / ".codex/config.toml").write_text(f'openai_base_url = "{api.url}/v1"')
        (home / ".codex/auth.json").write_text('{"OPENAI_API_KEY": "made-up-login"}')
        _, outcome = converse("codex", make_request(env=env, model="asked-for"))
    assert (outcome.status, outcome.turns, outcome.billed) == ("ok", 1, True)
    assert api.requests[0].headers["authorization"] == f"Bearer {key or 'made-up-login'}"


@loopback_only
def test_a_chatgpt_sign_in_is_not_billed(make_request, home):
    token = "e30.e30.made-up"  # a JWT that claims nothing
    tokens = dict.fromkeys(("id_token", "access_token", "refresh_token"), token)
    env = codex_env("", home) | {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""}
    (home / ".codex/auth.json").write_text(json.dumps({"tokens": tokens}))
    conversation = registry.get("codex").start(make_request(env=env))
    conversation.read('{"type": "thread.started", "thread_id": "1"}')
    assert not conversation.finish(0).billed


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (Failure(429), "overloaded"),
        (Failure(500), "overloaded"),
        (Failure(502), "overloaded"),
        (Failure(503, {"code": "server_is_overloaded"}), "overloaded"),
        (Failure(200, {"code": "rate_limit_exceeded"}), "overloaded"),
        (Failure(401), "unusable"),
        (Failure(429, {"type": "insufficient_quota"}), "unusable"),
        (Failure(404, {"code": "model_not_found"}), "unusable"),
        (Failure(200, {"code": "context_length_exceeded"}), "out_of_room"),
        (Failure(400, {"message": "401 Unauthorized. You've hit your usage limit."}), "failed"),
    ],
)
@loopback_only
def test_each_answer_has_its_status(run, reply, status):
    outcome, _ = run(lambda asked: reply)
    assert (outcome.status, outcome.resets_at, outcome.tokens) == (status, None, {})
    assert "Codex said: " in outcome.detail


@loopback_only
def test_an_endpoint_out_of_reach_is_worth_another_try(run):
    assert run([], env={"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"})[0].status == "overloaded"


@loopback_only
def test_a_usage_limit_says_when_it_resets(run):
    outcome, _ = run([bash("true"), usage_limit(1_900_000_000)])
    assert (outcome.status, outcome.resets_at) == ("usage_limit", 1_900_000_000)
    assert outcome.tokens == {UNKNOWN_MODEL: ONE_REPLY}

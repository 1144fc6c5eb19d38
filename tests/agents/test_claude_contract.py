"""What the lab relies on in the real Claude Code. Only the model is scripted."""

import json
import os
import signal
from dataclasses import replace

import pytest

from nightlab.agents.base import Tokens
from nightlab.contract import layout
from support.agent_clis import MADE_UP_KEY, claude_env
from support.conversations import converse
from support.loopback import loopback_only
from support.messages_api import (
    Failure,
    MessagesApi,
    bash,
    in_overage,
    say,
    step,
    usage_limit,
    use,
    write,
)

pytestmark = pytest.mark.slow

OPUS, SONNET, HAIKU = "claude-opus-5-6", "claude-sonnet-4-5", "claude-haiku-4-5"
ONE_REPLY = Tokens(input=100, output=20, cache_write=10, cache_read=5)
SUBSCRIBER = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "made-up-token"}
RETRIES = {"CLAUDE_CODE_MAX_RETRIES": "10"}


@pytest.fixture
def run(make_request, home):
    def run(script, env=(), on_start=lambda process: None, model=OPUS, **changes):
        with MessagesApi(script) as api:
            whole_env = claude_env(api.url, home) | {"TMPDIR": str(home)} | dict(env)
            request = make_request(env=whole_env, model=model, **changes)
            served, outcome = converse("claude", request, on_start)
        return outcome, served, api.requests

    return run


def payloads(home, hook):
    return [json.loads(line) for line in (home / f"{hook}.jsonl").read_text().splitlines()]


@loopback_only
def test_a_session_does_real_work_with_no_trust_dialog(run, project, home):
    (project / "CLAUDE.md").write_text("The owner's own rules.")
    outcome, served, asked = run(
        [
            write(project / "code/train.sh", "echo one"),
            use("Edit", {"file_path": "code/train.sh", "old_string": "one", "new_string": "two"}),
            bash("sh code/train.sh | tee code/out"),
            bash("touch forbidden"),
        ]
    )
    assert (outcome.status, served, outcome.turns, outcome.subagent_turns) == ("ok", [OPUS], 5, 0)
    assert outcome.tokens == {OPUS: Tokens(500, 100, 50, 25)}
    assert outcome.cost_usd > 0
    assert (project / "code/out").read_text() == "two\n"
    assert not (project / "forbidden").exists()
    assert "The guard objects." in asked[-1].latest
    assert "The hook's briefing." in asked[0].opening
    assert "The prompt." in asked[0].opening
    assert "The briefing." not in asked[0].opening
    assert "The owner's own rules." in asked[0].system
    assert {"Agent", "Read", "WebFetch", "WebSearch"} <= set(asked[0].tools)
    assert "Monitor" not in asked[0].tools
    assert asked[0].headers["x-api-key"] == MADE_UP_KEY
    guarded = [payload["tool_name"] for payload in payloads(home, "pre-tool-use")]
    assert guarded == ["Write", "Edit", "Bash", "Bash"]
    assert len(payloads(home, "session-start")) == len(payloads(home, "stop")) == 1


@loopback_only
def test_deny_rules_hold_for_the_record_and_nothing_else(run, project):
    trial = f"{layout.trial(1, 't001')}/results.jsonl"
    files = [name for name in layout.RECORD if "." in name]
    denied = [*files, layout.revision(1), trial, f"{layout.run(1)}/seal.json"]
    namesakes = ["drafts/plan.json", "drafts/REPORT.md", "code/protocol/a.py", "code/state.json"]
    allowed = [*layout.NOTEBOOKS, f"{layout.specs(1)}/exp01.md", *namesakes]
    (project / ".env").write_text("KEY=made-up-secret")
    read_secrets = [use("Read", {"file_path": str(project / ".env")}), bash("cat .env")]
    writes = [write(project / name, "x") for name in denied + allowed]
    _, _, asked = run([bash("cd code"), *writes, bash("echo y > drafts/plan.json"), *read_secrets])
    assert (project / "drafts/plan.json").read_text() == "y\n"
    assert [name for name in denied + allowed if (project / name).exists()] == allowed
    assert "made-up-secret" not in json.dumps(asked[-1].body)


@loopback_only
def test_a_briefing_too_long_for_a_hook_still_reaches_the_model(run, project):
    (project / "tools/lab").write_text("#!/bin/sh\ncat briefing")
    for length in (9_500, 16_000):
        briefing = "Its last line.".rjust(length, "x")
        (project / "briefing").write_text(briefing)
        _, _, asked = run([], briefing=briefing)
        assert asked[0].opening.count(briefing) == 1


@loopback_only
def test_the_served_model_is_the_one_that_answered(run):
    two_blocks = replace(say("Looking."), blocks=say("Looking.").blocks + bash("true").blocks)
    outcome, served, _ = run([two_blocks, say("Done.", model=SONNET)])
    assert served == [OPUS, SONNET]
    assert outcome.tokens == {OPUS: ONE_REPLY, SONNET: ONE_REPLY}


@loopback_only
def test_a_prompt_attaches_no_file_and_teaches_no_commits(run, project):
    (project / "code/plan.json").write_text("An old draft.")
    _, _, [asked] = run([], prompt="Run:\nlab plan set @code/plan.json")
    assert "An old draft." not in asked.opening
    assert "Co-Authored-By" not in json.dumps(asked.body)


@loopback_only
def test_the_labs_settings_may_lie_beside_a_repositorys_own(run, project):
    (project / layout.SETTINGS).rename(project / layout.LAB_SETTINGS)
    (project / layout.SETTINGS).write_text('{"disableAllHooks": true}')
    outcome, _, asked = run([bash("touch forbidden")])
    assert outcome.status == "ok"
    assert "The guard objects." in asked[-1].latest


@loopback_only
def test_a_fallback_is_recorded_as_served(run):
    missing = Failure(404, "not_found_error")
    outcome, served, asked = run(lambda a: missing if a.model == OPUS else say("Hi."), model=None)
    assert asked[0].model == OPUS != asked[-1].model
    assert (outcome.status, served) == ("ok", [asked[-1].model])


@loopback_only
def test_a_subagent_is_seen_live_and_counted_apart(run):
    task = {"description": "Look", "prompt": "A subtask.", "subagent_type": "general-purpose"}

    def script(asked):
        if "A subtask." in asked.opening:
            return say("Found it.", model=HAIKU)
        return step([use("Agent", task)], asked)

    outcome, served, _ = run(script)
    assert served == [OPUS, HAIKU]
    assert outcome.tokens == {OPUS: ONE_REPLY + ONE_REPLY, HAIKU: ONE_REPLY}
    assert (outcome.turns, outcome.subagent_turns, outcome.subagent_tokens) == (2, 1, ONE_REPLY)


@loopback_only
def test_a_model_with_no_price_has_no_cost(run):
    outcome, _, _ = run([], model="my-own-model")
    assert (outcome.status, outcome.cost_usd) == ("ok", None)
    assert outcome.tokens == {"my-own-model": ONE_REPLY}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (layout.SETTINGS, "{}", "did not run"),
        ("tools/lab", "#!/bin/sh\necho No driver. >&2; exit 1", "hook failed: No driver."),
        ("tools/lab", None, "hook failed"),
        (layout.SETTINGS, None, "started no session"),
    ],
)
@loopback_only
def test_no_session_goes_on_without_its_hooks(run, project, name, content, cause):
    (project / name).unlink() if content is None else (project / name).write_text(content)
    outcome, served, _ = run([bash("sleep 1; touch acted")])
    assert (outcome.status, served) == ("unusable", [])
    assert cause in outcome.detail
    assert not (project / "acted").exists()


@loopback_only
def test_one_invalid_entry_in_the_settings_is_noticed(run, project):
    settings = json.loads((project / layout.SETTINGS).read_text())
    (project / layout.SETTINGS).write_text(json.dumps(settings | {"permissions": {"allow": "x"}}))
    outcome, _, _ = run([])
    assert outcome.status == "unusable"
    assert layout.SETTINGS in outcome.detail


@loopback_only
def test_local_settings_cannot_switch_the_hooks_off(run, project):
    (project / ".claude/settings.local.json").write_text('{"disableAllHooks": true}')
    assert run([])[0].status == "ok"


@loopback_only
def test_auto_mode_runs_until_it_is_changed_or_cannot_check(run):
    assert run([], permission_mode="auto")[0].status == "ok"
    changed, _, _ = run([], permission_mode="auto", model=HAIKU)
    assert changed.status == "unusable"
    assert "`auto` to `default`" in changed.detail
    unchecked, _, _ = run([bash("python3 -c pass")], permission_mode="auto")
    assert unchecked.status == "unusable"
    assert "permission_mode=dontAsk" in unchecked.detail


@pytest.mark.skipif(os.geteuid() == 0, reason="Claude Code refuses this mode to root")
@loopback_only
def test_hooks_hold_when_permissions_are_bypassed(run, project):
    script = [bash("touch forbidden"), bash("touch fine")]
    assert run(script, permission_mode="bypassPermissions")[0].status == "ok"
    assert [(project / name).exists() for name in ("forbidden", "fine")] == [False, True]


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (Failure(429, "rate_limit_error"), "overloaded"),
        (Failure(529, "overloaded_error"), "overloaded"),
        (Failure(500, "api_error"), "overloaded"),
        (Failure(401, "authentication_error"), "unusable"),
        (Failure(403, "permission_error"), "unusable"),
        (Failure(400, "invalid_request_error", "Your credit balance is too low"), "unusable"),
        (Failure(404, "not_found_error"), "unusable"),
        (Failure(400, "invalid_request_error", "prompt is too long: 9 tokens > 8"), "out_of_room"),
        (say("Cut", stop_reason="max_tokens"), "out_of_room"),
        (Failure(400, "invalid_request_error"), "failed"),
        (say("No.", stop_reason="refusal"), "failed"),
        (say("API Error: 401. You've hit your usage limit. Overloaded."), "ok"),
    ],
)
@loopback_only
def test_each_answer_has_its_status(run, reply, status):
    outcome, served, _ = run(lambda asked: reply)
    assert (outcome.status, outcome.resets_at) == (status, None)
    assert served == list(outcome.tokens) == ([] if isinstance(reply, Failure) else [OPUS])


@loopback_only
def test_an_endpoint_out_of_reach_is_worth_another_try(run):
    outcome, _, _ = run([], env={"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"})
    assert outcome.status == "overloaded"


@loopback_only
def test_a_bad_key_is_not_retried_for_minutes(run):
    outcome, _, asked = run(lambda asked: Failure(401, "authentication_error"), env=RETRIES)
    assert (outcome.status, len(asked)) == ("unusable", 2)
    assert "claude setup-token" in outcome.detail


@loopback_only
def test_one_refusal_that_passes_ends_nothing(run):
    replies = iter([Failure(401, "authentication_error"), say("Hi.")])
    assert run(lambda asked: next(replies), env=RETRIES)[0].status == "ok"


@loopback_only
def test_a_usage_limit_says_when_it_resets(run):
    outcome, _, _ = run([bash("true"), usage_limit(1_900_000_000)], env=SUBSCRIBER | RETRIES)
    assert (outcome.status, outcome.resets_at) == ("usage_limit", 1_900_000_000)
    assert outcome.tokens == {OPUS: ONE_REPLY}


@pytest.mark.parametrize(
    ("overage", "status", "billed"), [(False, "usage_limit", False), (True, "ok", True)]
)
@loopback_only
def test_overage_is_paid_for_only_if_the_owner_says_so(run, overage, status, billed):
    outcome, _, _ = run([in_overage("true", 1_900_000_000)], env=SUBSCRIBER, overage=overage)
    assert (outcome.status, outcome.billed) == (status, billed)
    assert outcome.resets_at == (None if overage else 1_900_000_000)


@pytest.mark.parametrize(("env", "billed"), [({}, True), (SUBSCRIBER, False)])
@loopback_only
def test_a_subscription_covers_a_session(run, env, billed):
    assert run([say("Done.")], env=env)[0].billed == billed


@pytest.mark.parametrize("limit", [{"max_turns": 2}, {"max_cost_usd": 0.001}])
@loopback_only
def test_a_session_runs_out_of_room(run, limit):
    outcome, _, asked = run(lambda asked: bash("true"), **limit)
    assert (outcome.status, len(asked)) == ("out_of_room", 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@loopback_only
def test_a_signal_is_never_success(run, number):
    processes = []

    def script(asked):
        if asked.turn == 1:
            processes[0].send_signal(number)
            processes[0].wait()
        return bash("sleep 0.5")

    outcome, served, _ = run(script, on_start=processes.append)
    assert (outcome.status, served) == ("failed", [OPUS])
    assert outcome.tokens == {OPUS: ONE_REPLY}
    assert (outcome.cost_usd is None) == (number == signal.SIGKILL)


@loopback_only
def test_an_interactive_sign_in_is_used_only_when_nothing_else_is(run, tmp_path):
    owner = tmp_path / "owner"
    (owner / ".claude").mkdir(parents=True)
    sign_in = {"accessToken": "made-up-login", "expiresAt": 2**42, "scopes": ["user:inference"]}
    (owner / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": sign_in}))
    run([], env={"HOME": str(owner)})
    assert os.listdir(owner / ".claude") == [".credentials.json"]
    keyless = {"HOME": str(owner), "ANTHROPIC_API_KEY": ""}
    assert run([], env=keyless, isolated=True)[0].status == "unusable"
    outcome, _, asked = run([], env=keyless)
    assert asked[0].headers["authorization"] == "Bearer made-up-login"
    assert outcome.tokens == {OPUS: ONE_REPLY}

"""What the owner is told before the night starts. The real programs are asked; no model is."""

import json
import os

import pytest

from nightlab.agents import registry
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from support.agent_clis import claude_env, codex_env
from support.loopback import loopback_only

pytestmark = pytest.mark.slow

NOWHERE = "http://127.0.0.1:1"
KEY, TOKEN = {"ANTHROPIC_API_KEY": "made-up-key"}, {"CLAUDE_CODE_OAUTH_TOKEN": "made-up-token"}


@pytest.fixture
def claude(make_request, home):
    keyless = claude_env(NOWHERE, home) | {"ANTHROPIC_API_KEY": ""}
    agent = registry.get("claude")
    return lambda env, **changes: agent.check(make_request(env=keyless | env, **changes))


@pytest.fixture
def codex(make_request, home):
    keyless = codex_env(NOWHERE, home) | {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}
    agent = registry.get("codex")
    return lambda env, **changes: agent.check(make_request(env=keyless | env, **changes))


@pytest.mark.parametrize(
    ("env", "words", "warns"),
    [
        (KEY, "an API key, billed per token", False),
        (TOKEN, "a subscription token", False),
        (TOKEN | {"CLAUDE_CODE_USE_VERTEX": "0"}, "a subscription token", False),
        (KEY | TOKEN, "an API key", True),
        (KEY | {"CLAUDE_CODE_USE_BEDROCK": "1"}, "Amazon Bedrock", False),
    ],
)
@loopback_only
def test_claude_says_who_pays(claude, env, words, warns):
    said, warning = claude(env)
    assert said.startswith(words)
    assert ("overrides your subscription" in warning) == warns
    assert "made-up" not in said + warning


@loopback_only
def test_claudes_interactive_sign_in(claude, home):
    with pytest.raises(LabError, match=r"not signed in\. Run `claude setup-token`"):
        claude({})
    sign_in = {"accessToken": "made-up-login", "expiresAt": 2**42, "scopes": ["user:inference"]}
    (home / ".claude").mkdir(exist_ok=True)
    (home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": sign_in}))
    assert claude({}).method == "your interactive sign-in, within the plan's usage limits"
    assert "overrides your subscription" in claude(KEY).warning
    with pytest.raises(LabError, match=r"isolation hides .* `claude setup-token`"):
        claude({}, isolated=True)


def test_claude_needs_its_settings_and_a_mode_that_it_allows(claude, project, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(LabError, match="to root"):
        claude(TOKEN, permission_mode="bypassPermissions")
    (project / layout.SETTINGS).unlink()
    with pytest.raises(LabError, match=r"settings\.json: is missing"):
        claude(TOKEN)


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_missing_program_is_refused_with_the_command_that_installs_it(make_request, home, name):
    with pytest.raises(LabError, match="npm install -g"):
        registry.get(name).check(make_request(env={"PATH": str(home)}))


@loopback_only
def test_codex_says_who_pays_and_what_it_cannot_limit(codex):
    key = {"OPENAI_API_KEY": "made-up-key"}
    assert codex(key) == ("an API key, billed per token (OPENAI_API_KEY)", "")
    assert codex({"OPENAI_BASE_URL": NOWHERE}).method.endswith("with no key")
    assert "cannot limit" in codex(key, max_turns=5).warning


@loopback_only
def test_codexs_interactive_sign_in(codex, home):
    with pytest.raises(LabError, match=r"not signed in\. Put OPENAI_API_KEY"):
        codex({})
    (home / ".codex/auth.json").write_text('{"OPENAI_API_KEY": "made-up-key"}')
    assert "interactive" in codex({}).method
    with pytest.raises(LabError, match="isolation hides"):
        codex({}, isolated=True)

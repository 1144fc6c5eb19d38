"""Codex's command line, and how it signs in."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from nightlab.agents.base import Invocation, Request, SignIn
from nightlab.agents.codex.rollouts import Rollouts
from nightlab.agents.codex.stream import SIGN_IN_REMEDY, CodexConversation
from nightlab.agents.program import briefed_prompt, locate, owners_folder, probe
from nightlab.contract.errors import LabError

BASE_URL = "OPENAI_BASE_URL"
KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
SETTINGS: Mapping[str, str | bool] = {
    "approval_policy": "never",
    # The lab confines the session. Codex's own sandbox needs the same namespaces, so it could
    # add nothing where the lab's works, and would fail every command where the lab's does not.
    "sandbox_mode": "danger-full-access",
    "allow_login_shell": False,  # a login shell resets PATH, and `lab` is lost
    "analytics.enabled": False,
    "features.unbounded_connection_retries": False,
}


class CodexAgent:
    name = "codex"

    def check(self, request: Request) -> SignIn:
        method = _sign_in(_locate(request), request)
        if request.max_turns or request.max_cost_usd:
            return SignIn(method, "Codex cannot limit a session's turns or cost")
        return SignIn(method)

    def start(self, request: Request) -> CodexConversation:
        key = _key(request.env)
        if request.isolated or key or request.env.get(BASE_URL):
            root, config = request.home, request.home / ".codex"
            config.mkdir(exist_ok=True)
        else:
            root = config = owners_folder(request, "CODEX_HOME", ".codex")
        env = {"CODEX_HOME": str(config)} | ({KEYS[0]: request.env[key]} if key else {})
        argv = [str(_locate(request)), "exec", *_options(request), "-"]
        invocation = Invocation(argv, briefed_prompt(request), env)
        subscribed = root == config and "ChatGPT" in _login(_locate(request), request)
        return CodexConversation(invocation, Rollouts(root, config), bool(key), subscribed)


def _locate(request: Request) -> Path:
    return locate("codex", request, install="npm install -g @openai/codex")


def _key(env: Mapping[str, str]) -> str | None:
    return next((name for name in KEYS if env.get(name)), None)


def _sign_in(codex: Path, request: Request) -> str:
    key = _key(request.env)
    if request.env.get(BASE_URL):
        return f"the endpoint in {BASE_URL}, with {f'the key in {key}' if key else 'no key'}"
    if key:
        return f"an API key, billed per token ({key})"
    if request.isolated:
        cause = "Codex has no key, and isolation hides an interactive sign-in."
        raise LabError(f"{cause} {SIGN_IN_REMEDY}")
    if not _login(codex, request):
        raise LabError(f"Codex is not signed in. {SIGN_IN_REMEDY}")
    return "your interactive sign-in, billed as `codex login status` says"


def _login(codex: Path, request: Request) -> str:
    """What Codex says of its interactive sign-in. Empty if it has none."""
    status = probe([str(codex), "login", "status"], request.env)
    return "" if status.returncode else f"{status.stdout}\n{status.stderr}"


def _options(request: Request) -> Iterator[str]:
    yield from ("--json", "--skip-git-repo-check")
    if request.model:
        yield f"--model={request.model}"
    for name, value in {**SETTINGS, **_endpoint(request.env)}.items():
        yield f"--config={name}={json.dumps(value, ensure_ascii=False)}"


def _endpoint(env: Mapping[str, str]) -> dict[str, str]:
    if not env.get(BASE_URL):
        return {}
    provider = {"name": "lab", "base_url": env[BASE_URL], "env_key": _key(env)}
    settings = {f"model_providers.lab.{name}": value for name, value in provider.items() if value}
    return {"model_provider": "lab"} | settings

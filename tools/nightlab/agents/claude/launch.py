"""Claude Code's command line: it needs no trust dialog, and takes the project's settings alone."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from uuid import uuid4

from nightlab.agents.base import Invocation, Request, SignIn
from nightlab.agents.claude import sign_in
from nightlab.agents.claude.stream import ClaudeConversation
from nightlab.agents.claude.transcripts import read_spend
from nightlab.agents.program import briefed_prompt, locate, owners_folder, probe
from nightlab.contract import layout
from nightlab.contract.errors import LabError

TESTED_VERSION = (2, 1, 358)
# The tools left out schedule later work, or run commands under names that no hook guards.
TOOLS = "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,WebFetch,WebSearch,Write"
# From 10,000 characters on, the model is shown only the first lines of a hook's output.
MAX_HOOK_CHARACTERS = 9_500
ENV = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # a channel between sessions that the record misses
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # a session ends when it says that it has
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",  # `@drafts/plan.json` would attach an old draft
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",  # they teach it to commit, which the lab does
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",  # deny rules would follow a `cd`
    "DISABLE_AUTOUPDATER": "1",
}


class ClaudeAgent:
    name = "claude"

    def check(self, request: Request) -> SignIn:
        claude = _locate(request)
        _check_mode(request)
        if not (request.project / _settings(request)).is_file():
            remedy = f"Restore it with `git checkout -- {layout.SETTINGS}`."
            raise LabError(f"is missing, and it holds the lab's hooks. {remedy}", layout.SETTINGS)
        method, warning = sign_in.describe(claude, request)
        return SignIn(method, "; ".join(filter(None, [warning, _if_outdated(claude, request)])))

    def start(self, request: Request) -> ClaudeConversation:
        session = str(uuid4())
        if request.isolated or sign_in.variable(request.env):
            root, config = request.home, request.home / ".claude"
            env = ENV | {"CLAUDE_CONFIG_DIR": str(config)}
        else:
            root = config = owners_folder(request, "CLAUDE_CONFIG_DIR", ".claude")
            env = ENV
        argv = [str(_locate(request)), *_options(request, session)]
        invocation = Invocation(argv, _opening(request), env, sign_in.files(request.env))
        mode, settings = request.permission_mode, _settings(request)
        spend = partial(read_spend, root, config, session)
        subscribed = sign_in.is_subscription(_locate(request), request)
        return ClaudeConversation(invocation, mode, spend, settings, subscribed, request.overage)


def _if_outdated(claude: Path, request: Request) -> str:
    said = re.match(r"\d+(\.\d+)+", probe([str(claude), "--version"], request.env).stdout)
    if not said or tuple(map(int, said[0].split("."))) >= TESTED_VERSION:
        return ""
    tested = ".".join(map(str, TESTED_VERSION))
    return f"version {said[0]} may lack what the lab uses of {tested}. Run `claude update`"


def _locate(request: Request) -> Path:
    return locate("claude", request, install="npm install -g @anthropic-ai/claude-code")


def _settings(request: Request) -> str:
    """A repository that had settings before it became a project keeps the lab's beside them."""
    beside = (request.project / layout.LAB_SETTINGS).is_file()
    return layout.LAB_SETTINGS if beside else layout.SETTINGS


def _check_mode(request: Request) -> None:
    mode = request.permission_mode
    if mode == "bypassPermissions" and os.geteuid() == 0 and request.env.get("IS_SANDBOX") != "1":
        remedy = "Set `permission_mode=dontAsk`, or run the lab as another user."
        raise LabError(f"Claude Code refuses `bypassPermissions` to root. {remedy}", layout.CONF)


def _opening(request: Request) -> str:
    fits_the_hook = len(request.briefing) <= MAX_HOOK_CHARACTERS
    return request.prompt if fits_the_hook else briefed_prompt(request)


def _options(request: Request, session: str) -> Iterator[str]:
    instructions = request.project / "CLAUDE.md"
    values = {
        "output-format": "stream-json",
        "session-id": session,
        "permission-mode": request.permission_mode,
        # An untrusted folder's own allow rules are ignored; the same file given here is obeyed.
        "settings": request.project / _settings(request),
        "tools": TOOLS,
        "model": request.model,
        "max-turns": request.max_turns,
        "max-budget-usd": request.max_cost_usd,
        "append-system-prompt-file": instructions if instructions.is_file() else None,
    }
    yield from ("--print", "--verbose", "--include-hook-events", "--forward-subagent-text")
    # Other settings could switch the hooks off. This drops CLAUDE.md too, which is put back above.
    yield from ("--setting-sources=", "--strict-mcp-config")
    yield from (f"--{name}={value}" for name, value in values.items() if value)

"""The agent with no model. It runs `builtin_script`, which uses `lab` as any other agent would."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from nightlab.agents.base import Invocation, Outcome, Request, SignIn
from nightlab.agents.command import CommandConversation

_SCRIPT = Path(__file__).with_name("builtin_script.py")


class _FreeConversation(CommandConversation):
    def finish(self, exit_code: int | None) -> Outcome:
        return replace(super().finish(exit_code), cost_usd=0)


class BuiltinAgent:
    name = "builtin"

    def check(self, request: Request) -> SignIn:
        return SignIn("no model and no cost")

    def start(self, request: Request) -> CommandConversation:
        argv = [os.path.realpath(sys.executable), "-I", "-S", str(_SCRIPT)]
        return _FreeConversation(Invocation(argv, stdin="", reads=[_SCRIPT]))


AGENT = BuiltinAgent()

"""The agents by name. Each is imported when it is asked for."""

from importlib import import_module

from nightlab.agents.base import Agent
from nightlab.contract.errors import LabError, suggest

NAMES = ("claude", "codex", "command", "builtin")


def get(name: str) -> Agent:
    if name not in NAMES:
        raise LabError(f"There is no agent called `{name}`. {suggest(name, NAMES)}")
    agent: Agent = import_module(f"nightlab.agents.{name}").AGENT
    return agent

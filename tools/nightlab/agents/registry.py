"""The agents by their names in loop.conf. Each is imported when it is asked for."""

from importlib import import_module

from nightlab.agents.base import Agent


def get(name: str) -> Agent:
    agent: Agent = import_module(f"nightlab.agents.{name}").AGENT
    return agent

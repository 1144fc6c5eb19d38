"""What the shipped prompts quote, so that tests can follow them to the letter."""

import re

from nightlab.contract import layout
from support.study import REPOSITORY

ORCHESTRATE = ".claude/commands/orchestrate.md"
_FENCE = re.compile(r"^```(\w+)\n(.*?)^```$", re.M | re.S)


def text(name):
    return (
        REPOSITORY / (ORCHESTRATE if name == "orchestrate" else layout.prompt(name))
    ).read_text()


def blocks(name, language):
    return [body for kind, body in _FENCE.findall(text(name)) if kind == language]


def commands(name):
    """Every line of the shell blocks, and then every span of inline code."""
    lines = [line for block in blocks(name, "sh") for line in block.splitlines()]
    return lines + re.findall("`([^`\n]+)`", _FENCE.sub("", text(name)))


def command(name, start):
    return next(line for line in commands(name) if line.startswith(start))


def handoff(name, news):
    """HANDOFF.md under the headings that a prompt asks for."""
    return blocks(name, "markdown")[-1].replace("\n", f"\n{news}\n")

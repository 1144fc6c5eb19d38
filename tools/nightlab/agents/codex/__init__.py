"""The Codex CLI, run headless."""

from nightlab.agents.codex.launch import CodexAgent

AGENT = CodexAgent()

"""Claude Code, run headless."""

from nightlab.agents.claude.launch import ClaudeAgent

AGENT = ClaudeAgent()

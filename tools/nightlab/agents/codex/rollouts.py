"""Codex's session files. Only they hold subagents' tokens, and an error as anything but prose."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from nightlab.agents.base import Tokens
from nightlab.agents.program import count, logged_events

CLOCK_SLACK_SECONDS = 60


@dataclass
class ThreadUsage:
    """What the files say of one thread and its subagents."""

    thread: str
    own: dict[str, Tokens] = field(default_factory=dict)
    """By response id."""
    delegated: dict[str, Tokens] = field(default_factory=dict)
    error: str | int | None = None
    """Codex's name for the error that ended the thread, or the HTTP status behind it."""
    resets_at: float | None = None

    def add_usage(self, entry: object) -> None:
        match entry:
            case {"type": "token_usage_record", "payload": {"usage": dict(usage), **record}}:
                if record.get("session_id") == self.thread:
                    replies = self.own if record.get("thread_id") == self.thread else self.delegated
                    replies[str(record.get("response_id"))] = _tokens(usage)

    def add_trouble(self, entry: object) -> None:
        match entry:
            case {"payload": {"type": "task_complete", "error": {"codex_error_info": info}}}:
                self.error = _error(info)
            case {"payload": {"type": "token_count", "rate_limits": dict(windows)}}:
                self.resets_at = max(map(_full_until, windows.values()), default=0) or None


@dataclass(frozen=True)
class Rollouts:
    root: Path
    """No link below this folder is followed."""
    config: Path
    since: float = field(default_factory=lambda: time.time() - CLOCK_SLACK_SECONDS)
    """The owner's own folder may hold years of older sessions."""

    def account(self, thread: str) -> ThreadUsage:
        account = ThreadUsage(thread)
        for path in self.config.glob("sessions/*/*/*/rollout-*.jsonl"):
            if path.lstat().st_mtime < self.since:
                continue
            for entry in logged_events(self.root, path):
                account.add_usage(entry)
                if path.stem.endswith(thread):
                    account.add_trouble(entry)
        return account


def _tokens(usage: dict[str, object]) -> Tokens:
    read = count(usage.get("cached_input_tokens"))
    written = count(usage.get("cache_write_input_tokens"))
    uncached = max(count(usage.get("input_tokens")) - read - written, 0)
    return Tokens(uncached, count(usage.get("output_tokens")), written, read)


def _error(info: object) -> str | int | None:
    if not isinstance(info, dict):
        return str(info)
    match list(info.items()):
        case [(_, {"http_status_code": int(status)})]:
            return status
        case [(name, _)]:
            return str(name)
    return None


def _full_until(window: object) -> int:
    match window:
        case {"used_percent": float(used) | int(used), "resets_at": resets_at} if used >= 100:
            return count(resets_at)
    return 0

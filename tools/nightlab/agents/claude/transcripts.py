"""What a session used. Only transcripts hold whole token counts under the model that answered."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from nightlab.agents.base import Tokens
from nightlab.agents.program import count, logged_events

SYNTHETIC = "<synthetic>"  # the "model" of messages that the client makes up to report errors


@dataclass(frozen=True)
class TranscriptReply:
    model: str
    tokens: Tokens
    by_subagent: bool


@dataclass
class Spend:
    replies: dict[str, TranscriptReply] = field(default_factory=dict)
    """By message id, since each block of a reply is a line that repeats the whole usage."""
    cost_usd: float | None = None
    priced: bool = True
    """False if the client did not know a model's price, and so guessed the cost."""

    def tokens(self) -> dict[str, Tokens]:
        totals: dict[str, Tokens] = {}
        for reply in self.replies.values():
            totals[reply.model] = totals.get(reply.model, Tokens()) + reply.tokens
        return totals

    def by_subagents(self) -> list[Tokens]:
        return [reply.tokens for reply in self.replies.values() if reply.by_subagent]

    def add(self, entry: object, by_subagent: bool) -> None:
        match entry:
            case {"message": {"id": str(key), "model": str(model), "usage": dict(usage)}}:
                if model != SYNTHETIC:
                    self.replies[key] = TranscriptReply(model, _tokens(usage), by_subagent)
            case {"type": "cost-state", "hasUnknownModelCost": True}:
                self.priced = False
            case {"type": "cost-state", "totalCostUSD": float(cost)} if 0 <= cost < math.inf:
                self.cost_usd = cost


def read_spend(root: Path, config: Path, session: str) -> Spend:
    """No link below `root` is followed."""
    spend = Spend()
    # The main transcript goes last: a forked subagent's file repeats its parent's replies.
    for suffix, by_subagent in (("/subagents/**/*.jsonl", True), (".jsonl", False)):
        for path in sorted(config.glob(f"projects/*/{session}{suffix}")):
            for entry in logged_events(root, path):
                spend.add(entry, by_subagent)
    return spend


def _tokens(usage: dict[str, object]) -> Tokens:
    return Tokens(
        input=count(usage.get("input_tokens")),
        output=count(usage.get("output_tokens")),
        cache_write=count(usage.get("cache_creation_input_tokens")),
        cache_read=count(usage.get("cache_read_input_tokens")),
    )

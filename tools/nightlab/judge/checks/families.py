"""Whether a reviewing model is independent of those that did the work, going by their names."""

import re
from collections.abc import Collection

_PATTERNS = {
    "Claude": r"claude|opus|sonnet|haiku",
    "GPT": r"(chat)?gpt|codex|o[1-9](?![a-z\d])",
    "Gemini": r"gemini|(code)?gemma",
    "Llama": r"(code)?llama|nemotron",
    "Mistral": r"(mi[sx]|minis|magis|codes|devs|pix)tral",
    "Qwen": r"qwen|qwq",
    "DeepSeek": r"deepseek",
    "Grok": r"grok",
    "Kimi": r"kimi",
    "GLM": r"(chat)?glm",
    "Phi": r"phi",
    "Command": r"command-[ar]",
    "Nova": r"nova",
    "MiniMax": r"minimax",
    "Granite": r"granite",
    "OLMo": r"olmo",
}


def families(model: str) -> set[str]:
    """A distilled model has two. What comes before a slash is a provider, and says nothing."""
    name = model.lower().rpartition("/")[2]
    return {
        family
        for family, pattern in _PATTERNS.items()
        if re.search(rf"(?<![a-z\d])(?:{pattern})(?![a-z])", name)
    }


def objection(reviewer: str, workers: Collection[str]) -> str | None:
    """Why this model may not review their work. None only if its family is known to differ."""
    for worker in sorted(workers):
        if shared := families(reviewer) & families(worker):
            return (
                f"{reviewer} is of the same family ({min(shared)}) as {worker}, which did the work"
            )
    unknown = [model for model in (reviewer, *sorted(workers)) if not families(model)]
    return f"the family of {unknown[0]} cannot be told from its name" if unknown else None

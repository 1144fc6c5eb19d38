"""What the words for a metric tell, in its name or in a criterion: its kind, unit and direction."""

import re
from functools import lru_cache
from typing import Literal

Match = Literal["same", "near", "other", "unknown"]

SIZES: dict[str, dict[str, float]] = {
    "time": {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600},
    "bytes": {"bytes": 0, "kb": 1, "mb": 2, "gb": 3, "tb": 4},  # powers of 1000, or of 1024
}
UNITS = {
    "ns": r"ns|nanoseconds?",
    "us": r"[uµμ]s|microseconds?",
    "ms": r"ms|msecs?|milliseconds?",
    "s": r"s|secs?|seconds?",
    "min": r"mins?|minutes?",
    "h": r"h|hrs?|hours?",
    "bytes": r"bytes",
    **{f"{prefix}b": rf"{prefix}i?b" for prefix in "kmgt"},
}

_THROUGHPUT = r"throughput|speed ?ups?|speed|[qrtf]ps|[gt]flops|per (?:s|sec|second)|\w+/s"
_TIME = r"latency|time|runtime|duration|wall|elapsed|ms|secs?|seconds|minutes|hours"
_ACCURACY = r"acc|accura\w+|top\d+"
_RATES = (
    _ACCURACY, "f1", "precision", "recall|sensitivity", "specificity", "auc|auroc", "m?iou", "dice",
    "map", "ndcg", "mrr", "em|exact match", r"success|solve[ds]|resolved|pass",
)  # fmt: skip
_HIGHER = (*_RATES, "bleu", "rouge", "reward|return", "r2|r²", "psnr", "ssim")
_LOWER = (
    "loss|nll|bpb|entropy", "err|errors?|mae|r?mse|mape|[wc]er", "ppl|perplexity", "regret",
    "brier", "fid", "lpips", "ece|calibration", "memory|mem|v?ram|rss|size|[kmgt]i?b|bytes",
    "costs?|usd|price|cheaper|dollars",
)  # fmt: skip
_KINDS = (*_HIGHER, *_LOWER, rf"{_THROUGHPUT}|{_TIME}|fast|faster|quicker|slower|slowdown")
ANY_KIND = "|".join(_KINDS)
# Two names that each pick from one of these sets, and pick differently, are not one metric.
_VARIANTS = (
    (r"train\w* (?:set|loss|acc\w*|err\w*)", r"val|valid|validation|dev", "test"),
    ("mae", "mse", "rmse", "mape", "wer", "cer"),
    ("latency", r"wall|train\w* (?:time|s|seconds)", "throughput"),
    ("macro", "micro"),
)
# With one of these, the words are about some other figure than the plain metric.
_QUALIFIERS = ("worst", "balanced", "robust|adv\\w*", "std|sd|stdev|deviation|var|variance")
_NUMBERED = (r"\btop(\d+)", r"\bp(\d\d+)\b", r"\w at (\d+)\b")
_FILLERS = re.compile(r"rate|score|mean|avg|max|min|per|val|test|train|the|and|pct|total|\d+")


@lru_cache(maxsize=256)
def plain(text: str) -> str:
    """`val/top-5_Acc` and "val top 5 acc" are the same words."""
    text = re.sub(r"/s(?:ec)?\b", " per s", text.lower()).replace("@", " at ")
    return re.sub(r"\btop (?=\d)", "top", " ".join(re.findall(r"[^\W_]+", text)))


@lru_cache(maxsize=4096)
def _has(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", plain(text)))


def kinds(text: str) -> set[str]:
    """The well-known kinds of metric that a text speaks of."""
    found = {kind for kind in _KINDS if _has(kind, text)}
    return found - {_ACCURACY} if is_error(text) and not _has(r"acc\w*", text) else found


def is_error(text: str) -> bool:
    return _has(r"err|errors?|[wc]er|mape", text)


def is_rate(text: str) -> bool:
    """Whether it runs from 0 to 1, or as a percentage to 100."""
    return _has("|".join([*_RATES, "rate|ctr|[wc]er|pct|percent"]), text)


def is_percentage(metric: str) -> bool:
    return _has("pct|percent|percentage", metric)


def is_comparison(metric: str) -> bool:
    """Whether a trial compares for itself, so that one arm can show a change."""
    return _has("speed ?up|gain|delta|diff|difference|improvement|reduction|overhead|ratio", metric)


def better(text: str) -> int | None:
    """1 if more of it is better, -1 if less is, and None if its words do not tell."""
    if _has(_THROUGHPUT, text):
        return 1
    if _has("|".join([*_LOWER, _TIME]), text) or unit_of(text):
        return -1
    return 1 if _has("|".join([*_HIGHER, "score|quality|rating|win"]), text) else None


def unit_of(metric: str) -> str | None:
    """The unit in a name such as `latency_ms` or `seconds_per_step`."""
    first, *rest = plain(metric).partition(" per ")[0].split() or [""]
    words = [*reversed(rest), *([first] if first != "min" else [])]  # `min_recall` is no time
    return next((u for word in words for u in UNITS if re.fullmatch(UNITS[u], word)), None)


def match(metric: str, subject: str) -> Match:
    """Whether a criterion's words are about this metric."""
    name, said = plain(metric), plain(subject)
    if any(ours and theirs and not ours & theirs for ours, theirs in _variants(name, said)):
        return "other"
    ours, theirs = kinds(f"{name} {'ms' if unit_of(name) in SIZES['time'] else ''}"), kinds(said)
    if f" {name} " in f" {said} " or ours & theirs:
        return "near" if any(_has(q, said) != _has(q, name) for q in _QUALIFIERS) else "same"
    if len(name) > 2 and name in "".join(word[0] for word in said.split()):
        return "same"
    if ours and theirs:
        return "other"
    stems = [word for word in name.split() if len(word) > 2 and not _FILLERS.fullmatch(word)]
    return "same" if any(f" {stem[:6]}" in f" {said}" for stem in stems) else "unknown"


def overlap(metric: str, subject: str) -> int:
    """How many of the name's words a criterion's words have, whole or at greater length."""
    return sum(f" {word}" in f" {plain(subject)}" for word in plain(metric).split())


def _variants(*texts: str) -> list[list[set[str]]]:
    named = [[{v for v in choice if _has(v, text)} for text in texts] for choice in _VARIANTS]
    return named + [[set(re.findall(pattern, text)) for text in texts] for pattern in _NUMBERED]

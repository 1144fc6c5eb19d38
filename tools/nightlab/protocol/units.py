"""Units of measure, as scripts print them and as a protocol declares them."""

import re
from typing import Literal, NamedTuple


class UnitOfMeasure(NamedTuple):
    kind: str
    """Two units convert if this is the same. A plain number has none."""
    size: float


def _all(kind: str, sizes: dict[str, float]) -> dict[str, UnitOfMeasure]:
    return {
        word: UnitOfMeasure(kind, size) for words, size in sizes.items() for word in words.split()
    }


_BYTE_PREFIXES = {"k": "kilo", "m": "mega", "g": "giga", "t": "tera"}
_ANY_CASE = {
    **_all("time", {
        "ns nsec nsecs nanosecond nanoseconds": 1e-9,
        "us μs usec usecs microsecond microseconds": 1e-6,
        "ms msec msecs millis millisecond milliseconds": 1e-3,
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "day days": 86400,
    }),
    **_all("size", {"byte bytes": 1}),
    **_all("size", {
        f"{letter}b {word}byte {word}bytes": 1000.0**power
        for power, (letter, word) in enumerate(_BYTE_PREFIXES.items(), start=1)
    }),
    **_all("size", {f"{letter}ib": 1024.0**n for n, letter in enumerate(_BYTE_PREFIXES, start=1)}),
    **_all("money", {"$ usd dollar dollars": 1, "¢ cent cents": 0.01}),
    **_all("", {
        "fraction count": 1, "% pct percent": 0.01, "‰": 0.001,
        "k thousand": 1e3, "million": 1e6, "billion": 1e9,
    }),
}  # fmt: skip
# `m` may be minutes or metres, and `Mb` megabits: such a unit converts only to itself.
_IN_THIS_CASE = {
    **_all("size", {"B": 1}),
    **_all("", {"M": 1e6, "G": 1e9}),
    **{bits: UnitOfMeasure(bits, 1) for bits in ("Kb", "Mb", "Gb", "Tb")},
}
_KINDS = {each.kind for each in (*_ANY_CASE.values(), *_IN_THIS_CASE.values())}
_LOSS = re.compile(r"loss|error|perplexity|\b(err|ppl|bp[bc]|nll|r?mse|mae|[wc]er)\b")
_COST = re.compile(
    r"(?<!up)time\b|\b(latency|duration|elapsed|seconds|ms|memory|bytes|size|cost|usd)\b"
)
_MERIT = re.compile(
    r"accuracy|\b(acc|auc|f1|score|reward|bleu|rouge|recall|precision|solved|speed(up)?)\b"
)
_A_RATE = re.compile(r"(per |/)(s|sec|second|ms|minute)\b|\b(throughput|qps|fps)\b")
_TIMING = re.compile(
    r"time|latency|duration|elapsed|speed|throughput|flops|[fqt]ps|/s\b", re.IGNORECASE
)
_PER = re.compile(r"\s*/\s*|\s+per\s+")


def _simple(word: str) -> UnitOfMeasure | None:
    return _IN_THIS_CASE.get(word) or _ANY_CASE.get(word.casefold())


def known(written: str) -> bool:
    """Whether it is a unit of measure for certain, or a rate with one, such as `tok/s`."""
    return any(map(_simple, _PER.split(written.strip(), maxsplit=1)))


def unit(written: str) -> UnitOfMeasure:
    """Any other word is a unit of its own kind."""
    top, *bottom = (
        _simple(word) or UnitOfMeasure(word.casefold().removesuffix("s"), 1)
        for word in _PER.split(written.strip(), maxsplit=1)
    )
    return (
        UnitOfMeasure(f"{top.kind}/{bottom[0].kind}", top.size / bottom[0].size) if bottom else top
    )


def converted(value: float, given: str, wanted: str) -> float | None:
    """None if the two measure different things."""
    source, target = unit(given), unit(wanted)
    if not _alike(source.kind, target.kind):
        return None
    # Rounded, so that 700 ms is 0.7 s and not 0.7000000000000001.
    ratio = source.size / target.size
    return value if ratio == 1 else float(f"{value * ratio:.15g}")


def _alike(*kinds: str) -> bool:
    """`ms` may leave out the `per query`, and `tok/s` is short for `tokens/s`."""
    one, other = sorted((kind.split("/") for kind in kinds), key=len)
    if other[len(one) :] and other[-1] in _KINDS:
        return False
    return all(
        a == b or (not {a, b} & _KINDS and len(min(a, b)) > 1 and max(a, b).startswith(min(a, b)))
        for a, b in zip(one, other, strict=False)
    )


def in_name(metric: str) -> str:
    """The unit that a name such as `latency_ms` ends in, if any."""
    *words, last = re.split(r"[\s_.-]", metric)
    return last if words and known(last) and last.casefold() not in ("k", "min") else ""


def is_timing(metric: str, printed_in: str) -> bool:
    """Whether a pause of the machine would change it, as far as its name and unit tell."""
    kinds = (unit(each).kind for each in (printed_in, in_name(metric)) if each)
    return any("time" in kind.split("/") for kind in kinds) or bool(_TIMING.search(metric))


def better_direction(metric: str) -> Literal[">=", "<="] | None:
    """By its name alone, where that leaves no doubt."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", metric).lower()
    if _A_RATE.search(words):
        return None if _LOSS.search(words) else ">="
    lower, higher = _LOSS.search(words) or _COST.search(words), _MERIT.search(words)
    return None if bool(lower) == bool(higher) else "<=" if lower else ">="


class Form(NamedTuple):
    """What a plan says of how a metric is given."""

    unit: str = ""
    pattern: str = ""
    in_ratios: bool = False
    """Whether it is judged only as a ratio, so that any one unit will do."""

    def of_bare(self, metric: str, value: float) -> float:
        """A number with no unit of its own is in the one that its name ends in."""
        named = self.unit and in_name(metric)
        found = converted(value, named, self.unit) if named else None
        return value if found is None else found

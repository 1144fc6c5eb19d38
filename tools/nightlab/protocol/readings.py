"""The gates that a criterion's words can mean, and whether a given gate is one of them."""

import math
import re
from collections.abc import Iterator

from nightlab.protocol import thresholds
from nightlab.protocol.schema import Gate
from nightlab.protocol.thresholds import Threshold

Reading = tuple[int, float]
"""A gate's direction, as 1 for >= and -1 for <=, and its value."""

_HIGHER_IS_BETTER = re.compile(
    r"\b(acc|accuracy|auc|auroc|f1|precision|recall|reward|throughput|speed|speedup|score|bleu"
    r"|rouge|pass|solved|success|r2)\b"
)
_LOWER_IS_BETTER = re.compile(
    r"\b(loss|err|errors?|mae|mse|rmse|mape|bpb|nll|ppl|perplexity|wer|latency|time|runtime"
    r"|duration|ms|s|sec|seconds|cost|usd|memory|regret|brier|fid)\b"
)
_SECONDS = {"ms": 0.001, "s": 1.0, "sec": 1.0, "seconds": 1.0, "min": 60.0, "minutes": 60.0}


def bears_out(criterion: str, gate: Gate, metric: str, *, control: bool) -> bool:
    """Whether `gate` says what `criterion` says. With no control it is on the metric itself."""
    name = " ".join(re.findall(r"[^\W_]+", metric.lower()))
    found = thresholds.read(criterion)
    # A criterion may also hold guards. Their numbers are not this metric's.
    own = [t for t in found if re.search(rf"\b{name}\b", re.sub("[_-]", " ", t.clause))]
    read = _levels if not control else _ratios if gate.of == "ratio" else _differences
    direction = 1 if gate.direction == ">=" else -1
    return any(
        way == direction and math.isclose(value, gate.value, rel_tol=1e-6)
        for threshold in own or found
        for way, value in read(threshold, name)
    )


def _better(metric: str) -> set[int]:
    """The way in which a metric improves: both ways, unless its name tells."""
    if re.search(r"\bper (s|sec|second)$", metric):
        return {1}
    higher, lower = _HIGHER_IS_BETTER.search(metric), _LOWER_IS_BETTER.search(metric)
    if bool(higher) == bool(lower):
        return {1, -1}
    return {1} if higher else {-1}


def _sizes(threshold: Threshold, metric: str) -> list[float]:
    """The number on the metric's own scale. A rate may run to 1 or to 100."""
    if threshold.unit in ("%", "points"):
        return [threshold.size, threshold.size / 100]
    own_unit = metric.rpartition(" ")[2]
    if threshold.unit in _SECONDS and own_unit in _SECONDS:
        return [threshold.size * _SECONDS[threshold.unit] / _SECONDS[own_unit]]
    return [threshold.size]


def _ways(threshold: Threshold, metric: str) -> set[int]:
    """The direction of a gate on a level, as in "at least 0.9"."""
    return {"least": {1}, "most": {-1}, None: _better(metric)}[threshold.bound]


def _levels(threshold: Threshold, metric: str) -> Iterator[Reading]:
    for way in _ways(threshold, metric):
        for size in _sizes(threshold, metric):
            yield way, -size if threshold.negative else size


def _changes(threshold: Threshold, metric: str) -> set[tuple[int, int]]:
    """A gate's direction, with the sign of the change from the control that it allows or asks."""
    better = _better(metric)
    worse = {-sign for sign in better}
    if threshold.negative and threshold.bound and threshold.move not in ("down", "worse"):
        return {(way, -1) for way in _ways(threshold, metric)}
    if threshold.margin:
        return {(-sign, sign) for sign in worse}
    capped = threshold.bound == "most"
    # Where neither the words nor the metric's name give a direction, "at least 2" is literal.
    unsaid = worse if capped else {max(better)}
    if re.search(r"difference|minus|delta|Δ|δ|\s[-−]\s", threshold.clause):
        unsaid = unsaid | {1}
    moves = {"up": {1}, "down": {-1}, "better": better, "worse": worse, None: unsaid}
    signs = {-1} if threshold.negative else moves[threshold.move]
    return {(-sign if capped else sign, sign) for sign in signs}


def _differences(threshold: Threshold, metric: str) -> Iterator[Reading]:
    if threshold.unit != "x":
        for way, sign in _changes(threshold, metric):
            for size in _sizes(threshold, metric):
                yield way, sign * size


def _ratios(threshold: Threshold, metric: str) -> Iterator[Reading]:
    size, unit = threshold.size, threshold.unit
    if unit == "%" and threshold.share and not threshold.margin:
        yield from ((way, size / 100) for way in _ways(threshold, metric))
    elif unit == "%":
        for way, sign in _changes(threshold, metric):
            yield way, 1 + sign * size / 100
            if sign < 0 and re.search("faster|slower|speed", threshold.clause):
                yield from _reciprocals(way, 1 + size / 100)
    elif unit in ("x", "") and size > 1 and (threshold.move or threshold.margin):
        for way, sign in _changes(threshold, metric):
            yield from [(way, size)] if sign > 0 else _reciprocals(way, size)
    elif unit in ("x", ""):
        yield from ((way, size) for way in _ways(threshold, metric))


def _reciprocals(way: int, factor: float) -> Iterator[Reading]:
    """1.2x faster is a ratio of times of 0.8333…, which people round."""
    for digits in range(2, 8):
        yield way, round(1 / factor, digits)
        yield way, math.floor(10**digits / factor) / 10**digits

"""The gates and guards that a threshold's words can mean, on one metric's scale."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from nightlab.protocol.schema import Threshold
from nightlab.protocol.values import number_words
from nightlab.protocol.wording import requirements, vocabulary
from nightlab.protocol.wording.requirements import Requirement

Form = Literal["difference", "ratio", "each", "mean"]
Size = tuple[float, bool]
"""A number on the metric's own scale, and whether the words surely mean it."""


@dataclass(frozen=True)
class Limit:
    """A gate or a guard, whatever its metric."""

    of: Form
    way: int
    """1 for >=, and -1 for <=."""
    value: float

    def words(self, metric: str) -> str:
        limit = (
            f"at {'least' if self.way > 0 else 'most'} {number_words(float(f'{self.value:.6g}'))}"
        )
        return {
            "difference": f"{metric} minus the control's is {limit}",
            "ratio": f"{metric} is {limit} times the control's",
            "each": f"{metric} is {limit} in every trial",
            "mean": f"the mean of {metric} is {limit}",
        }[self.of]

    def meets(self, asked: "Limit") -> bool:
        """Whether it says what is `asked`. Two arms can hold a level only in each trial."""
        return (
            (self.of == asked.of or (self.of, asked.of) == ("each", "mean"))
            and self.way == asked.way
            and any(math.isclose(self.value, v, rel_tol=1e-6) for v in asked._written())
        )

    def mirrored(self) -> "Limit":
        """The same words, said of the control against the treatment."""
        if self.of == "difference":
            return Limit(self.of, -self.way, 0 - self.value)
        if self.of == "ratio" and self.value > 0:
            return Limit(self.of, -self.way, 1 / self.value)
        return self

    def _written(self) -> Iterator[float]:
        """1.2x faster is a ratio of times of 0.8333…, which people round."""
        yield self.value
        if self.of == "ratio" and round(self.value, 6) != round(self.value, 9):
            for digits in range(2, 7):
                yield round(self.value, digits)
                yield math.floor(self.value * 10**digits) / 10**digits


@dataclass(frozen=True)
class Interpretation:
    limit: Limit
    sure: bool


@dataclass(frozen=True)
class MetricScale:
    """A metric, with what is known of its scale."""

    name: str
    highest: float | None = None
    """The most that it can be."""
    scores: Sequence[float] = ()
    declared: str = ""
    """The `unit` that the plan gives it."""

    @property
    def unit(self) -> str | None:
        return vocabulary.unit_of(self.declared.partition("/")[0]) or vocabulary.unit_of(self.name)

    @property
    def top(self) -> int | None:
        """As a rate, whether it runs to 1 or to 100."""
        if self.declared in ("%", "fraction"):
            return 100 if self.declared == "%" else 1
        if vocabulary.is_percentage(self.name) or any(abs(score) > 1 for score in self.scores):
            return 100
        if self.highest is not None:
            return 1 if self.highest <= 1 else 100
        return 1 if any(self.scores) else None


def of_gate(gate: Threshold, *, control: bool) -> Limit:
    return Limit(gate.of if control else "mean", 1 if gate.direction == ">=" else -1, gate.value)


def bears_out(criterion: str, gate: Threshold, metric: str, *, control: bool) -> bool:
    """Whether `criterion` can be read as `gate`. With no control it is on the metric itself."""
    found = requirements.read(criterion)
    own = [each for each in found if vocabulary.match(metric, each.subject) == "same"]
    limit = of_gate(gate, control=control)
    return any(limit.meets(r.limit) for t in own or found for r in _likely(t, MetricScale(metric)))


def readings(threshold: Requirement, measure: MetricScale) -> list[Interpretation]:
    """The likeliest come first."""
    found = _likely(threshold, measure)
    if threshold.of_control:
        found += [Interpretation(r.limit.mirrored(), False) for r in found]
    return found


def _likely(threshold: Requirement, measure: MetricScale) -> list[Interpretation]:
    read = _levels if threshold.form == "level" else _changes
    found = (
        Interpretation(r.limit, r.sure and not threshold.in_parts) for r in read(threshold, measure)
    )
    ranked = sorted(found, key=lambda reading: not reading.sure)
    return (
        [Interpretation(r.limit.mirrored(), False) for r in ranked]
        if threshold.of_control
        else ranked
    )


def _better(threshold: Requirement, measure: MetricScale) -> list[int]:
    """The way in which the metric improves: both ways, unless its name or the words tell."""
    way = vocabulary.better(measure.name) or vocabulary.better(threshold.subject)
    if re.search("faster|slower|quicker", threshold.clause) and not way:
        return [-1, 1]
    return [way] if way else [1, -1]


def _ways(threshold: Requirement, measure: MetricScale) -> list[int]:
    """The direction of a gate on a level, as in "at least 0.9"."""
    return {"least": [1], "most": [-1], None: _better(threshold, measure)}[threshold.bound]


def _levels(threshold: Requirement, measure: MetricScale) -> Iterator[Interpretation]:
    ways, sign = _ways(threshold, measure), -1 if threshold.negative else 1
    # With no metric's name beside it, "at least 0.1" may be meant of the difference.
    nameless = vocabulary.match(measure.name, threshold.subject) != "same"
    unread = not threshold.firm and nameless
    for way in ways:
        for size, sure in _sizes(threshold, measure):
            level = Limit("each" if threshold.every else "mean", way, sign * size)
            yield Interpretation(level, sure and not ways[1:] and not unread)
            if threshold.start and threshold.size:
                step = size * (1 - threshold.start / threshold.size)
                yield Interpretation(Limit("difference", way, step), False)
            elif nameless:
                yield Interpretation(
                    Limit("difference", way, size * (way if unread else sign)), False
                )
        if threshold.start and threshold.size:
            yield Interpretation(Limit("ratio", way, threshold.size / threshold.start), False)


def _signs(threshold: Requirement, measure: MetricScale) -> list[tuple[int, int]]:
    """A gate's direction, with the sign of the change from the control that it allows or asks."""
    better = _better(threshold, measure)
    worse = [-sign for sign in better]
    if threshold.negative and threshold.bound and threshold.move not in ("down", "worse"):
        return [(way, -1) for way in _ways(threshold, measure)]
    if threshold.form == "margin":
        return [(-sign, sign) for sign in worse]
    capped = threshold.bound == "most"
    # Where neither the words nor the metric's name give a direction, "at least 2" is literal.
    unsaid = worse if capped else [max(better)]
    if re.search(r"difference|minus|delta|δ|\s[-−]\s|\+", threshold.clause):
        unsaid = [1]
    elif not capped and re.search(r"\bby\b", threshold.clause):  # after a verb that is not known
        unsaid = [1, -1]
    moves = {"up": [1], "down": [-1], "better": better, "worse": worse, None: unsaid}
    signs = [-1] if threshold.negative else moves[threshold.move]
    return [(-sign if capped else sign, sign) for sign in signs]


def _changes(threshold: Requirement, measure: MetricScale) -> Iterator[Interpretation]:
    size, unit = threshold.size, threshold.unit
    # A Sharpe ratio is a metric, and no ratio to the control.
    named_ratio = f"{vocabulary.plain(measure.name)} ratio" in threshold.clause
    if vocabulary.is_comparison(measure.name) or (named_ratio and not threshold.move):
        for way in _ways(threshold, measure):
            for value, sure in _sizes(threshold, measure):
                yield Interpretation(
                    Limit("mean", way, -value if threshold.negative else value), sure
                )
    if threshold.form == "share" or (unit == "x" and (size <= 1 or not threshold.move)):
        ways = _ways(threshold, measure)
        ratio = size / 100 if unit == "%" else size
        yield from (Interpretation(Limit("ratio", way, ratio), not ways[1:]) for way in ways)
        return
    signs = _signs(threshold, measure)
    plain = not signs[1:] and not (threshold.every and not threshold.worded)
    absolute, relative = _percent(threshold, measure)
    for way, sign in signs:
        if unit == "x":
            yield Interpretation(Limit("ratio", way, size**sign), plain)
        if (unit == "%" and relative is not None) or not size:
            sure = plain and relative is not False
            yield Interpretation(Limit("ratio", way, 1 + sign * size / 100), sure)
            if sign < 0 and re.search("faster|slower|quicker|speed", threshold.clause):
                yield Interpretation(Limit("ratio", way, 1 / (1 + size / 100)), sure)
        if unit != "x" and absolute is not None:
            for value, sure in _sizes(threshold, measure):
                yield Interpretation(
                    Limit("difference", way, sign * value), plain and sure and absolute
                )


def _percent(threshold: Requirement, measure: MetricScale) -> tuple[bool | None, bool | None]:
    """Whether "2%" means points, and whether it means a share of the control's score.

    Each is True if it surely does, False if it may, and None if it cannot.
    """
    name, clause = measure.name, threshold.clause
    if threshold.unit != "%" or re.search(r"(?<!mean )\babsolute\b(?! error)", clause):
        return True, None
    if re.search(r"\brelative(?:ly)?\b(?! to)", clause):
        return None, True
    if vocabulary.is_error(name) or (vocabulary.is_rate(name) and not vocabulary.kinds(name)):
        return False, False
    if vocabulary.is_rate(name) or measure.highest in (1, 100):
        return True, False
    if vocabulary.kinds(name) or measure.unit or "fewer" in clause:
        return None, True
    return False, any(abs(score) > 100 for score in measure.scores)  # or it may be a percentage


def _sizes(threshold: Requirement, measure: MetricScale) -> list[Size]:
    size, unit, top = threshold.size, threshold.unit, measure.top
    if unit in vocabulary.UNITS:
        return _converted(threshold, measure)
    if unit == "physical":
        sizes = [size * factor for factor in (1, 1e-3, 1e-2, 1e3)]
        return [(each, each == size and _plausible(threshold, measure, size)) for each in sizes]
    if unit in ("%", "points"):
        if top != 1:
            return [(size, True)] if top else [(size / 100, False), (size, False)]
        # An error of 0.9 may be 0.9%, and "0.02 points" is seldom 0.0002.
        small = measure.highest is None and vocabulary.better(measure.name) != 1
        if (small and size < max(measure.scores)) or (unit == "points" and size < 0.1):
            return [(size / 100, False), (size, False)]
        return [(size / 100, True)]
    if unit or not vocabulary.is_rate(measure.name):
        return [(size, True)]
    if size > 1 and top != 100:
        return [(size / 100, True)] if top else [(size / 100, False), (size, False)]
    if top == 100 and 0 < size < (1 if threshold.form == "level" else 0.2):
        return [(size * 100, threshold.form == "level"), (size, False)]
    return [(size, True)]


def _plausible(threshold: Requirement, measure: MetricScale, size: float) -> bool:
    """Whether trials score so near to a size that the two must be in one unit."""
    typical = abs(median(measure.scores or [0]))
    low, high = (0.1, 10) if threshold.form == "level" else (0.003, 3)
    return low * typical < size <= high * typical


def _converted(threshold: Requirement, measure: MetricScale) -> list[Size]:
    """A time or an amount of memory, in the metric's unit. Scores hint at one that has no name."""
    units = next(each for each in vocabulary.SIZES.values() if threshold.unit in each)
    timed, own = "s" in units, measure.unit
    if own and own not in units:
        return []
    candidates = (
        [own] if own else [threshold.unit, *(("s", "ms") if timed else ("mb", "gb", "bytes"))]
    )
    by_unit = {
        unit: [threshold.size * units[threshold.unit] / units[unit]]
        if timed
        else [
            threshold.size * base ** (units[threshold.unit] - units[unit]) for base in (1000, 1024)
        ]
        for unit in candidates
    }
    likely = list(by_unit)
    if not own:
        likely = [u for u, sizes in by_unit.items() if _plausible(threshold, measure, sizes[0])]
        likely = [] if likely[1:] else likely
    return [(size, unit in likely) for unit, sizes in by_unit.items() for size in sizes]

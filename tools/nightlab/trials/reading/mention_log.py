"""All that a trial has said of one metric, and which of it counts."""

import math
from typing import NamedTuple

from nightlab.contract.errors import LabError
from nightlab.protocol import units
from nightlab.protocol.units import Form
from nightlab.protocol.values import is_metric
from nightlab.trials.reading.base import METRICS, RESULTS, Reading, Source
from nightlab.trials.reading.measures import Measure
from nightlab.trials.reading.mentions import Mention
from nightlab.trials.reading.objects import IN_A_LIST

_RANK: dict[Source, int] = {"stdout": 0, METRICS: 1, RESULTS: 2}
_MOST_OTHERS, _MOST_LABELS, _LONGEST_QUOTE = 6, 256, 120


class QuotedMention(NamedTuple):
    mention: Mention
    source: Source
    line: str

    def quoted(self, name: str) -> str:
        line = _quote(self.line, name)
        return line if self.source == "stdout" else f"{line} (in {self.source})"

    def rank(self) -> tuple[bool, int]:
        """A file's other fields, such as its `split`, do not put it behind what is printed."""
        doubtful = self.mention.doubt if self.source == "stdout" else self.mention.respelled
        return not doubtful, _RANK[self.source]


class MentionLog:
    def __init__(self, name: str, form: Form, *, may_quote: bool, lenient: bool) -> None:
        """`lenient` lets a longer label do, where the name itself never comes."""
        self.name, self.form, self._may_quote, self._lenient = name, form, may_quote, lenient
        self._last: dict[Source, QuotedMention] = {}
        self._unlike: dict[Source, dict[str, QuotedMention]] = {}
        """The last one under each earlier label, oldest first."""
        self._others: dict[tuple[Source, str], QuotedMention] = {}

    def add(self, entry: QuotedMention) -> None:
        mention, source = entry.mention, entry.source
        key = source, mention.written
        self._others.pop(key, None)
        self._others[key] = entry
        if len(self._others) > _MOST_OTHERS:
            del self._others[next(iter(self._others))]
        if mention.longer or source == "stderr":
            return
        if (last := self._last.get(source)) and last.mention.doubt != mention.doubt:
            unlike = self._unlike.setdefault(source, {})
            unlike.pop(mention.doubt, None)
            unlike[last.mention.doubt] = last
            if len(unlike) > _MOST_LABELS:
                del unlike[next(iter(unlike))]
        self._last[source] = entry

    def forget(self, source: Source) -> None:
        self._last.pop(source, None)
        self._unlike.pop(source, None)
        self._others = {key: entry for key, entry in self._others.items() if key[0] != source}

    def value(self) -> float | None:
        try:
            return self._in_unit(self._counting())[0]
        except LabError:
            return None

    def reading(self) -> Reading:
        entry = self._counting()
        others = (each.quoted(self.name) for each in self._others.values() if each is not entry)
        return Reading(*self._in_unit(entry), entry.quoted(self.name), tuple(dict.fromkeys(others)))

    def _counting(self) -> QuotedMention:
        if not self._last:
            if self._lenient and (
                printed := [e for e in self._others.values() if e.source == "stdout"]
            ):
                return printed[-1]
            raise self._never_given()
        last = max(self._last.values(), key=QuotedMention.rank)
        # Below `Train:`, a plain `loss` outranks `[best] loss`, as it does below no heading.
        words = set(last.mention.doubt.split())
        earlier = reversed(self._unlike.get(last.source, {}).values()) if words else ()
        rival = next(
            (each for each in earlier if not words < set(each.mention.doubt.split())), None
        )
        if not rival or self._lenient:
            return last
        if _agree(last.mention.measure, rival.mention.measure):
            return max(last, rival, key=lambda each: len(str(each.mention.measure.value)))
        raise self._refusal(
            f"gave {self.name} under more than one label, with different values. Give the whole "
            "label as `metric`, or pick the line with `pattern`",
            rival, last,
        )  # fmt: skip

    def _in_unit(self, entry: QuotedMention) -> tuple[float, str]:
        value, given, fault, *_ = entry.mention.measure
        if value is None:
            raise self._refusal(
                f"gave a last {self.name} that cannot be read, since {fault}. Print one plain "
                "number, or pick it with `pattern`",
                entry,
            )
        if not given:
            return self.form.of_bare(self.name, value), ""
        wanted = self.form.unit or units.in_name(self.name)
        if wanted and (found := units.converted(value, given, wanted)) is not None:
            return found, ""
        if self.form.unit and not self.form.in_ratios:
            cause = f"gave {self.name} in a unit that does not convert to its `unit`, {wanted}"
            raise self._refusal(cause, entry)
        if not units.unit(given).kind:
            plain = "fraction" if units.unit(given).size < 1 else "count"
            raise self._refusal(
                f"gave {self.name} with the unit {given}, and its threshold does not say on which "
                f"scale it is. Add `unit: '{given}'` or `unit: {plain}` beside the threshold",
                entry,
            )
        return value, given

    def _never_given(self) -> LabError:
        name, others = self.name, list(self._others.values())[::-1]
        if self.form.pattern:
            return LabError(f"gave no {name}: no line of standard output matches its `pattern`")
        for entry in others:
            if not entry.mention.longer:
                cause = f"gave {name} only on standard error: add `2>&1` to the command"
                return self._refusal(cause, entry)
        if near := [each for each in others[::-1] if each.source != "stderr"]:
            cause = f"gave no {name}, only a longer label or a list. If that is meant"
            return self._refusal(f"{cause}, {self._remedy(near)}", *near)
        return LabError(
            f"gave no {name}: print `{name}: 0.5` or a dict on standard output, write "
            f"$LAB_OUT/{METRICS}, or set `pattern`"
        )

    def _remedy(self, near: list[QuotedMention]) -> str:
        written = dict.fromkeys(" ".join(each.mention.written.split()) for each in near)
        whole = [each for each in written if is_metric(each) and IN_A_LIST not in each]
        if whole := [each for each in whole if each.casefold() != self.name.casefold()]:
            named = " or ".join(f"`metric: {each}`" for each in whole)
            return f"set {named}" if self._may_quote else "give the whole label as `metric`"
        if any(each.source == "stdout" for each in near):
            return "pick it with `pattern`"
        return f'write one object, such as `{{"{self.name}": 0.5}}`, or one a line to {RESULTS}'

    def _refusal(self, cause: str, *entries: QuotedMention) -> LabError:
        quotes = " and ".join(f"`{entry.quoted(self.name)}`" for entry in entries)
        return LabError(f"{cause}. It printed {quotes}" if self._may_quote else cause)


def _agree(one: Measure, other: Measure) -> bool:
    """Whether one is the other, rounded."""
    if one.value is None or other.value is None or one.unit != other.unit:
        return False
    if not (math.isfinite(one.value) and math.isfinite(other.value)):
        return False
    values = one.value, other.value
    return any(round(a, places) == b for a, b in (values, values[::-1]) for places in range(2, 12))


def _quote(line: str, name: str) -> str:
    """The part of a long line around the name, with nothing in it that could steer a terminal."""
    if len(line) > _LONGEST_QUOTE:
        start = max(0, min(line.rfind(name) - 40, len(line) - _LONGEST_QUOTE))
        end = start + _LONGEST_QUOTE
        # Whole words only: half a secret would pass redaction.
        words = line[start:end].split(" ")[bool(start) : -1 if end < len(line) else None]
        line = f"{'…' * bool(start)}{' '.join(words)}{'…' * (end < len(line))}"
    return " ".join((line if line.isprintable() else "".join(map(_printable, line))).split())


def _printable(character: str) -> str:
    return character if character.isprintable() else " "

"""Figures that prose types out, held against the record."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from nightlab.record.transaction import shorten
from nightlab.report.sources import DIGITS, PERCENT, Sources

_MONTH = (
    r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?\b"
)
_UNIT = rf"{PERCENT}|[x×](?!\w|\s\d)|times\b|-?fold\b|(?:[mµun]?s|min|h|[KMG]i?B)\b"
_NOT_RESULTS = re.compile(
    rf"""
      https?://\S+ | \b10\.\d{{4,}}/\S+
    | (?i:arxiv):?\s?\d{{4}}\.\d{{4,5}}
    | \[\d+\]
    | (?<![\dx%]\s)(?<!\bin\s)(?<!CI\s)(?<!interval\s)\[\d{{1,3}}(?:(?:,\s?|[–-])\d{{1,3}})+\]
    | \b\d{{4}}-\d\d(?:-\d\d)?\b | \b\d\d?/\d\d?/\d{{4}}\b | \b\d\d?:\d\d(?::\d\d)?\b
    | \b\d\d?\s{_MONTH} | \b{_MONTH}\.?\s\d\d?\b
    | (?<![\d.,])\b(?:19|20)\d\d\b(?![.,]\d|\s?(?:{_UNIT}))
    | \b\d+(?:\.\d+){{2,}} | \b\d{{8}}T\d{{4}}-\w+ | ^[\s>#]*\d+(?:\.\d+)*[.)]\s | ^\s*\#+\s[\d.]+\s
    | \b(?i:version|format|python|pytorch|torch|numpy|scipy|cuda|ubuntu|section|table|figure|fig\.
        |chapter|equation|theorem|vol\.|pp?\.)\s\d+(?:[.–-]\d+)?
    | \b(?i:runs?|rev|revision|seeds?|unit|trial|step|epoch|layer|line|event|exit|code|status|http
        |issue)\s\#?\d+\b(?![.,]\d|\s?(?:{_UNIT}))
    | \b\d+(?:\(\d+\))?:\s?\d+[–-]\d+\b
    """,
    re.VERBOSE | re.MULTILINE,
)
_NUMBER = re.compile(
    rf"(?<![\w.])(?<![A-Za-z][-/])(?P<sign>[-+−](?<![%)]-))?(?>(?P<size>{DIGITS}))"
    rf"(?:\s?(?P<unit>{_UNIT})|(?![\w]|-[A-Za-z]))"
)
_PROPOSED = re.compile(r"(?:--([\w-]+)[ =]|\b([A-Za-z_][\w.]+)=)$")
_PRODUCT = re.compile(r"[a-z,] ([A-Z][a-z][\w-]*) $")
_FEW = 10
_LOOSEST_ROUNDING = 0.1


@dataclass(frozen=True)
class _Typed:
    size: Decimal
    sign: int
    """0 if none was typed."""
    unit: str

    @classmethod
    def of(cls, found: re.Match[str]) -> "_Typed":
        sign = {"+": 1, None: 0}.get(found["sign"], -1)
        return cls(Decimal(found["size"].replace(",", "")), sign, found["unit"] or "")

    @property
    def percent(self) -> bool:
        return re.match(PERCENT, self.unit) is not None

    def equals(self, values: Iterable[float]) -> bool:
        size = float(self.size)
        return any(math.isclose(value, size) for value in values)

    def rounds(self, values: Iterable[float]) -> bool:
        size, step = float(self.size), 10.0 ** int(self.size.as_tuple().exponent)
        slack = min(step / 2, size * _LOOSEST_ROUNDING) * (1 + 1e-9)
        return any(
            abs(abs(value) * factor - size) <= slack
            for value in values
            if value * self.sign >= 0
            for factor in ((1, 100) if self.percent else (1,))
        )


def without_labels(text: str) -> str:
    """Dates, citations, versions and numbered things blanked out, and the rest where it was."""
    return _NOT_RESULTS.sub(lambda found: re.sub(r"\S", " ", found[0]), text)


def objections(sentence: str, sources: Sources) -> Iterator[tuple[int, str]]:
    """Each with its place in the sentence."""
    named = [each for each in sources.effects if re.search(rf"\b{each}\b", sentence)]
    held = _in_reach(sentence, named, sources)
    of_trials = re.search(r"(?i)trial|pilot|smoke|unit|seed|candidate", sentence)
    for found in _NUMBER.finditer(sentence):
        typed = _Typed.of(found)
        # Among hundreds of trials, some score rounds to almost any two digits.
        matches = typed.rounds if len(typed.size.as_tuple().digits) >= 3 else typed.equals
        if not (
            _is_no_result(found, sources)
            or typed.equals(sources.percent_settings if typed.percent else sources.settings)
            or (not typed.unit and typed.equals(sources.counts))
            or typed.rounds(held)
            or (of_trials and matches(sources.scores))
        ):
            yield found.start(), _refusal(shorten(found[0], 40), named)


def _in_reach(sentence: str, named: list[str], sources: Sources) -> set[float]:
    """The results of the hypotheses that a sentence names, and of the topics that it is on."""
    topics = {
        r"interval|confiden|level|power|budget|error|chance|\bCI\b": sources.chances,
        r"\$|cost|spen[dt]|took|hours|tokens": sources.spend,
        r"predict|expect|forecast": sources.predicted,
    }
    on_topic = (values for words, values in topics.items() if re.search(words, sentence, re.I))
    return set().union(*on_topic, *(sources.effects[each] for each in named or sources.effects))


def _refusal(figure: str, named: list[str]) -> str:
    whose = f" for {' or '.join(named)}" if named else ", and no setting"
    example = "{{" + (named[0] if named else "H1") + ".result}}"
    return (
        f"`{figure}` is no figure that the record holds{whose}. "
        f"Refer to a result by name, as in `{example}`, or take the figure out."
    )


def _is_no_result(found: re.Match[str], sources: Sources) -> bool:
    """A small count, a product's version, or a setting that is proposed in a code span."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    if before.count("`") % 2 and (setting := _PROPOSED.search(before[-80:])):
        return (setting[1] or setting[2]).lower() not in sources.measured
    if found["unit"] or found["sign"]:
        return False
    if (product := _PRODUCT.search(before[-80:])) and re.fullmatch(r"[1-9]\d?\.\d+", found["size"]):
        return product[1].lower() not in sources.measured
    measure = before.endswith(("by ", "$", "= ", "=")) or re.match(r"\s?/|\s(out )?of \d", after)
    return found["size"].isdecimal() and float(found["size"]) <= _FEW and not measure

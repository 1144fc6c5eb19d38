"""A metric that the owner's `pattern` picks out."""

import re

from nightlab.protocol import patterns, units
from nightlab.trials.printed import NUMBER
from nightlab.trials.reading import measures
from nightlab.trials.reading.measures import Measure

_NUMBERS = re.compile(rf"\s*(?<![a-z]){NUMBER}(?![a-z])", re.IGNORECASE)
_PART_OF_A_NUMBER = re.compile(r"(?:[\d.]|\d[eE][-+]?|(?<![\w-])-)$")
_UNIT_BEFORE = re.compile(
    rf"""(?: [(\[](?:in\ )?(?P<bracketed>{measures.UNIT})[)\]] | (?:_|\bin\ )(?P<last>[^\W\d_]++) )
    ["']?[\s:=|│]*+$ | (?P<coin>[$€£¥])\s?$""",
    re.VERBOSE,
)
_LONGEST_LEAD = 400


class PatternMatcher:
    def __init__(self, pattern: str, *, with_units: bool) -> None:
        """`with_units` is for a metric with a `unit`, to which any printed one must convert."""
        self._pattern, self._with_units = pattern, with_units
        self._lead = ""
        """The last matching line up to its number, with any other numbers made alike."""

    def may_be_in(self, text: str) -> bool:
        words = self._lead.replace("#", " ").split()
        return patterns.found(self._pattern, text) or (bool(words) and words[-1] in text)

    def pick(self, line: str) -> Measure | None:
        if not (found := patterns.last_group(self._pattern, line)):
            return self._missed(line)
        start, end, spells_out_more = found
        lead = line[:start]
        self._lead = _alike(lead).rstrip() if start <= _LONGEST_LEAD else ""
        if _PART_OF_A_NUMBER.search(lead[-3:]):
            return Measure(None, fault="`pattern` takes only the end of the number")
        value = measures.measure(line[start:])
        # `(\d+)/50` and `([\d.]+)%` say what the owner means. `([\d.]+)` must not cut 1e-3 short.
        if spells_out_more and not re.match(r"\.?\d|[eE][-+]?\d", line[end:]):
            has_unit = units.known(value.unit) or (value.unit and line.startswith(value.unit, end))
            if not (self._with_units and has_unit):
                value = measures.measure(line[start:end])
        if self._with_units and not value.unit:
            return value._replace(unit=_unit_before(lead))
        return value

    def _missed(self, line: str) -> Measure | None:
        """A line that starts like those that match, and goes on with `nan` or another unit."""
        alike = _alike(line[: 2 * _LONGEST_LEAD])
        if not re.search(r"[^\W\d]", self._lead) or not alike.startswith(self._lead):
            return None
        rest = alike.removeprefix(self._lead).lstrip()
        if "#" in rest[:20].split(" ")[0] or measures.stands_for_none(rest):
            return Measure(None, fault="`pattern` matches earlier lines like it, and not this one")
        return None


def _unit_before(lead: str) -> str:
    if not (found := _UNIT_BEFORE.search(lead[-80:])):
        return ""
    unit = found["bracketed"] or units.in_name(f"_{found['last'] or ''}")
    return found["coin"] or (unit if units.known(unit) else "")


def _alike(text: str) -> str:
    return _NUMBERS.sub(" #", text)

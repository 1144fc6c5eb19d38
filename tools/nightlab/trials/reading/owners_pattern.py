"""A metric that the owner's `pattern` picks out."""

import re

from nightlab.protocol import patterns
from nightlab.trials.printed import NUMBER
from nightlab.trials.reading import measures
from nightlab.trials.reading.measures import Measure

_NUMBERS = re.compile(rf"\s*(?<![a-z]){NUMBER}(?![a-z])", re.IGNORECASE)
_PART_OF_A_NUMBER = re.compile(r"(?:[\d.]|\d[eE][-+]?|(?<![\w-])-)$")
_LONGEST_LEAD = 400


class Picker:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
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
        # `(\d+)/50` and `([\d.]+)%` say what the owner means. `([\d.]+)` must not cut 1e-3 short.
        if spells_out_more and not re.match(r"\.?\d|[eE][-+]?\d", line[end:]):
            return measures.measure(line[start:end])
        return measures.measure(line[start:])

    def _missed(self, line: str) -> Measure | None:
        """A line that starts like those that match, and goes on with `nan` or another unit."""
        alike = _alike(line[: 2 * _LONGEST_LEAD])
        if not re.search(r"[^\W\d]", self._lead) or not alike.startswith(self._lead):
            return None
        rest = alike.removeprefix(self._lead).lstrip()
        if "#" in rest[:20].split(" ")[0] or measures.stands_for_none(rest):
            return Measure(None, fault="`pattern` matches earlier lines like it, and not this one")
        return None


def _alike(text: str) -> str:
    return _NUMBERS.sub(" #", text)

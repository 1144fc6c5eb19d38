"""Every place where a line gives a value to a name, or to a label that holds the name."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from nightlab.protocol import units
from nightlab.protocol.spelling import composed, folded
from nightlab.trials.reading import labels, measures
from nightlab.trials.reading.labels import Label
from nightlab.trials.reading.measures import Measure

_JOINERS = re.compile(r"[\s_/.-]+")
_SEPARATOR = re.compile(
    rf"""(?:\*\*|`|["'](?=\s*+[:=]))?
    (?:\s*+[(\[](?:in\ )?(?P<unit>{measures.UNIT})[)\]])?
    (?: \s*+(?P<assigns>:=|=>|[:=\uff1a]=?)(?:\*\*(?=\s))? | \s*+(?P<bar>[|│┃])
      | \s++(?:is|was|of|-+>|→)(?!\w):? | \s*+\.{{3,}}+ | (?=\s) )""",
    re.VERBOSE,
)
_LONGER_AFTER = re.compile(r"(?P<label>(?:[_@/-]|[ \t]?[(\[]| )[^:=,|│]{1,60}?)\s*+[:=]\s*+")
_NEXT_CELL = re.compile(r"(?:\s*[|│┃]\s*|\s{2,}|\t)[-+]?\.?\d[\d.]*\s*(?:$|[|│┃]|\s\s|\t)")
_HOUSEKEEPING = re.compile(
    r"\s*(?:(?:sav|writ|logg|stor)(?:ed|ing|ten)\b|[.~]*/\w"
    r"|\S*\.(?:txt|log|[ct]sv|jsonl?|ya?ml|np[yz]|pth?|pkl|png|svg|pdf|html)\b)"
)
_MOST_IN_A_LINE = 2000


class Saying(NamedTuple):
    measure: Measure
    written: str
    """The label, as it stands."""
    longer: bool = False
    """Whether that makes it another metric."""
    doubt: str = ""
    """What may make it another metric. Sayings with the same doubt are of the same one."""
    exact: bool = True
    """Whether it is in the name's own letter case."""


class Name:
    """A metric's name, found in any letter case, form of its accents and joining of its words."""

    def __init__(self, name: str, arm: str = "") -> None:
        """A script may print the name of its `arm` before it."""
        self.name, self._folded, self._arm = name, folded(name), arm
        spelled = r"(?:[_/.-]|[ \t]+)".join(map(re.escape, _JOINERS.split(composed(name))))
        self._found = re.compile(rf"(?<![^\W_]){spelled}(?![^\W_])", re.IGNORECASE)
        # A nested key holds only the last part, and JSON writers often escape what is not ASCII.
        sign = max(_JOINERS.split(re.split(r"[/.]", self._folded)[-1]), key=len)
        accents = () if sign.isascii() else (unicodedata.normalize("NFD", sign), "\\u")
        self.signs = (sign, *accents)
        """A line that holds none of these, once its case is folded, says nothing of the name."""

    def under_key(self, path: tuple[str, ...], value: Measure, setting: str = "") -> Saying | None:
        """A nested key is written with a slash, as in `eval/loss`."""
        written = composed("/".join(part.strip() for part in path))
        if not (found := self._found.search(written)):
            return None
        after = _SEPARATOR.fullmatch(written[found.end() :] + ":")
        if found.start() or not after or not _is_unit(after["unit"]):
            return Saying(value, written, longer=True)
        return self._saying(found[0], _in_unit(value, after["unit"]), Label(setting=setting))

    def in_prose(self, line: str, heading: str) -> Iterator[Saying]:
        for found in list(self._found.finditer(line))[-_MOST_IN_A_LINE:]:
            before = line[max(0, found.start() - labels.LOOK_BACK) : found.start()]
            after = line[found.end() : found.end() + 2 * measures.LONGEST]
            if given := _given(after):
                value, doubt = given
                label = labels.label(before, self.name, heading, self._arm)
                yield self._saying(found[0], value, label._replace(setting=label.setting + doubt))
            elif more := _LONGER_AFTER.match(after):
                value = measures.measure(after[more.end() :])
                if value.value is not None:
                    start = labels.label(before, self.name).longer
                    yield Saying(value, f"{start}{found[0]}{more['label']}", longer=True)

    def _saying(self, written: str, value: Measure, label: Label) -> Saying:
        if label.longer:
            return Saying(value, label.longer + written, longer=True)
        exact = " ".join(written.split()) == self.name
        # `val_loss` may not be `val loss`, nor `T` be `t`.
        respelled = folded(written) != self._folded or not (exact or len(self.name) > 1)
        doubt = f"{label.setting} {written if respelled else ''}".strip()
        return Saying(value, f"{label.setting} {written}".strip(), doubt=doubt, exact=exact)


def _is_unit(word: str | None) -> bool:
    return word is None or units.known(word)


def _in_unit(value: Measure, unit: str | None) -> Measure:
    return value._replace(unit=value.unit or unit or "")


def _given(after: str) -> tuple[Measure, str] | None:
    """The value that follows a name, with any doubt that it is the name's."""
    if not (separator := _SEPARATOR.match(after)) or not _is_unit(separator["unit"]):
        return None
    text = after[separator.end() :].lstrip()
    value = _in_unit(measures.measure(text), separator["unit"])
    if value.fault == measures.NO_NUMBER:
        assigned = separator["assigns"] and not _HOUSEKEEPING.match(text)
        return (value, "") if assigned or measures.stands_for_none(text) else None
    if separator["assigns"]:
        return value, ""
    if re.match(r"\d+\s*[:=]\s", text):  # `loss 2: 0.3`
        return None
    if _NEXT_CELL.match(value.rest):
        return value, " (the first of several columns)"
    # As in `computing score 3 of the 5`.
    in_prose = re.match(r"\d+\s+[^\W\d]+(?:\s+[^\W\d]|\W*$)", text) and not units.known(value.unit)
    return value, " (in a sentence)" if in_prose else ""

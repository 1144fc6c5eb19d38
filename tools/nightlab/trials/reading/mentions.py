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
_NEXT_VALUE = re.compile(r"\s*+(?:[,;|│┃&/]\s*+)?(?:(?:and|vs\.?)\s++)?")
_NUMERAL = re.compile(r"[-+$]?\.?\d|(?>(?:\w+\.)*)\w++\([\[-]*+\d|nan\b", re.IGNORECASE)
_COUNTS_SOMETHING = re.compile(r"\d++(?:%?\s++|-)[^\W\d]++(?!\w|\s*+[:=])")
_AND = r"(?:\s*+[,&]\s*+(?:and\s)?|\sand\s)"
_NAMES_BEFORE = re.compile(rf"(?:^|[,:\]])\s*+[^\W\d][^\s,:=]*+{_AND}$")
_NAMES_AFTER = re.compile(rf"(?>(?:{_AND}[^\W\d][\w@/-]*+(?:\ [^\W\d]\w*+)?)+)\s*+[:=]\s*+")
# The second number in scikit-learn's row for accuracy is the count of samples.
_WITH_SUPPORT = re.compile(r"\s{10,}+[01]\.\d++\s++\d++(?:\.0)?\s*+$")
_STARTS_A_LABEL = re.compile(
    r"""\d++ (?: -[^\W\d] | (?:st|nd|rd|th)\b )
    | (?:68|80|9[059])\ ?%\ (?:ci|conf\w*|credible|interval|hdi)\b
    | [\d.]++\ ?%?\ ?(?:percentile|pctl|quantile|%?ile)\b
    | \d++k?\ (?:fold|shot|way|crop|class|sigma|run|seed|sample|epoch|step)(?:e?s)?
      (?:\ [^\W\d]++)* \s*+[:=]\s*+[-+]?\d*+\.\d""",
    re.IGNORECASE | re.VERBOSE,
)
_ENDS_A_LABEL = re.compile(r"\d++\s*+[:=]\s|[\d.]++\ ?[%kK]?\s*+[:=]\s++[-+\[]?\.?\d")
_MAY_START_A_LABEL = re.compile(r"\d++[%kK]?(?>(?:\ [^\W\d]\w*+)+):")
_HOUSEKEEPING = re.compile(
    r"\s*(?:(?:sav|writ|logg|stor)(?:ed|ing|ten)\b|[.~]*/\w"
    r"|\S*\.(?:txt|log|[ct]sv|jsonl?|ya?ml|np[yz]|pth?|pkl|png|svg|pdf|html)\b)"
)
_MOST_IN_A_LINE = 2000


class Mention(NamedTuple):
    measure: Measure
    written: str
    """The label, as it stands."""
    longer: bool = False
    """Whether that makes it another metric."""
    doubt: str = ""
    """What may make it another metric. Mentions with the same doubt are of the same one."""
    exact: bool = True
    """Whether it is in the name's own letter case."""
    respelled: bool = False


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

    def under_key(self, path: tuple[str, ...], value: Measure, setting: str = "") -> Mention | None:
        """A nested key is written with a slash, as in `eval/loss`."""
        written = composed("/".join(part.strip() for part in path))
        if not (found := self._found.search(written)):
            return None
        after = _SEPARATOR.fullmatch(written[found.end() :] + ":")
        if found.start() or not after or not _is_unit(after["unit"]):
            return Mention(value, written, longer=True)
        return self._mention(found[0], _in_unit(value, after["unit"]), Label(setting=setting))

    def in_prose(self, line: str, heading: str) -> Iterator[Mention]:
        for found in list(self._found.finditer(line))[-_MOST_IN_A_LINE:]:
            before = line[max(0, found.start() - labels.LOOK_BACK) : found.start()]
            after = line[found.end() : found.end() + 2 * measures.LONGEST]
            if given := list(_given(before, after)):
                label = labels.label(before, self.name, heading, self._arm)
                for value, doubt in given:
                    doubt = doubt and labels.setting(doubt, self.name)
                    setting = f"{label.setting} {doubt}".strip()
                    yield self._mention(found[0], value, label._replace(setting=setting))
            elif more := _LONGER_AFTER.match(after):
                value = measures.measure(after[more.end() :])
                if value.value is not None:
                    start = labels.label(before, self.name).longer
                    yield Mention(value, f"{start}{found[0]}{more['label']}", longer=True)

    def _mention(self, written: str, value: Measure, label: Label) -> Mention:
        if label.longer:
            return Mention(value, label.longer + written, longer=True)
        exact = " ".join(written.split()) == self.name
        # `val_loss` may not be `val loss`, nor `T` be `t`.
        respelled = folded(written) != self._folded or not (exact or len(self.name) > 1)
        doubt = f"{label.setting} {written if respelled else ''}".strip()
        return Mention(value, f"{label.setting} {written}".strip(), False, doubt, exact, respelled)


def _is_unit(word: str | None) -> bool:
    return word is None or units.known(word)


def _in_unit(value: Measure, unit: str | None) -> Measure:
    return value._replace(unit=value.unit or unit or "")


def _given(before: str, after: str) -> Iterator[tuple[Measure, str]]:
    """The values that follow a name, each with any doubt that it is the name's."""
    several = Measure(None, fault=measures.SEVERAL)
    if names := _NAMES_AFTER.match(after):  # the `loss` of `loss, acc: 0.31, 0.92`
        if _one_of_several(measures.measure(after[names.end() :]), listed=True):
            yield several, ""
        return
    if not (separator := _SEPARATOR.match(after)) or not _is_unit(separator["unit"]):
        return
    text, assigns = after[separator.end() :].lstrip(), separator["assigns"]
    if _STARTS_A_LABEL.match(text) and not assigns:  # `accuracy 5-fold: 0.8`
        return
    value, tag = _tagged(text, separator["unit"])
    if value.is_text:
        if (assigns and not _HOUSEKEEPING.match(text)) or measures.stands_for_none(text):
            yield value, ""
    elif not assigns and _ENDS_A_LABEL.match(text):  # `loss 2: 0.3`
        return
    elif tag and (other := _tagged(_next(value), separator["unit"]))[1] and not other[0].fault:
        yield from ((value, tag), other)
    elif _WITH_SUPPORT.match(after):
        yield value, "in a report"
    elif _one_of_several(value, listed=bool(assigns and _NAMES_BEFORE.search(before))):
        yield several, tag
    else:
        yield value, tag if assigns or tag else _doubt(text, value.unit)


def _doubt(text: str, unit: str) -> str:
    """Of a number that only a space joins to the name."""
    if unit != "%" and units.known(unit):
        return ""
    if _MAY_START_A_LABEL.match(text):
        return "before a label"
    # As in `computing score 3 of the 5`.
    return "in a sentence" if re.match(r"\d+\s+[^\W\d]+(?:\s+[^\W\d]|\W*$)", text) else ""


def _tagged(text: str, unit: str | None) -> tuple[Measure, str]:
    value = measures.measure(text)
    if labels.is_split(value.unit):
        value = value._replace(unit="", rest=value.unit + value.rest)
    tag, rest = labels.tag(measures.past_spread(value.rest))
    return _in_unit(value, unit)._replace(rest=rest), tag


def _next(value: Measure) -> str:
    gap = _NEXT_VALUE.match(value.rest)
    return value.rest[gap.end() :] if gap and gap[0] else ""


def _one_of_several(value: Measure, *, listed: bool) -> bool:
    """Whether a number follows that nothing sets apart. `listed` is for one of several names."""
    if not _NUMERAL.match(text := _next(value)):
        return False
    other, _ = _tagged(text, None)
    if other.value is None:
        return False
    if listed and units.known(other.unit):
        return True
    if other.unit:  # `12 ms 15 ms`, and not `0.5, 3 s` or `83%, 95% CI`
        alike = value.unit and units.unit(value.unit).kind == units.unit(other.unit).kind
        return bool(alike) and not re.match(r"\s++[^\W\d]++(?!\w|\s*+[:=])", other.rest)
    return not _COUNTS_SOMETHING.match(text)

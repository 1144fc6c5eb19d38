"""The value at the start of some text: one number with its unit, or why it is not that."""

import re
from typing import NamedTuple

from nightlab.protocol import units
from nightlab.protocol.spelling import plain_digits
from nightlab.trials.printed import NUMBER, number

LONGEST = 200
SEVERAL = "it holds several numbers"

_FLAGS = re.IGNORECASE | re.VERBOSE
_NUMBER = re.compile(rf"[~≈]?\s?(?P<coin>[$€£¥])?(?P<digits>{NUMBER})(?!(?<=[a-z])\w)", _FLAGS)
_QUOTED = re.compile(r"""(["'`]|\*\*)(.*?)\1""")
_TRUTH = re.compile(r"(?:np\.)?(?:(true)|false)_?\b", _FLAGS)
_WRAPPED = re.compile(
    r"""(?: (?:\w+\.)*(?:\w*tensor|\w*array|b?float\d*|u?int\d*|bool_?|decimal)\( | [\[(] )
        [\[(\s]*+ (?P<inside>[^\])]*?) \s* (?:,?\s*[\])]+ (?P<more>,?\s*[\[(]\s*[-\d])? | ,\s*\w+=)
    | <tf\.Tensor:.*?numpy=(?P<eager>[^>]*)>""",
    _FLAGS,
)
_CLOCK = re.compile(r"(?:(\d+)\ days?,?\ )?(\d+):(\d\d):(\d\d(?:\.\d+)?)(?![\d:])")
_TIME_PART = r"""(\d+(?:\.\d+)?)\ ?
    (ms|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"""
# Keras's `2s 30ms/step` is two measures, and so is `2 s, 30 ms`.
_TIME_PARTS = re.compile(
    rf"""(?!\d+\.){_TIME_PART}
    (?: (?:\ ?|[.,:]?\ ?(?:and\ )?(?![\d.]+\ ?ms)) {_TIME_PART} (?!/|\ per\ ) )+""",
    _FLAGS,
)
_SPOILERS = {
    "it has a decimal comma or a separator": r"[,'’_\u066c]\d",
    "it is a fraction": r"\s?/\s?\d|\s(?:out\s)?of\s\d+(?![\d.]|\s[a-z])",
    "it is a date, a time of day, a version or a range": r"[-–.:]\d|\.\.+\d",
    "it is a change from one number to another": r"\s*(?:-+>|=>|→|to\s)\s*[-+]?\.?\d",
    "it is a sum left to work out": r"\s?(?:[x×*·]\s?10\b|\^|\*\*\d)|[-+]\d|[a-z]+\d",
}
_SPOILT = re.compile("|".join(f"({each})" for each in _SPOILERS.values()), re.IGNORECASE)
_IN_THOUSANDS = re.compile(r"[-+]?\d{1,3}\s\d{3}(?!\d)")
_WORD = r"(?:[^\W\d_]++|[%‰¢$€£°][A-Z]?)"
UNIT = rf"{_WORD}(?:(?:\ ?/\ ?|\ per\ ){_WORD})?"
_UNIT = re.compile(rf"(?P<gap>\s*)(?P<bracket>[(\[])?(?P<unit>{UNIT})(?![\w/-])(?P<rest>.*)")
# What may stand between a number and its unit: a spread, a clock's name, the edge of a cell.
_ASIDE = re.compile(
    rf"""\s* (?: (?P<spread> (?:±|\+/?-)\s*{NUMBER} | [(\[] [-+±/.,\d\s]++ [)\]] )
        | (?:cpu|gpu|wall(?:.?clock)?|real|user)[\s-] | [|│] (?=\s*{UNIT}\s*(?:[|│]|$)) )""",
    _FLAGS,
)
_ENDS_CLAUSE = re.compile(r"\s*(?:$|[,;.()|│]|-\s)")
_REMARK = re.compile(
    "best|new|saved|saving|improved|better|worse|good|bad|ok|pass|passed|fail|failed|done"
    "|elapsed|total|avg|average|mean|overall|wall",
    re.IGNORECASE,
)
_STANDS_FOR_NONE = re.compile(
    r"(?:n/?a|\w+\.(?:nan|inf)|none|null|nil|missing|undefined|unknown|diverged|failed|error)\b"
    r"|[-—?]+\s*(?:$|[|│])",
    re.IGNORECASE,
)


class Measure(NamedTuple):
    value: float | None
    unit: str = ""
    fault: str = ""
    """Why there is no value."""
    rest: str = ""
    """What follows it."""
    is_text: bool = False
    """Whether it is no number at all, as against one that cannot be trusted."""


_NO_NUMBER = Measure(None, fault="it is no number", is_text=True)


def stands_for_none(text: str) -> bool:
    return bool(_STANDS_FOR_NONE.match(text))


def past_spread(rest: str) -> str:
    aside = _ASIDE.match(rest)
    return rest[aside.end() :].removeprefix("%") if aside and aside["spread"] else rest


def of_json(value: object) -> Measure:
    if isinstance(value, str):
        return _alone(value)
    if isinstance(value, list):
        single = len(value) == 1 and not isinstance(value[0], list)
        return of_json(value[0]) if single else Measure(None, fault=SEVERAL)
    found = number(value)
    return _NO_NUMBER if found is None else Measure(found)


def measure(text: str) -> Measure:
    text = plain_digits(text[:LONGEST]).lstrip()
    if found := _NUMBER.match(text):
        return _duration(text) or _with_unit(found, text)
    if quoted := _QUOTED.match(text):
        return _alone(quoted[2])._replace(rest=text[quoted.end() :])
    if wrapped := _WRAPPED.match(text):
        inside = _alone(wrapped["inside"] or wrapped["eager"] or "")
        rest = text[wrapped.end() :]
        inside = inside._replace(rest=rest.partition(")")[2] if wrapped[0][-1] == "=" else rest)
        return Measure(None, fault=SEVERAL) if wrapped["more"] else inside
    if truth := _TRUTH.match(text):
        return Measure(float(bool(truth[1])))
    is_bound = re.match(r"[<>≤≥]=?\s?\.?\d", text)
    return Measure(None, fault="it is only a bound") if is_bound else _NO_NUMBER


def _alone(text: str) -> Measure:
    found = measure(text)
    if found.value is not None and re.match(r"[\s,]+[-+]?\.?\d", found.rest):
        return Measure(None, fault=SEVERAL)
    return found._replace(rest="")


def _duration(text: str) -> Measure | None:
    """Such as 0:01:30.5 or 1m 30s."""
    if clock := _CLOCK.match(text):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        return Measure(total, "s", rest=text[clock.end() :])
    if spelled := _TIME_PARTS.match(text):
        parts = re.findall(_TIME_PART, spelled[0].lower(), _FLAGS)
        sizes = [units.unit({"m": "min", "d": "day"}.get(unit, unit)).size for _, unit in parts]
        if sizes == sorted(set(sizes), reverse=True):  # `30s 45s` is two measures
            total = sum(float(n) * size for (n, _), size in zip(parts, sizes, strict=True))
            return Measure(total, "s", rest=text[spelled.end() :])
    return None


def _with_unit(found: re.Match[str], text: str) -> Measure:
    value, rest = float(found["digits"]), text[found.end() :]
    aside = _ASIDE.match(rest)
    if aside and (later := _UNIT.match(rest, aside.end())) and units.known(later["unit"]):
        if aside["spread"] and later["unit"] == "%" and abs(value) <= 1:
            return Measure(None, fault="its % may belong to the spread alone")
        rest = rest[aside.end() :] if _is_unit(later) else rest
    if spoilt := _SPOILT.match(rest):
        return Measure(None, fault=list(_SPOILERS)[(spoilt.lastindex or 1) - 1])
    if _IN_THOUSANDS.match(text, found.start("digits")):
        return Measure(None, fault="it has a space between its thousands")
    after = _UNIT.match(rest)
    if after and _is_unit(after):
        return Measure(value, (found["coin"] or "") + after["unit"], rest=after["rest"])
    if re.match(r"\w", rest):
        return _NO_NUMBER
    return Measure(value, found["coin"] or "", rest=rest)


def _is_unit(after: re.Match[str]) -> bool:
    """A word after a number may also be the next label, or a remark."""
    word, rest = after["unit"], after["rest"]
    if not (after["gap"] or after["bracket"]):
        return True
    if re.match(r"\s*[:=]", rest):  # `1.4 s: done`, and not `0.3 min: 0.1`
        return bool(units.known(word) and re.match(r":\s+[^\W\d]", rest))
    if units.known(word):
        # In `loss 0.3 k 5` and `(min 0.2)` it is a label, and in `700 ms 3 retries` it is not.
        may_label = after["bracket"] or (word.isalpha() and not units.unit(word).kind)
        return not (may_label and re.match(r"\s+[-+]?\.?\d", rest))
    return not after["bracket"] and bool(_ENDS_CLAUSE.match(rest)) and not _REMARK.fullmatch(word)

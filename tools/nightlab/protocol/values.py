"""Single values as people write them: "10m", "8G", 1e-3, a name, a path."""

import posixpath
import re
import unicodedata
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from nightlab.contract import layout
from nightlab.protocol import patterns
from nightlab.protocol.spelling import composed, plain_digits

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    "ms": 0.001,
}
_AMOUNT = r"(\d{1,20}(?:\.\d*)?(?:e[-+]?\d{1,2})?|\.\d+)"
_PROTECTED = (*layout.RECORD, *layout.CONTROLS, *layout.NOTEBOOKS)


def seconds(value: object) -> object:
    """A duration such as "10m" or "1h 30m" in seconds. A bare number is seconds already."""
    if not isinstance(value, str) or re.fullmatch(_AMOUNT, value.strip()):
        return _not_a_switch(value)
    text, part = plain_digits(value).strip().lower(), rf"{_AMOUNT}\s*([a-z]+)\s*"
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part}){{1,4}}", text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("must be a duration, such as 90s, 10m, 1h30m or 2d.")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def duration_words(span: float) -> str:
    """The shortest spelling of `span` seconds that `seconds` reads back exactly."""
    unit = next((unit for unit in "hm" if span % _SECONDS[unit] == 0), "s")
    return number_words(span / _SECONDS[unit]) + unit


def number_words(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")  # adding zero turns -0.0 into 0.0


def _size(value: object) -> int:
    match = re.fullmatch(rf"{_AMOUNT}\s*(?:([kmgt])i?)?b?", str(value).strip().lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if size < 2**20:
        raise ValueError("must be a size of at least 1M, with its unit, such as 512M or 8G.")
    return size


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false.")
    return plain_digits(value) if isinstance(value, str) else value


def _keyword(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _direction(value: object) -> object:
    if not isinstance(value, str):
        return value
    return value.strip(" “”„\u2018’").replace("≥", ">=").replace("≤", "<=")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def _shaped(pattern: str, rule: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        # Many scripts write vowels as marks, which `\w` leaves out.
        letters = "".join("é" if unicodedata.category(c)[0] == "M" else c for c in text)
        if not re.fullmatch(pattern, letters):
            raise ValueError(f"must be {rule}.")
        return text

    return check


def _one_line(text: str) -> str:
    return " ".join(composed(text).split())


def _edit_path(written: str) -> str:
    path = posixpath.normpath(written)
    if path.startswith(("/", "~", "$")) or path.split("/")[0] == "..":
        raise ValueError("must be a path inside the project, relative to its root.")
    if path == ".":
        raise ValueError("may not be the whole project. List the files and folders, such as code/.")
    if re.search(r"[*?\\\n]", path):
        raise ValueError("must be a plain file or folder, with / between its parts and no `*`.")
    for protected in _PROTECTED:
        # Case is folded because some file systems fold it.
        ours, theirs = protected.lower(), path.lower()
        if layout.within(theirs, [ours]) or layout.within(ours, [theirs]):
            raise ValueError(f"overlaps {protected}, which `edit` may not open. Name another path.")
    return path


OneOrMore = BeforeValidator(_listed)
"""Lets a list of one be written without its brackets."""
AnyCase = BeforeValidator(_keyword)
"""Lets a keyword be written in any letter case."""

Number = Annotated[float, BeforeValidator(_not_a_switch)]
Amount = Annotated[Number, Field(ge=0)]
Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Seconds = Annotated[float, BeforeValidator(seconds), Field(ge=0)]
Limit = Annotated[float, BeforeValidator(seconds), Field(gt=0)]
Size = Annotated[int, BeforeValidator(_size)]
Direction = Annotated[Literal[">=", "<="], BeforeValidator(_direction)]

Text = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000),
    AfterValidator(_shaped(r"[^\0]*", "text with no NUL character")),
]
Line = Annotated[Text, AfterValidator(_one_line), Field(max_length=500)]
Pattern = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(patterns.checked)]
Picking = Annotated[Pattern, AfterValidator(patterns.with_one_group)]
EditPath = Annotated[Text, AfterValidator(_edit_path)]

_WORD = _shaped(
    r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", "one word of up to 40 ASCII letters, digits, - and _"
)
_PROJECT = _shaped(r"\w[\w.-]{0,79}", "one word of up to 80 letters, digits, dots, - and _")
_METRIC_SHAPE = r"\w[\w.@^+/ -]{0,63}(?<![./])"
_METRIC = _shaped(_METRIC_SHAPE, "a name of up to 64 letters, digits, spaces and _ . / @ ^ + -")
_VARIABLE = _shaped(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name alone. Its value goes in .env")
Word = Annotated[Text, AfterValidator(_WORD)]
ProjectId = Annotated[Text, AfterValidator(composed), AfterValidator(_PROJECT)]
Metric = Annotated[Text, AfterValidator(_one_line), AfterValidator(_METRIC)]
Variable = Annotated[Text, AfterValidator(_VARIABLE)]


def is_metric(name: str) -> bool:
    return bool(re.fullmatch(_METRIC_SHAPE, name))

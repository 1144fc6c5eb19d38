"""Finding named numbers in what a trial or a scorer prints."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import NamedTuple

from nightlab.protocol.spelling import composed, folded, plain_digits
from nightlab.record.strict_json import Json

MAX_LINE_BYTES = 2**20

_NUMBER = r"[-+]?(?>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# Not the start of 93%, 12ms, 0,93, 1 250, 45/50, 1:30 or 1.2.3.
_PLAIN = re.compile(
    rf"(?![-+]?\d{{1,3}}\s\d{{3}}(?!\d)){_NUMBER}(?!\w|\s?%|[.,/:'’\u066c]\d)", re.IGNORECASE
)
# Such as $3, tensor(0.1), [0.1], '0.1' or None.
_NUMBER_LIKE = re.compile(
    r"""(?:[\w.]++\(|[-+–$€£~≈<>\[('"*` ])*+(?:\.?\d|(?:nan|inf|none|null)\b)""", re.IGNORECASE
)
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")
_CUT, _OVERLAP = b"_cut_", 1024
_MOST_OBJECTS = 1000


class Lines:
    """Gathers chunks into whole lines. One that passes the limit comes out in pieces."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def finished(self, chunk: bytes) -> str:
        lines, newline, rest = chunk.replace(b"\r", b"\n").rpartition(b"\n")
        if newline:
            lines, self._rest = bytes(self._rest) + lines, bytearray()
        self._rest += rest
        if len(self._rest) > MAX_LINE_BYTES:
            # The mark spoils a name or a number that is cut, and the overlap has it whole.
            # Each piece starts as the line does, so that it is known for part of a JSON line.
            lines += b"\n" + self._rest + _CUT
            self._rest[2:-_OVERLAP] = _CUT
        return _ESCAPES.sub("", lines.decode(errors="replace").replace("\ufeff", ""))


def number(value: object) -> float | None:
    """A JSON number, in quotes or not, as a float. True and false count as 1 and 0."""
    if isinstance(value, str):
        return float(value) if re.fullmatch(_NUMBER, value.strip(), re.IGNORECASE) else None
    try:
        return float(value) if isinstance(value, int | float) else None
    except OverflowError:
        return math.inf


def json_object(line: str) -> Json | None:
    """The object on a line, if it holds one. NaN is let through, so that it can be reported."""
    if not line.lstrip().startswith("{"):
        return None
    try:
        return dict(json.loads(line))
    except (ValueError, RecursionError):
        return None


class Said(NamedTuple):
    name: str
    exact: bool
    """Whether it is in the name's own letter case."""
    value: float | None
    """None where a number stands in a form that could be misread."""


class Names:
    """Finds the values of some names, in any letter case and either form of their accents."""

    def __init__(self, names: Collection[str]) -> None:
        self._exact = {composed(name): name for name in names}
        self._alike = {folded(name): name for name in names}
        forms = {*names, *self._exact, *(unicodedata.normalize("NFD", name) for name in names)}
        # JSON writers often escape whatever is not ASCII.
        self._unescaped = {json.dumps(form)[1:-1]: form for form in forms}
        self._signs = {*map(str.casefold, forms), *("\\u" for form in forms if not form.isascii())}
        name = "|".join(map(re.escape, {*forms, *self._unescaped}))
        self._plain = re.compile(rf"(?<![\w./-])({name})\s*+[:\uff1a]\s*+(?=(.{{0,400}}))", re.I)
        self._quoted = re.compile(rf"""["']({name})["']\s*+:""", re.I)

    def may_be_in(self, text: str) -> bool:
        return any(map(text.casefold().__contains__, self._signs))

    def in_object(self, row: Json) -> Iterator[Said]:
        for key, value in row.items():
            if folded(key) in self._alike:
                yield from self._said(key, math.nan if (found := number(value)) is None else found)

    def in_broken_object(self, line: str) -> Iterator[Said]:
        for key in set(self._quoted.findall(line)):
            yield from self._said(self._unescaped.get(key, key), None)

    def in_words(self, line: str) -> Iterator[Said]:
        for match in self._plain.finditer(line):
            text = plain_digits(match[2])
            if plain := _PLAIN.match(text):
                yield from self._said(match[1], float(plain[0]))
            elif _NUMBER_LIKE.match(text):
                yield from self._said(match[1], None)

    def _said(self, written: str, value: float | None) -> Iterator[Said]:
        exact = self._exact.get(composed(written.strip()))
        if name := exact or self._alike.get(folded(written)):
            yield Said(name, exact is not None, value)

    def values(self, row: Json) -> dict[str, float]:
        ranked = sorted(self.in_object(row), key=lambda said: said.exact)
        return {said.name: said.value for said in ranked if said.value is not None}


def last_object(printed: str) -> Json:
    """The last JSON object that starts a line. It may run over several."""
    found: Json = {}
    text, end = Lines().finished(printed.encode() + b"\n"), 0
    for start in list(re.finditer(r'^[ \t]*+(\{)\s*+"', text, re.MULTILINE))[-_MOST_OBJECTS:]:
        if start.start(1) >= end:
            try:
                found, end = json.JSONDecoder().raw_decode(text, start.start(1))
            except (ValueError, RecursionError) as error:
                # Neither an object inside a broken one nor one before it is the last word.
                found, end = {}, getattr(error, "pos", len(text))
    return found

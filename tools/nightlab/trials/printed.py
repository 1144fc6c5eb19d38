"""What a trial or a scorer prints, as lines, numbers and JSON objects."""

import json
import math
import re
from collections.abc import Collection, Iterator

from nightlab.protocol.spelling import composed, folded
from nightlab.record.strict_json import Json

MAX_LINE_BYTES = 2**20

NUMBER = r"[-+]?(?>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")
CUT = "_cut_"
"""Marks where a line that passed the limit was cut."""
_CUT, _OVERLAP = CUT.encode(), 1024
_NOT_SPACE = re.compile(r"\S")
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
        return float(value) if re.fullmatch(NUMBER, value.strip(), re.IGNORECASE) else None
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


def json_values(text: str) -> Iterator[object]:
    """Each of the values in a file, which a script may have added to. Raises ValueError."""
    at = 0
    while start := _NOT_SPACE.search(text, at):
        try:
            value, at = json.JSONDecoder().raw_decode(text, start.start())
        except RecursionError as error:
            raise ValueError from error
        yield value


def values_in(row: Json, names: Collection[str]) -> dict[str, float]:
    """By name, in any letter case: its own outranks another. What is no number counts as NaN."""
    alike = {folded(key): value for key, value in row.items()}
    exact = {composed(key.strip()): value for key, value in row.items()}
    given = {name: exact.get(name, alike[folded(name)]) for name in names if folded(name) in alike}
    return {name: math.nan if (n := number(value)) is None else n for name, value in given.items()}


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

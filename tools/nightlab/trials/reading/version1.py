"""How metrics are read under version 1 of the rules. A run sealed under those ends under them."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import NamedTuple

from nightlab.contract.errors import LabError
from nightlab.protocol.spelling import composed, folded, plain_digits
from nightlab.trials.printed import MAX_LINE_BYTES, NUMBER, json_object, number
from nightlab.trials.reading.base import RESULTS, Reading, Source

# Not the start of 93%, 12ms, 0,93, 1 250, 45/50, 1:30 or 1.2.3.
_PLAIN = re.compile(
    rf"(?![-+]?\d{{1,3}}\s\d{{3}}(?!\d)){NUMBER}(?!\w|\s?%|[.,/:'’\u066c]\d)", re.IGNORECASE
)
# Such as $3, tensor(0.1), [0.1], '0.1' or None.
_NUMBER_LIKE = re.compile(
    r"""(?>(?:[\w.]++\(|[-+–$€£~≈<>\[('"*` ])*)(?:\.?\d|(?:nan|inf|none|null)\b)""", re.IGNORECASE
)


class _Key(NamedTuple):
    """Sorts as values outrank each other."""

    in_own_case: bool
    in_file: bool
    name: str


class FirstReader:
    sources: Collection[Source] = ("stdout", RESULTS)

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
        self._values: dict[_Key, float] = {}
        self._unreadable: set[_Key] = set()

    def take(self, source: Source, text: str) -> Iterator[tuple[str, float]]:
        if not self._may_be_in(text):
            return
        for line in filter(self._may_be_in, text.split("\n")):
            for written, value in self._said(line, in_file=source == RESULTS):
                exact = self._exact.get(composed(written.strip()))
                if name := exact or self._alike.get(folded(written)):
                    yield from self._note(_Key(bool(exact), source == RESULTS, name), value)

    def forget(self, source: Source) -> None:
        self._values = {key: value for key, value in self._values.items() if not key.in_file}
        self._unreadable = {key for key in self._unreadable if not key.in_file}

    @property
    def values(self) -> dict[str, float]:
        return {key.name: value for key, value in sorted(self._values.items())}

    def metric(self, name: str) -> Reading:
        keys = [key for key in (*self._values, *self._unreadable) if key.name == name]
        remedy = f"print exactly `{name}: 0.5`, or one JSON object a line"
        if not keys:
            raise LabError(f"gave no {name}: {remedy}, on standard output or in $LAB_OUT/{RESULTS}")
        if (last := max(keys)) in self._unreadable:
            broken = f"a line that is not one JSON object of at most {MAX_LINE_BYTES // 2**20} MB"
            if last.in_file:
                raise LabError(f"gave its last {name} in $LAB_OUT/{RESULTS} on {broken}")
            raise LabError(
                f"gave its last {name} with a unit, a %, a decimal comma, separators or a wrapper, "
                f"or on {broken}: {remedy}"
            )
        return Reading(self._values[last])

    def _may_be_in(self, text: str) -> bool:
        return any(map(text.casefold().__contains__, self._signs))

    def _said(self, line: str, *, in_file: bool) -> Iterator[tuple[str, float | None]]:
        """None stands for a number in a form that could be misread."""
        if (row := json_object(line)) is not None:
            for key, value in row.items():
                yield key, math.nan if (found := number(value)) is None else found
            return
        if in_file or line.lstrip().startswith(('{"', "{'")):
            yield from ((self._unescaped.get(key, key), None) for key in self._quoted.findall(line))
        for match in () if in_file else self._plain.finditer(line):
            text = plain_digits(match[2])
            if plain := _PLAIN.match(text):
                yield match[1], float(plain[0])
            elif _NUMBER_LIKE.match(text):
                yield match[1], None

    def _note(self, key: _Key, value: float | None) -> Iterator[tuple[str, float]]:
        if value is None:
            self._unreadable.add(key)
            return
        self._unreadable.discard(key)
        self._values[key] = value
        if key.in_own_case or not any(k.in_own_case and k.name == key.name for k in self._values):
            yield key.name, value

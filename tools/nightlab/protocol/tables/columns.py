"""Turning the columns of a CSV file that hold numbers into numbers, without guessing."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nightlab.contract.errors import LabError
from nightlab.protocol.spelling import SWITCHES, plain_digits

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"))

_FEW_STRAYS = 3


def _style(point: str, separators: str) -> re.Pattern[str]:
    """Numbers with this decimal mark. A leading zero, as in 007, makes a code and no number."""
    whole = rf"0|[1-9]\d{{0,300}}|[1-9]\d{{0,2}}(?:[{separators}]\d{{3}}){{1,9}}"
    mantissa = rf"(?:{whole})(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(rf"[-+]?(?:(?:{mantissa})(?:[eE][-+]?\d+)?|[Ii]nf(?:inity)?)")


_SPACES = " \xa0\u2009\u202f'’"
_STYLES = {".": _style(".", "," + _SPACES), ",": _style(",", "." + _SPACES)}
_SPREADSHEET_FORM = re.compile(r"#[A-Z/0]+[!?]|\([\d.,]+\)|[\d.,]+-")


@dataclass
class _Column:
    name: str
    cells: list[str]
    lines: list[int]
    file: str

    @cached_property
    def present(self) -> dict[str, str]:
        """Each different cell that is not missing, with its spelling in plain digits."""
        return {c: plain_digits(c) for c in set(self.cells) if c.lower() not in MISSING}

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks under which the whole column reads as numbers."""
        texts = self.present.values()
        return {m for m, style in _STYLES.items() if texts and all(map(style.fullmatch, texts))}

    def lines_where(self, holds: Callable[[str], object]) -> list[int]:
        meant = {cell for cell, text in self.present.items() if holds(text)}
        return [line for line, cell in zip(self.lines, self.cells, strict=True) if cell in meant]

    def error(self, fault: str, remedy: str, line: int) -> LabError:
        return LabError(f"has {fault} in the column `{self.name}`. {remedy}", self.file, line)


def typed(
    table: dict[str, list[str]], lines: list[int], delimiter: str, file: str
) -> dict[str, list[Any]]:
    """A column is of numbers, or of true and false, if every cell is one or is missing."""
    columns = [_Column(name, cells, lines, file) for name, cells in table.items()]
    certain = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
    return {column.name: _values(column, certain, delimiter) for column in columns}


def _values(column: _Column, certain: set[str], delimiter: str) -> list[Any]:
    if column.marks:
        return _numbers(column, _mark(column, certain, delimiter))
    if column.present and all(cell.lower() in SWITCHES for cell in column.present):
        return [SWITCHES.get(cell.lower()) for cell in column.cells]
    _refuse_near_numbers(column)
    return column.cells


def _mark(column: _Column, certain: set[str], delimiter: str) -> str:
    """The column's decimal mark. `certain` holds those that the file's columns prove."""
    if column.marks == {"."} or not (marked := column.lines_where(re.compile("[.,]").search)):
        return "."
    if column.marks == {","} or any("," in text for text in column.present.values()):
        # Where commas part the cells, "1,2" is as likely a list as a number.
        if delimiter != "," and {","} in (column.marks, certain):
            return ","
    # Semicolons part the cells where 1.234 is over a thousand.
    elif certain == {"."} or (not certain and delimiter != ";"):
        return "."
    raise column.error(
        "a comma or point that could be a decimal mark or a thousands separator",
        "Save the file with commas between cells, decimal points and no separators.",
        marked[0],
    )


def _numbers(column: _Column, mark: str) -> list[Any]:
    plain = str.maketrans({**dict.fromkeys(".," + _SPACES), mark: "."})
    texts = {cell: text.translate(plain) for cell, text in column.present.items()}
    kind = int if all(text.lstrip("+-").isdigit() for text in texts.values()) else float
    numbers = {cell: kind(text) for cell, text in texts.items()}
    if not all(map(math.isfinite, numbers.values())):
        line = column.lines_where(lambda text: math.isinf(float(text.translate(plain))))[0]
        raise column.error("an infinite number", "Correct or empty the cell.", line)
    return [numbers.get(cell) for cell in column.cells]


def _refuse_near_numbers(column: _Column) -> None:
    """A few odd cells would turn a whole column of numbers into text, and nobody would notice."""
    if not (numbers := column.lines_where(is_number)):
        return
    as_text = "If the column is meant as text, use JSON Lines."
    odd = column.lines_where(lambda text: not is_number(text))
    if not odd:
        line = column.lines_where(lambda text: not _STYLES["."].fullmatch(text))[0]
        raise column.error("both decimal points and commas", f"Use points alone. {as_text}", line)
    strays = column.lines_where(lambda text: not (is_number(text) or text.isdigit()))
    few = len(strays) <= max(_FEW_STRAYS, len(numbers) / 50) and len(strays) < len(numbers)
    if strays and (few or strays == column.lines_where(_SPREADSHEET_FORM.fullmatch)):
        remedy = f"Correct or empty it, or delete a row of units or totals. {as_text}"
        raise column.error("a cell that is no plain number, among numbers,", remedy, strays[0])


def merges(cells: list[str], values: list[Any]) -> bool:
    """Whether different spellings became one number, as the codes 1.1 and 1.10 do. 1.0 is 1."""
    pairs = set(zip(cells, values, strict=True))
    spelled = {(re.sub(r"[.,]0*$", "", cell), v) for cell, v in pairs if type(v) in (int, float)}
    return len({value for _, value in spelled}) < len(spelled)


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def is_number(text: str) -> bool:
    return any(style.fullmatch(text) for style in _STYLES.values())

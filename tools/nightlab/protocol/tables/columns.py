"""Turning the columns of a CSV file that hold numbers into numbers, without guessing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from nightlab.contract.errors import LabError
from nightlab.protocol.fingerprints import Indices, Mask
from nightlab.protocol.spelling import SWITCHES, plain_digits
from nightlab.protocol.tables import cells
from nightlab.protocol.tables.cells import Column, Texts

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"))

_FEW_STRAYS = 3
_SAMPLE = 256


def _style(point: str, separators: str) -> re.Pattern[str]:
    """Numbers with this decimal mark. A leading zero, as in 007, makes a code and no number."""
    whole = rf"0|[1-9]\d{{0,300}}|[1-9]\d{{0,2}}(?:[{separators}]\d{{3}}){{1,9}}"
    mantissa = rf"(?:{whole})(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(rf"[-+]?(?:(?:{mantissa})(?:[eE][-+]?\d+)?|[Ii]nf(?:inity)?)")


_SPACES = " \xa0\u2009\u202f'’"
_STYLES = {".": _style(".", "," + _SPACES), ",": _style(",", "." + _SPACES)}
_SPREADSHEET_FORM = re.compile(r"#[A-Z/0]+[!?]|\([\d.,]+\)|[\d.,]+-")
_MISSING = pa.array(sorted(MISSING))
_SWITCHES = pa.array(list(SWITCHES))
_NO_TEXT = pa.scalar(None, pa.string())


@dataclass
class _Column:
    name: str
    written: Texts
    lines: Indices
    file: str

    @cached_property
    def texts(self) -> Texts:
        """In plain digits, and with null for a cell that is missing."""
        missing = cells.mask(pc.is_in(pc.ascii_lower(self.written), _MISSING))
        texts = pc.if_else(missing, _NO_TEXT, self.written) if missing.any() else self.written
        return cells.patched(texts, cells.mask(pc.invert(pc.string_is_ascii(texts))), plain_digits)

    @cached_property
    def present(self) -> Mask:
        return cells.mask(self.texts.is_valid())

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks under which the whole column reads as numbers."""
        return {m for m, style in _STYLES.items() if self.present.any() and self._is_all(style)}

    def _is_all(self, style: re.Pattern[str]) -> bool:
        """Arrow compiles a pattern at each call, so the first cells are asked first."""
        if not all(map(style.fullmatch, filter(None, self.texts[:_SAMPLE].to_pylist()))):
            return False
        return len(self.texts) <= _SAMPLE or bool((self.matching(style) == self.present).all())

    def matching(self, pattern: re.Pattern[str]) -> Mask:
        return cells.mask(pc.match_substring_regex(self.texts, f"^(?:{pattern.pattern})$"))

    def holding(self, part: str) -> Mask:
        return cells.mask(pc.match_substring(self.texts, part))

    def error(self, fault: str, remedy: str, rows: Mask) -> LabError:
        message = f"has {fault} in the column `{self.name}`. {remedy}"
        return LabError(message, self.file, int(self.lines[rows][0]))


def typed(
    table: dict[str, Texts], lines: Indices, delimiter: str, file: str
) -> Iterator[tuple[str, Column]]:
    """A column is of numbers, or of true and false, if every cell is one or is missing.

    It empties `table`, so that no column is held in both forms for long.
    """
    columns = [_Column(name, table.pop(name), lines, file) for name in list(table)]
    certain = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
    columns.reverse()
    while columns:
        column = columns.pop()
        yield column.name, _values(column, certain, delimiter)


def _values(column: _Column, certain: set[str], delimiter: str) -> Column:
    if column.marks:
        return _numbers(column, _mark(column, certain, delimiter))
    lowered = pc.ascii_lower(column.texts)
    if column.present.any() and (cells.mask(pc.is_in(lowered, _SWITCHES)) == column.present).all():
        return cells.of_array(pc.equal(lowered, "true"))
    _refuse_near_numbers(column)
    return cells.of_array(column.written)


def _mark(column: _Column, certain: set[str], delimiter: str) -> str:
    """The column's decimal mark. `certain` holds those that the file's columns prove."""
    if column.marks == {"."}:
        return "."
    commas = column.holding(",")
    if not (marked := commas | column.holding(".")).any():
        return "."
    if column.marks == {","} or commas.any():
        # Where commas part the cells, "1,2" is as likely a list as a number.
        if delimiter != "," and {","} in (column.marks, certain):
            return ","
    # Semicolons part the cells where 1.234 is over a thousand.
    elif certain == {"."} or (not certain and delimiter != ";"):
        return "."
    raise column.error(
        "a comma or point that could be a decimal mark or a thousands separator",
        "Save the file with commas between cells, decimal points and no separators.",
        marked,
    )


def _numbers(column: _Column, mark: str) -> Column:
    texts = column.texts
    signs = cells.content_of(texts).translate(None, b"-0123456789" + mark.encode()).decode()
    for needless in set(signs).intersection("+.," + _SPACES):
        texts = pc.replace_substring(texts, needless, "")
    if mark != ".":
        texts = pc.replace_substring(texts, mark, ".")
    if not cells.content_of(texts).translate(None, b"-0123456789"):  # whole, and of any size
        return pc.if_else(pc.equal(texts, "-0"), "0", texts).fill_null("null").view(pa.binary())
    numbers = texts.cast(pa.float64())
    if (infinite := cells.mask(pc.is_inf(numbers))).any():
        raise column.error("an infinite number", "Correct or empty the cell.", infinite)
    return cells.of_array(numbers)


def _refuse_near_numbers(column: _Column) -> None:
    """A few odd cells would turn a whole column of numbers into text, and nobody would notice."""
    with_points = column.matching(_STYLES["."])
    if not (numbers := with_points | column.matching(_STYLES[","])).any():
        return
    as_text = "If the column is meant as text, use JSON Lines."
    if not (strays := column.present & ~numbers).any():
        fault, remedy = "both decimal points and commas", f"Use points alone. {as_text}"
        raise column.error(fault, remedy, numbers & ~with_points)
    strays[strays] = [not text.isdigit() for text in column.texts.filter(strays).to_pylist()]
    few = strays.sum() <= max(_FEW_STRAYS, numbers.sum() / 50) and strays.sum() < numbers.sum()
    if strays.any() and (few or (strays == column.matching(_SPREADSHEET_FORM)).all()):
        remedy = f"Correct or empty it, or delete a row of units or totals. {as_text}"
        raise column.error("a cell that is no plain number, among numbers,", remedy, strays)


def merges(written: Texts, column: Column) -> bool:
    """Whether different spellings became one number, as the codes 1.1 and 1.10 do. 1.0 is 1."""
    are_numbers = pc.match_substring_regex(column, r"^[-\d]")
    numbers = cells.canonical_texts(column.filter(are_numbers))
    spellings = written.filter(are_numbers).view(pa.binary())
    pairs = pc.binary_join_element_wise(spellings, numbers, b"|").unique()
    spelled = pc.replace_substring_regex(pairs, r"[.,]0*\|", "|")
    return len(numbers.unique()) < len(spelled.unique())


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def is_number(text: str) -> bool:
    return any(style.fullmatch(text) for style in _STYLES.values())

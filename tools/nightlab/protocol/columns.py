"""Turning the columns of a CSV file that hold numbers into numbers, without guessing."""

import math
import re
from typing import Any

from nightlab.contract.errors import LabError

_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"))


def _style(point: str, separators: str) -> re.Pattern[str]:
    """Numbers with this decimal mark. A leading zero, as in 007, makes a code and no number."""
    whole = rf"0|[1-9]\d{{0,300}}|[1-9]\d{{0,2}}(?:[{separators}]\d{{3}}){{1,9}}"
    mantissa = rf"(?:{whole})(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(rf"[-+−]?(?:(?:{mantissa})(?:[eE][-+]?\d+)?|[Ii]nf(?:inity)?)", re.ASCII)


_SPACES = " \xa0\u202f'’"
_STYLES = {".": _style(".", "," + _SPACES), ",": _style(",", "." + _SPACES)}
_NUMBER_OR_CODE = re.compile(rf"[-+−]?[0-9.,{_SPACES}]+(?:[eE][-+]?[0-9]+)?")
_SPREADSHEET_FORM = re.compile(r"#[A-Z/0]+[!?]|\([\d.,]+\)|[\d.,]+-")


def typed(
    table: dict[str, list[str]], lines: list[int], delimiter: str, name: str
) -> dict[str, list[Any]]:
    """A column is of numbers if every cell is a number or missing. Otherwise it stays text."""
    marks = {column: _possible_marks(cells) for column, cells in table.items()}
    certain = {next(iter(possible)) for possible in marks.values() if len(possible) == 1}
    result: dict[str, list[Any]] = {}
    for column, cells in table.items():
        if not marks[column]:
            _refuse_strays(dict(zip(lines, cells, strict=True)), column, name)
            result[column] = cells
            continue
        mark = _mark(cells, marks[column], certain, delimiter)
        if mark is None:
            line = next(n for n, cell in zip(lines, cells, strict=True) if re.search("[.,]", cell))
            raise LabError(
                f"has numbers in the column `{column}` whose comma or point could be a decimal "
                "mark or a separator. Save them with a decimal point and no separators, "
                "or use JSON Lines.",
                name,
                line,
            )
        result[column] = _numbers(cells, mark)
        for line, number in zip(lines, result[column], strict=True):
            if isinstance(number, float) and math.isinf(number):
                raise LabError(f"has an infinite number in the column `{column}`.", name, line)
    return result


def _refuse_strays(cells: dict[int, str], column: str, name: str) -> None:
    """A few odd cells would turn a whole column of numbers into text, and nobody would notice."""
    present = [line for line, cell in cells.items() if cell.lower() not in _MISSING]
    strays = [line for line in present if not _NUMBER_OR_CODE.fullmatch(cells[line])]
    from_spreadsheet = all(_SPREADSHEET_FORM.fullmatch(cells[line]) for line in strays)
    if 0 < len(strays) < len(present) and (from_spreadsheet or len(strays) <= len(present) / 50):
        raise LabError(
            f"has a cell that is no plain number in the column `{column}`, whose other cells are. "
            "Correct or empty it. If the column is meant as text, use JSON Lines.",
            name,
            strays[0],
        )


def _possible_marks(cells: list[str]) -> set[str]:
    """The decimal marks under which the whole column reads as numbers."""
    present = {cell for cell in set(cells) if cell.lower() not in _MISSING}
    return {
        mark for mark, style in _STYLES.items() if present and all(map(style.fullmatch, present))
    }


def _mark(cells: list[str], possible: set[str], certain: set[str], delimiter: str) -> str | None:
    """The column's decimal mark, or None if that is in doubt. `certain` is other columns' marks."""
    if possible == {"."}:
        return "."
    has_comma = any("," in cell for cell in cells)
    if possible == {","}:
        # Where commas part the cells, "1,2" is as likely a list as a number.
        return "," if delimiter != "," else None
    if not has_comma:
        return None if "," in certain and any("." in cell for cell in cells) else "."
    return "," if certain == {","} else None


def _numbers(cells: list[str], mark: str) -> list[Any]:
    plain = str.maketrans({**dict.fromkeys(".," + _SPACES), mark: ".", "−": "-"})
    texts = {cell: cell.translate(plain) for cell in set(cells) if cell.lower() not in _MISSING}
    kind = int if all(text.lstrip("+-").isdigit() for text in texts.values()) else float
    numbers = {cell: kind(text) for cell, text in texts.items()}
    return [numbers.get(cell) for cell in cells]

"""CSV and TSV. `csv` parts the cells; the target's name tells which row is the header."""

import csv
import math
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

from nightlab.contract.errors import LabError
from nightlab.protocol.schema import Data
from nightlab.protocol.spelling import composed, folded
from nightlab.protocol.tables import columns, limits, names
from nightlab.record.strict_json import Json

MAX_TITLE_LINES = 100

_TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt|totale|mean|average|итого|合计|合計|합계")


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]


def read(content: bytes, data: Data) -> dict[int, Json]:
    csv.field_size_limit(limits.MAX_BYTES)
    lines = limits.lines(content, data.path)
    header = _header(lines[: MAX_TITLE_LINES + 1], data)
    limits.check(len(header.cells), limits.MAX_COLUMNS, "columns", data.path, header.line)
    limits.check(content.count(header.delimiter.encode()), limits.MAX_VALUES, "values", data.path)
    names.refuse_twins(header.cells, data, header.line)
    rows = _body(lines, header, data)
    table = _named_columns(header, list(rows.values()), data)
    _refuse_totals(table, max(rows, default=0), data)
    typed = columns.typed(table, list(rows), header.delimiter, data.path)
    _refuse_sums(typed, max(rows, default=0), data)
    return {
        line: dict(zip(typed, values, strict=True))
        for line, values in zip(rows, zip(*typed.values(), strict=True), strict=True)
    }


def _rows(
    lines: list[str], delimiter: str, data: Data, *, line: int = 1, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each row from `line` on that is not blank, with the line on which it starts."""
    # `csv` takes spaces after a closing quote for a fault.
    spaced = re.compile(rf'(?<!")("(?:"")*+) ++(?=[{delimiter}]|$)')
    tight = (spaced.sub(r"\1", each) if '" ' in each else each for each in lines[line - 1 :])
    ended = (each + "\n" for each in tight)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)
    first = line
    try:
        for row in reader:
            if any(row) and any(cells := [composed(cell.strip()) for cell in row]):
                yield line, cells
            line = first + reader.line_num
    except csv.Error:
        message = 'has a quote that is not closed, or text after one. Write " in a cell as "".'
        raise LabError(message, data.path, line) from None


def _header(top: list[str], data: Data) -> _Header:
    """The first row that names the target and another column. A title may name it too."""
    target, found = folded(data.target), []
    for delimiter in ",;\t|":
        limits.check("".join(top).count(delimiter), limits.MAX_VALUES, "values", data.path)
        rows = [*_rows(top, delimiter, data, strict=False), (0, [])]
        for (line, cells), (_, below) in pairwise(rows):
            if sum(map(bool, cells)) > 1:
                heads_a_table = _fits(below, cells) and all(map(_is_named, cells[1:], below[1:]))
                rank = (target not in map(folded, cells), not heads_a_table, line, -len(cells))
                found.append((rank, _Header(line, delimiter, cells)))
    if not found:
        raise LabError(
            "needs a header row with the target and another column, parted by commas, "
            f"semicolons or tabs, and under at most {MAX_TITLE_LINES} lines.",
            data.path,
        )
    (unnamed, *_), header = min(found)
    if unnamed:
        raise names.missing("target", data, header.cells)
    # If the true header's first row is faulty, a repeat of it must not make a title of all above.
    naming = (each for (unnamed, *_), each in found if not unnamed and all(each.cells[1:]))
    shape = header.delimiter, len(header.cells)
    return min([header, *(each for each in naming if (each.delimiter, len(each.cells)) == shape)])


def _is_named(name: str, cell: str) -> bool:
    return bool(name or not cell)


def _fits(cells: list[str], header: list[str]) -> bool:
    return not any(cells[len(header) :]) and not any(header[len(cells) :])


def _body(lines: list[str], header: _Header, data: Data) -> dict[int, list[str]]:
    rows: dict[int, list[str]] = {}
    width = len(header.cells)
    for line, cells in islice(_rows(lines, header.delimiter, data, line=header.line), 1, None):
        if not _fits(cells, header.cells):
            raise LabError(
                f"has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, but the header has "
                f"{width}. Quote cells that hold the delimiter, and delete notes and totals.",
                data.path,
                line,
            )
        # Files that were joined end to end repeat their header, and its byte-order mark.
        if [cells[0].removeprefix("\ufeff").strip('"'), *cells[1:]] != header.cells:
            rows[line] = (cells + [""] * (width - len(cells)))[:width]
            limits.check(len(rows), limits.MAX_ROWS, "rows", data.path)
            limits.check(len(rows) * width, limits.MAX_VALUES, "values", data.path)
    return rows


def _named_columns(header: _Header, rows: list[list[str]], data: Data) -> dict[str, list[str]]:
    table = {}
    for index, name in enumerate(header.cells):
        cells = [row[index] for row in rows]
        if name:
            table[name] = cells
        elif index and any(cells):  # a first column with no name is a data frame's index
            message = f"has no name for column {index + 1}. Give it one."
            raise LabError(message, data.path, header.line)
    return table


def _refuse_totals(table: dict[str, list[str]], line: int, data: Data) -> None:
    """A last row that calls itself a total, as no other row does."""
    first = next((cells for cells in table.values() if cells and cells[-1]), None)
    if first and _TOTAL.fullmatch(folded(first[-1]).rstrip(": ")) and first.count(first[-1]) == 1:
        raise _totals_row(line, data)


def _refuse_sums(table: dict[str, list[Any]], line: int, data: Data) -> None:
    """A last row, in any language, whose target is the sum of those above it."""
    *above, last = next(v for k, v in table.items() if folded(k) == folded(data.target)) or [None]
    amounts = [abs(each) for each in above if isinstance(each, int | float) and each]
    is_number = isinstance(last, int | float)
    if len(amounts) >= 5 and is_number and math.isclose(abs(last), sum(amounts), rel_tol=1e-3):
        raise _totals_row(line, data)


def _totals_row(line: int, data: Data) -> LabError:
    message = "looks like a row of totals. Delete it, or if it is data, move it up from the end."
    return LabError(message, data.path, line)

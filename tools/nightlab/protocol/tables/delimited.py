"""CSV and TSV: from lines to named columns, without titles, repeated headers or totals."""

import csv
import math
import re
from itertools import islice
from typing import Any

from nightlab.contract.errors import LabError
from nightlab.contract.rules import CHECKED_TABLES
from nightlab.protocol.schema import Data
from nightlab.protocol.spelling import folded
from nightlab.protocol.tables import Merged, columns, headers, limits, names, quotes
from nightlab.protocol.tables.headers import Header
from nightlab.protocol.tables.quotes import Quoting
from nightlab.record.strict_json import Json

_TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt|totale|mean|average|итого|合计|合計|합계")


def read(content: bytes, data: Data, rules: int) -> dict[int, Json]:
    csv.field_size_limit(limits.MAX_BYTES)
    lines = limits.lines(content, data.path)
    header = headers.find(lines, data)
    limits.check(len(header.cells), limits.MAX_COLUMNS, "columns", data.path, header.line)
    limits.check(content.count(header.delimiter.encode()), limits.MAX_VALUES, "values", data.path)
    if rules >= CHECKED_TABLES:
        headers.refuse_data(header, lines, data)
    if (target := header.place(data.target)) is None:
        hint = "Check the columns' names, and that the file starts with a header."
        raise names.missing("target", data.target, header.cells, data, hint)
    names.refuse_twins(header.cells, data, header.line)
    if rules >= CHECKED_TABLES:
        rows = _checked_body(lines, header, target, data)
    else:
        rows = _body(lines, header, Quoting.PADDED, data)
    table = _named_columns(header, list(rows.values()), data)
    _refuse_totals(table, max(rows, default=0), data)
    # Among numbers, a label such as None would become a missing value.
    answers = header.cells[target]
    as_text = {answers} if set(data.not_missing).intersection(table[answers]) else set()
    to_type = {name: cells for name, cells in table.items() if name not in as_text}
    typed = table | columns.typed(to_type, list(rows), header.delimiter, data.path)
    _refuse_sums(typed, max(rows, default=0), data)
    records = {
        line: dict(zip(typed, values, strict=True))
        for line, values in zip(rows, zip(*typed.values(), strict=True), strict=True)
    }
    return Merged(records) if columns.merges(table[answers], typed[answers]) else records


def _checked_body(
    lines: list[str], header: Header, target: int, data: Data
) -> dict[int, list[str]]:
    quoting = quotes.quoting_of(lines[header.line - 1 :], header.delimiter, target)
    if _has_row_names(lines, header, quoting, data):
        named = _body(lines, header._replace(cells=["", *header.cells]), quoting, data)
        return {line: cells[1:] for line, cells in named.items()}
    rows = _body(lines, header, quoting, data)
    quotes.refuse_swallowed(rows, lines, header.delimiter, header.cells, target, data.path)
    return rows


def _has_row_names(lines: list[str], header: Header, quoting: Quoting, data: Data) -> bool:
    """R's write.table starts each row with its name in quotes, and gives that column no name."""
    if not quotes.has_quoted_names(lines[header.line - 1], header.delimiter):
        return False
    rows = quotes.rows(lines, header.delimiter, data.path, line=header.line, quoting=quoting)
    seen, last_is_empty = set(), True
    for line, cells in islice(rows, 1, None):
        if len(cells) != len(header.cells) + 1 or cells[0] in seen or lines[line - 1][0] != '"':
            return False
        seen.add(cells[0])
        last_is_empty &= not cells[-1]
    return not last_is_empty


def _body(lines: list[str], header: Header, quoting: Quoting, data: Data) -> dict[int, list[str]]:
    rows: dict[int, list[str]] = {}
    width = len(header.cells)
    found = quotes.rows(lines, header.delimiter, data.path, line=header.line, quoting=quoting)
    for line, cells in islice(found, 1, None):
        if not headers.fits(cells, header.cells):
            raise _misfit(len(cells), width, line, data, is_first=not rows)
        if not header.is_repeated_by(cells):
            rows[line] = (cells + [""] * (width - len(cells)))[:width]
            limits.check(len(rows), limits.MAX_ROWS, "rows", data.path)
            limits.check(len(rows) * width, limits.MAX_VALUES, "values", data.path)
    return rows


def _misfit(cells: int, width: int, line: int, data: Data, *, is_first: bool) -> LabError:
    message = (
        f"has {cells} {'cell' if cells == 1 else 'cells'}, but the header has {width}. "
        "Quote cells that hold the delimiter or a quote, and delete notes and totals."
    )
    if is_first and cells == width + 1:
        message += " If each row starts with its name, write the file with `row.names = FALSE`."
    return LabError(message, data.path, line)


def _named_columns(header: Header, rows: list[list[str]], data: Data) -> dict[str, list[str]]:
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

"""CSV and TSV: from lines to named columns, without titles, repeated headers or totals."""

import csv
import math
import re
from array import array
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightlab.contract.errors import LabError
from nightlab.contract.rules import CHECKED_TABLES
from nightlab.protocol.settings import Data
from nightlab.protocol.spelling import folded
from nightlab.protocol.tables import cells, columns, headers, limits, names, quotes
from nightlab.protocol.tables.cells import Column, Texts
from nightlab.protocol.tables.frame import Frame
from nightlab.protocol.tables.headers import Header
from nightlab.protocol.tables.lines import TextLines
from nightlab.protocol.tables.lines import read as read_lines
from nightlab.protocol.tables.quotes import Body, Quoting

_BATCH_CELLS = 2**16
_FEWEST_BATCH_ROWS = 64
_TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt|totale|mean|average|итого|合计|合計|합계")


def read(content: bytes, data: Data, rules: int) -> Frame:
    header, target, body = _parse(content, data, rules)
    table, lines = _named_columns(header, body.columns, data), body.lines
    del body  # so that typing can free each column in turn
    if not len(lines):
        return Frame({}, lines)
    _refuse_totals(table, int(lines[-1]), data)
    order, answers = list(table), header.cells[target]
    written, typed = table[answers], {}
    # Among numbers, a label such as None would become a missing value.
    if data.not_missing and set(data.not_missing).intersection(written.unique().to_pylist()):
        typed[answers] = cells.of_array(table.pop(answers))
    typed.update(columns.typed(table, lines, header.delimiter, data.path))
    typed = {name: typed[name] for name in order}
    _refuse_sums(typed, int(lines[-1]), data)
    return Frame(typed, lines, columns.merges(written, typed[answers]))


def _parse(content: bytes, data: Data, rules: int) -> tuple[Header, int, Body]:
    """The header, the target's place in it, and all below it."""
    csv.field_size_limit(limits.MAX_BYTES)
    lines = read_lines(content, data.path)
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
        return header, target, _checked_body(lines, header, target, data)
    return header, target, _body(lines, header, Quoting.PADDED, data)


def _checked_body(lines: TextLines, header: Header, target: int, data: Data) -> Body:
    quoting = quotes.quoting_of(lines[header.line - 1 :], header.delimiter, target)
    if _has_row_names(lines, header, quoting, data):
        named = _body(lines, header._replace(cells=["", *header.cells]), quoting, data)
        return named._replace(columns=named.columns[1:])
    body = _body(lines, header, quoting, data)
    quotes.refuse_swallowed(body, lines, header.delimiter, header.cells, target, data.path)
    return body


def _has_row_names(lines: TextLines, header: Header, quoting: Quoting, data: Data) -> bool:
    """R's write.table starts each row with its name in quotes, and gives that column no name."""
    if not quotes.has_quoted_names(lines[header.line - 1], header.delimiter):
        return False
    rows = quotes.rows(lines, header.delimiter, data.path, line=header.line, quoting=quoting)
    seen, last_is_empty = set(), True
    for line, row in islice(rows, 1, None):
        if len(row) != len(header.cells) + 1 or row[0] in seen or lines[line - 1][0] != '"':
            return False
        seen.add(row[0])
        last_is_empty &= not row[-1]
    return not last_is_empty


def _body(lines: TextLines, header: Header, quoting: Quoting, data: Data) -> Body:
    width, starts, batch = len(header.cells), array("q"), list[str]()
    most = min(limits.MAX_ROWS, limits.MAX_VALUES // width)
    full = max(_BATCH_CELLS, _FEWEST_BATCH_ROWS * width)
    pieces: list[list[Texts]] = [[] for _ in range(width)]

    def hand_over() -> None:
        for place, column in enumerate(pieces):
            column.append(pa.array(batch[place::width], pa.string()))
        batch.clear()

    found = quotes.rows(lines, header.delimiter, data.path, line=header.line, quoting=quoting)
    for line, row in islice(found, 1, None):
        if len(row) != width and not headers.fits(row, header.cells):
            raise _misfit(len(row), width, line, data, is_first=not starts)
        if header.is_repeated_by(row):
            continue
        starts.append(line)
        batch += row if len(row) == width else (row + [""] * width)[:width]
        if len(starts) > most:
            limits.check(len(starts), limits.MAX_ROWS, "rows", data.path)
            limits.check(len(starts) * width, limits.MAX_VALUES, "values", data.path)
        if len(batch) >= full:
            hand_over()
    hand_over()
    pieces.reverse()
    return Body([pa.concat_arrays(pieces.pop()) for _ in range(width)], np.array(starts, np.intp))


def _misfit(count: int, width: int, line: int, data: Data, *, is_first: bool) -> LabError:
    message = (
        f"has {count} {'cell' if count == 1 else 'cells'}, but the header has {width}. "
        "Quote cells that hold the delimiter or a quote, and delete notes and totals."
    )
    if is_first and count == width + 1:
        message += " If each row starts with its name, write the file with `row.names = FALSE`."
    return LabError(message, data.path, line)


def _named_columns(header: Header, body: list[Texts], data: Data) -> dict[str, Texts]:
    table = {}
    for index, (name, column) in enumerate(zip(header.cells, body, strict=True)):
        if name:
            table[name] = column
        elif index and cells.content_of(column):  # a first one with no name is a data frame's index
            message = f"has no name for column {index + 1}. Give it one."
            raise LabError(message, data.path, header.line)
    return table


def _refuse_totals(table: dict[str, Texts], line: int, data: Data) -> None:
    """A last row that calls itself a total, as no other row does."""
    for column in table.values():
        if last := column[-1].as_py():
            is_alone = cells.mask(pc.equal(column, last)).sum() == 1
            if is_alone and _TOTAL.fullmatch(folded(last).rstrip(": ")):
                raise _totals_row(line, data)
            return


def _refuse_sums(table: dict[str, Column], line: int, data: Data) -> None:
    """A last row, in any language, whose target is the sum of those above it."""
    target = next(column for name, column in table.items() if folded(name) == folded(data.target))
    *above, last = cells.values(target)
    amounts = [abs(each) for each in above if isinstance(each, int | float) and each]
    is_number = isinstance(last, int | float)
    if len(amounts) >= 5 and is_number and math.isclose(abs(last), sum(amounts), rel_tol=1e-3):
        raise _totals_row(line, data)


def _totals_row(line: int, data: Data) -> LabError:
    message = "looks like a row of totals. Delete it, or if it is data, move it up from the end."
    return LabError(message, data.path, line)

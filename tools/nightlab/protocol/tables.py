"""Reading a data file as records. Agents may see these messages, so none quotes a cell."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

from nightlab.contract.errors import LabError
from nightlab.protocol import columns
from nightlab.protocol.schema import Data
from nightlab.record import strict_json
from nightlab.record.strict_json import Json

MAX_BYTES = 128 * 2**20
MAX_ROWS = 1_000_000
MAX_VALUES = 20_000_000
MAX_TITLE_ROWS = 50

Records = dict[int, Json]
"""By line, or in a .npz file by position from 1."""


def reader_for(suffix: str, data: Data) -> Callable[[bytes, Data], Records]:
    readers = {".csv": _csv, ".tsv": _csv, ".jsonl": _json_lines, ".ndjson": _json_lines}
    if reader := (readers | {".npz": _npz}).get(suffix.lower()):
        return reader
    raise LabError("must be a .csv, .tsv, .jsonl or .npz file. Export it as one.", data.path)


def no_such_column(key: str, data: Data, names: list[str]) -> LabError:
    column = getattr(data, key)
    by_folded = {name.casefold(): name for name in names}
    nearest = get_close_matches(column.casefold(), by_folded, n=1, cutoff=0.75)
    hint = f"Did you mean `{by_folded[nearest[0]]}`?" if nearest else "Check the columns' names."
    return LabError(f"has no column `{column}`, which `data.{key}` names. {hint}", data.path)


def _text(content: bytes, data: Data) -> io.StringIO:
    try:
        return io.StringIO(content.decode("utf-8-sig"), newline=None)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise LabError("is not UTF-8 text. Save it as UTF-8.", data.path, line) from None


def _check_size(rows: int, values: int, data: Data) -> None:
    if rows > MAX_ROWS or values > MAX_VALUES:
        message = f"has more than {MAX_ROWS:,} rows or {MAX_VALUES:,} values. Use a sample of it."
        raise LabError(message, data.path)


def _json_lines(content: bytes, data: Data) -> Records:
    records: Records = {}
    for number, line in enumerate(_text(content, data), 1):
        if line.strip():
            try:
                records[number] = strict_json.parse_object(line, data.path)
            except LabError:
                message = "is not one JSON object, with finite numbers and on a line of its own."
                raise LabError(message, data.path, number) from None
            _check_size(len(records), 0, data)
    return records


def _csv(content: bytes, data: Data) -> Records:
    csv.field_size_limit(MAX_BYTES)
    text = _text(content, data)
    delimiter, header_line, header = _header(text, data)
    rows: dict[int, list[str]] = {}
    for line, cells in _rows(text, delimiter, data, strict=True):
        # Files that were joined end to end repeat their header.
        if line > header_line and cells != header:
            rows[line] = _fitted(cells, header, line, data)
            _check_size(len(rows), len(rows) * len(header), data)
    table = _named_columns(header, list(rows.values()), header_line, data)
    typed = columns.typed(table, list(rows), delimiter, data.path)
    return {
        line: dict(zip(typed, values, strict=True))
        for line, values in zip(rows, zip(*typed.values(), strict=True), strict=True)
    }


def _rows(
    text: io.StringIO, delimiter: str, data: Data, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it starts."""
    text.seek(0)
    # Spaces at the end of a line would be a fault after a closing quote.
    lines = (re.sub(r'" +$', '"', line) if '" ' in line else line for line in text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        message = 'has a quote that is not closed, or text after one. Write " in a cell as "".'
        raise LabError(message, data.path, line) from None


def _header(text: io.StringIO, data: Data) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the first row that names the target and another column."""
    tops = [
        (line, -len(cells), delimiter, cells)
        for delimiter in ",;\t|"
        for line, cells in islice(_rows(text, delimiter, data, strict=False), MAX_TITLE_ROWS)
        if sum(map(bool, cells)) > 1
    ]
    for line, _, delimiter, cells in sorted(tops):
        if data.target.casefold() in map(str.casefold, cells):
            return delimiter, line, cells
    if not tops:
        raise LabError("needs a header row with the target and another column.", data.path)
    raise no_such_column("target", data, min(tops)[3])


def _fitted(cells: list[str], header: list[str], line: int, data: Data) -> list[str]:
    if any(cells[len(header) :]) or any(header[len(cells) :]):
        raise LabError(
            f"has {len(cells)} cells, but the header has {len(header)}. "
            "Quote cells that hold the delimiter, and delete notes and totals.",
            data.path,
            line,
        )
    return (cells + [""] * len(header))[: len(header)]


def _named_columns(
    header: list[str], rows: list[list[str]], line: int, data: Data
) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    named = (data.target, data.group, data.order)
    respelled = {name.casefold(): name for name in named if name and name not in header}
    for index, written in enumerate(header):
        name = respelled.get(written.casefold(), written)
        cells = [row[index] for row in rows]
        if name in table:
            raise LabError(f"has two columns named `{name}`. Rename one.", data.path, line)
        if name:
            table[name] = cells
        elif index and any(cells):  # a first column with no name is a data frame's index
            raise LabError(f"has no name for column {index + 1}. Give it one.", data.path, line)
    return table


def _npz(content: bytes, data: Data) -> Records:
    arrays = _arrays(content, data)
    if len({array.shape[:1] for array in arrays.values()}) != 1 or not all(
        array.ndim for array in arrays.values()
    ):
        shapes = ", ".join(f"`{name}` {array.shape}" for name, array in arrays.items())
        raise LabError(f"needs arrays of one length, an entry a row. It has: {shapes}.", data.path)
    _check_size(max(map(len, arrays.values())), sum(a.size for a in arrays.values()), data)
    table = [_listed(name, array, data) for name, array in arrays.items()]
    rows = zip(*table, strict=True)
    return {number: dict(zip(arrays, row, strict=True)) for number, row in enumerate(rows, 1)}


def _arrays(content: bytes, data: Data) -> dict[str, Any]:
    import numpy as np  # slow to import, and only this format needs it

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > 2 * MAX_BYTES:
                raise LabError(f"unpacks to more than {2 * MAX_BYTES // 2**20} MB.", data.path)
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays.files}
    except (zipfile.BadZipFile, zlib.error, ValueError, OSError, EOFError, MemoryError):
        message = "is damaged or holds pickled objects. Save plain arrays with numpy.savez."
        raise LabError(message, data.path) from None


def _listed(name: str, array: Any, data: Data) -> list[Any]:
    import numpy as np

    if array.dtype.kind == "f" and not np.isinf(array).any():
        array = np.where(np.isnan(array), np.array(None), array.astype(float))
    elif array.dtype.kind == "M":
        array = array.astype(str)
    elif array.dtype.kind not in "biuU":
        message = f"needs finite numbers, Unicode text or dates in the array `{name}`."
        raise LabError(message, data.path)
    return list(array.tolist())

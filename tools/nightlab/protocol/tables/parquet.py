"""Parquet. A column becomes what JSON has for its type."""

import json
import math
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from nightlab.contract.errors import LabError
from nightlab.protocol.settings import Data
from nightlab.protocol.tables import cells, limits, names
from nightlab.protocol.tables.cells import Column
from nightlab.protocol.tables.frame import Frame

_BATCH_ROWS = 1024


def read(content: bytes, data: Data, _rules: int) -> Frame:
    table = _table(content, data)
    columns = {name: cells.of(values) for name, values in _range_index(table)}
    unread = list(zip(table.column_names, table.columns, strict=True))[::-1]
    del table  # so that no column is held in both forms for long
    while unread:
        name, chunks = unread.pop()
        columns[name] = _column(name, chunks, data)
    return Frame.by_position(columns)


def _table(content: bytes, data: Data) -> Any:
    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        names.refuse_twins(file.schema_arrow.names, data)
        _check_footer(file.metadata, data.path)
        # Runs and dictionaries make a file small whatever it holds, so count while unpacking.
        schema = pa.schema(map(_decoded, file.schema_arrow), file.schema_arrow.metadata)
        batches, size = [], 0
        for packed in file.iter_batches(_BATCH_ROWS, use_threads=False):
            batch = packed.cast(schema)
            limits.check_unpacked(size := size + batch.nbytes, data.path)
            batches.append(batch)
        return pa.Table.from_batches(batches, schema)
    except (pa.ArrowException, OSError, ValueError):
        message = "is damaged, encrypted or no Parquet file. Write it again, or export it as CSV."
        raise LabError(message, data.path) from None


def _decoded(field: Any) -> Any:
    """A column of categories takes the type of their values."""
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


def _check_footer(footer: Any, file: str) -> None:
    limits.check(footer.num_rows, limits.MAX_ROWS, "rows", file)
    limits.check(footer.num_columns, limits.MAX_COLUMNS, "columns", file)
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    limits.check(sum(chunk.num_values for chunk in chunks), limits.MAX_VALUES, "values", file)
    limits.check_unpacked(sum(chunk.total_uncompressed_size for chunk in chunks), file)


def _range_index(table: Any) -> Iterator[tuple[str, list[Any]]]:
    """pandas stores an evenly spaced index, such as of years, as a note and not as a column."""
    try:
        note = json.loads((table.schema.metadata or {})[b"pandas"])
        for index in note["index_columns"]:
            if isinstance(index, dict) and index["name"] is not None:
                values = range(index["start"], index["stop"], index["step"])
                if len(values) == table.num_rows:  # or else the rows were filtered since
                    yield str(index["name"]), list(values)
    except (KeyError, TypeError, ValueError):
        return


def _column(name: str, chunks: Any, data: Data) -> Column:
    try:
        return _cells(chunks.combine_chunks())
    except (pa.ArrowException, ValueError, OverflowError, KeyError, TypeError):
        raise LabError(
            f"needs finite numbers, text, dates, or lists or records of them in the column "
            f"`{name}`. Drop it. For images or other bytes, give file names, and grant their "
            "folder under `trial.read`.",
            data.path,
        ) from None


def _cells(array: Any) -> Column:
    kind = array.type
    if pa.types.is_float32(kind):  # 0.1, as in a CSV file, and not 0.10000000149
        return _cells(array.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_float64(kind):
        return cells.of_array(pc.if_else(pc.is_nan(array), None, array))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        array.validate(full=True)
        return cells.of_array(array.cast(pa.string()))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return cells.of_array(array)
    if pa.types.is_temporal(kind):
        different, codes = cells.encoded(array)
        return cells.of(_listed(different)).take(codes)
    return cells.of(_listed(array))


def _listed(array: Any) -> list[Any]:
    kind = array.type
    # Python's times end at the microsecond.
    if pa.types.is_timestamp(kind):
        return _times(array.cast(pa.timestamp("us", kind.tz), safe=False).to_pylist())
    if pa.types.is_duration(kind) or pa.types.is_time64(kind):
        coarser = pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
        array = array.cast(coarser, safe=False)
    return list(map(_plain, array.to_pylist(maps_as_pydicts="strict" if kind.num_fields else None)))


def _times(times: list[datetime | None]) -> list[str | None]:
    """As pandas writes them in a CSV file, so that a row is the same in both."""
    are_dates = all(each.timetz() == time() for each in times if each)
    return [str(each.date() if are_dates else each) if each else None for each in times]


def _plain(value: Any) -> Any:
    match value:
        case float() if math.isinf(value):
            raise ValueError(value)
        case float() if math.isnan(value):
            return None
        case None | int() | float() | str():
            return value
        case list():
            return list(map(_plain, value))
        case dict():
            return {str(_plain(key)): _plain(item) for key, item in value.items()}
        case bytes() if b"\0" not in value:
            return value.decode()  # Hive and Impala do not mark their text as such
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case timedelta():
            return value.total_seconds()
        case date() | time() | UUID():
            return str(value)
    raise TypeError(type(value))

"""Carrying what is known of rows across a change of the data's columns.

Following a row takes a checksum of each of its cells. Those could give reserved rows away, so they
stay in git's private folder, and a clone makes its own from the data file.
"""

import json
import zlib
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import DataSplit
from nightlab.judge.checks.lineage import Cells, RowMatch, trace
from nightlab.protocol import data
from nightlab.protocol.data import Table
from nightlab.protocol.schema import Data
from nightlab.record import files, strict_json
from nightlab.record.store import Record


def cells_of(table: Table, source: Data) -> Cells:
    rows = {row.fingerprint: data.cells(row.values, source.target) for row in table.rows}
    columns = list(dict.fromkeys(name for cells in rows.values() for name in cells))
    return Cells(columns, {
        row: [zlib.crc32(ascii(cells.get(name)).encode()) for name in columns]
        for row, cells in rows.items()
    })  # fmt: skip


def columns_digest(cells: Cells) -> str:
    return files.sha256(strict_json.line(sorted(cells.columns)))[:16]


def _path(record: Record, split: DataSplit) -> Path:
    name = f"{split.sha256[:16]}-{split.columns}.json"
    return record.git.private / "cells" / name


def is_kept(record: Record, split: DataSplit) -> bool:
    return _path(record, split).exists()


def _agreement(record: Record, split: DataSplit) -> Path:
    return _path(record, split).with_suffix(".agreed")


def note_agreement(record: Record, split: DataSplit) -> None:
    """Today's rules gave the very rows that earlier ones gave for this split."""
    files.replace(_agreement(record, split), b"")


def has_agreed(record: Record, split: DataSplit) -> bool:
    return _agreement(record, split).exists()


def _kept(record: Record, split: DataSplit) -> Cells | None:
    path = _path(record, split)
    return Cells(**json.loads(path.read_bytes())) if path.exists() else None


def keep(record: Record, split: DataSplit, cells: Cells, before: DataSplit | None = None) -> None:
    """Rows that have left the file since the split `before` are kept, in case they come back."""
    same_columns = before and before.columns == split.columns
    if before and same_columns and (old := _kept(record, before)):
        places = [old.columns.index(name) for name in cells.columns]
        cells = Cells(cells.columns, {**old.keys(places), **cells.rows})
    path = _path(record, split)
    files.replace(path, strict_json.line({"columns": cells.columns, "rows": cells.rows}))
    # The split before stays too, in case this one never reaches the record.
    for stale in set(path.parent.iterdir()) - {path, _path(record, before or split)}:
        stale.unlink(missing_ok=True)


def match(record: Record, last: DataSplit, cells: Cells, source: Data) -> RowMatch:
    """How the rows now stand to those of the last split. It refuses rather than guess."""
    if last.columns == columns_digest(cells):
        return RowMatch({}, {})  # a row keeps its fingerprint
    fault = "has other columns than before, and the lab cannot tell which rows were already seen"
    if (old := _kept(record, last)) is None:
        remedy = "Put the earlier file back and run `lab power`, so that this clone knows it first"
    elif (found := trace(old, cells)) is None:
        remedy = "Change the columns and the rows in two steps, with `lab run smoke` after each"
    else:
        return found
    raise LabError(f"{fault}. {remedy}.", source.path)

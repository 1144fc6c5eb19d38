"""Carrying what is known of rows across a change of the data's columns.

Following a row takes a checksum of each of its cells. Those could give reserved rows away, so they
stay in git's private folder, and a clone makes its own from the data file.
"""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import DataSplit
from nightlab.judge.checks.lineage import NO_MATCH, Cells, RowMatch, trace
from nightlab.protocol.fingerprints import Fingerprints, from_hex
from nightlab.protocol.settings import Data
from nightlab.record import files, strict_json
from nightlab.record.store import Record

if TYPE_CHECKING:
    from nightlab.protocol.tables.table import Table


def _cells(table: Table, source: Data) -> Cells:
    return Cells(table.content, table.distinct, table.checksums(source.target))


def columns_digest(table: Table) -> str:
    return files.sha256(strict_json.line(sorted(table.content)))[:16]


def _paths(record: Record, split: DataSplit) -> tuple[Path, Path]:
    """Where its cells are kept, and where release 1.5 kept them."""
    path = record.git.private / "cells" / f"{split.sha256[:16]}-{split.columns}.npz"
    return path, path.with_suffix(".json")


def is_kept(record: Record, split: DataSplit) -> bool:
    return any(map(Path.exists, _paths(record, split)))


def _agreement(record: Record, split: DataSplit) -> Path:
    return _paths(record, split)[0].with_suffix(".agreed")


def note_agreement(record: Record, split: DataSplit) -> None:
    """Today's rules gave the very rows that earlier ones gave for this split."""
    files.replace(_agreement(record, split), b"")


def has_agreed(record: Record, split: DataSplit) -> bool:
    return _agreement(record, split).exists()


def _kept(record: Record, split: DataSplit) -> Cells | None:
    path, as_json = _paths(record, split)
    if path.exists():
        with np.load(path) as kept:
            return Cells(kept["columns"].tolist(), kept["rows"], kept["checksums"])
    if as_json.exists():
        found = json.loads(as_json.read_bytes())
        checksums = np.array(list(found["rows"].values()), np.uint32)
        return Cells(found["columns"], from_hex(found["rows"]), checksums)
    return None


def keep(
    record: Record, split: DataSplit, table: Table, source: Data, before: DataSplit | None = None
) -> None:
    """Rows that have left the file since the split `before` are kept, in case they come back."""
    if record.is_only_rehearsed(split):
        return
    cells = _cells(table, source)
    rows, checksums = cells.rows, cells.checksums
    if before and before.columns == split.columns and (old := _kept(record, before)):
        gone, places = ~Fingerprints(rows).holds(old.rows), map(old.columns.index, cells.columns)
        rows = np.append(old.rows[gone], rows)
        checksums = np.vstack([old.checksums[gone][:, list(places)], checksums])
    path, packed = _paths(record, split)[0], io.BytesIO()
    np.savez(packed, columns=np.array(cells.columns, str), rows=rows, checksums=checksums)
    files.replace(path, packed.getvalue())
    # The split before stays too, in case this one never reaches the record.
    for stale in set(path.parent.iterdir()) - {path, *_paths(record, before or split)}:
        stale.unlink(missing_ok=True)


def match(record: Record, last: DataSplit, table: Table, source: Data) -> RowMatch:
    """How the rows now stand to those of the last split. It refuses rather than guess."""
    if last.columns == columns_digest(table):
        return NO_MATCH  # a row keeps its fingerprint
    fault = "has other columns than before, and the lab cannot tell which rows were already seen"
    if (old := _kept(record, last)) is None:
        remedy = "Put the earlier file back and run `lab power`, so that this clone knows it first"
    elif (found := trace(old, _cells(table, source))) is None:
        remedy = "Change the columns and the rows in two steps, with `lab run smoke` after each"
    else:
        return found
    raise LabError(f"{fault}. {remedy}.", source.path)

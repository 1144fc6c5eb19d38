"""The project's data on the record: which rows are open, which reserved, and which used up."""

import functools
import math
import os
import secrets
from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from nightlab.contract import layout
from nightlab.judge.lineage import Cells
from nightlab.machine import current, lineage
from nightlab.machine.lab import Lab
from nightlab.machine.split_seed import first_split_seed
from nightlab.protocol import data, splits
from nightlab.protocol.data import Row, Table
from nightlab.protocol.schema import Data
from nightlab.protocol.splits import Split
from nightlab.record import files, strict_json
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.view import View
from nightlab.trials.spec import Inputs


@dataclass(frozen=True)
class Rows:
    source: Data
    table: Table
    split: Split
    used: frozenset[str] = frozenset()
    """The reserved rows that a seal has taken."""

    @cached_property
    def open(self) -> bytes:
        return data.training_lines(splits.open_rows(self.table, self.split))

    @cached_property
    def _by_fingerprint(self) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {}
        for row in self.table.rows:
            found.setdefault(row.fingerprint, []).append(row)
        return found

    def exploratory(self, seed: int) -> Inputs:
        train, cases = splits.fold(self.table, self.source, self.split, seed)
        return Inputs(data.training_lines(train), cases, self.source.target)

    def reserved(self, block: Collection[str]) -> Inputs:
        cases = [row for fingerprint in block for row in self._by_fingerprint[fingerprint]]
        return Inputs(self.open, sorted(cases, key=lambda row: row.id), self.source.target)


@functools.lru_cache(maxsize=1)
def _load(source: Data, path: Path, _version: tuple[int, int]) -> Table:
    return data.load(source, path)


def table(record: View) -> Table | None:
    if (source := current.protocol(record).front.data) is None:
        return None
    path = data.locate(source, record.root, os.environ)
    return _load(source, path, (path.stat().st_size, path.stat().st_ctime_ns))


def recorded_split(record: View) -> Split | None:
    if (event := record.latest("data.split")) is None:
        return None
    sides = record.read_json(event)
    return Split(frozenset(sides["open"]), frozenset(sides["reserved"]))


def used(record: View, before: float = math.inf) -> frozenset[str]:
    """The fingerprints of every row that a seal has taken, whether or not its trials ever ran."""
    found: set[str] = set()
    for event in record.milestones("units.drawn", "data.split"):
        if event["seq"] >= before:
            break
        content = record.read_json(event)
        found.update(content.get("spent", ()))
        for blocks in content.get("blocks", {}).values():
            found.update(*blocks)
    return frozenset(found)


def _settings(source: Data, loaded: Table) -> Json:
    return {"sha256": loaded.sha256, **source.model_dump(exclude={"path", "per_seal"})}


def _as_recorded(record: Record, source: Data, loaded: Table) -> Rows | None:
    last, split = record.latest("data.split"), recorded_split(record)
    if not (last and split and _settings(source, loaded).items() <= last["data"].items()):
        return None
    if not lineage.is_kept(record, last):
        lineage.keep(record, last, lineage.cells_of(loaded, source))
    return Rows(source, loaded, split, used(record))


def _divided(record: Record, source: Data, loaded: Table, cells: Cells) -> Rows:
    """A row that was open, reserved or used up stays so, whatever its columns are now."""
    last, earlier, taken = record.latest("data.split"), recorded_split(record), used(record)
    if last and earlier:
        kin = lineage.kinship(record, last, cells, source)
        opened = earlier.open | kin.heirs(earlier.open)
        earlier = Split(opened, (earlier.reserved | kin.heirs(earlier.reserved)) - opened)
        taken |= kin.heirs(taken)
    seed = secrets.randbits(64) if earlier else first_split_seed(record)
    return Rows(source, loaded, splits.split(loaded, source, seed, earlier), taken)


def preview(record: Record) -> Rows | None:
    """The rows as the next trial would find them, or much like it. The record does not change."""
    source, loaded = current.protocol(record).front.data, table(record)
    if source is None or loaded is None:
        return None
    return _as_recorded(record, source, loaded) or _divided(
        record, source, loaded, lineage.cells_of(loaded, source)
    )


def current_rows(lab: Lab) -> Rows | None:
    """The data with its split, which is drawn the first time and extended when the data changes."""
    record = lab.record
    source, loaded = current.protocol(record).front.data, table(record)
    if source is None or loaded is None:
        return None
    with record.transaction() as tx:
        if rows := _as_recorded(record, source, loaded):
            return rows
        cells, last = lineage.cells_of(loaded, source), record.latest("data.split")
        rows = _divided(record, source, loaded, cells)
        number = len(record.milestones("data.split")) + 1
        path = f"{layout.run(lab.state['run'])}/split-{number}.json"
        sides = {**asdict(rows.split), "spent": rows.used - used(record)}
        tx.write_bytes(path, strict_json.line({k: sorted(v) for k, v in sides.items()}) + b"\n")
        opened = len(splits.open_rows(loaded, rows.split))
        reserved = len(loaded.rows) - opened
        event = tx.emit("data.split", f"{opened} rows are open, and {reserved} reserved", {
            **_settings(source, loaded), "columns": lineage.columns_digest(cells),
            "open": opened, "reserved": reserved, "file": path,
        })  # fmt: skip
        lineage.keep(record, event, cells, last)
    return rows


def lay_out_open_rows(lab: Lab) -> None:
    """Give sessions a copy of the open rows. The lab never reads it back."""
    if rows := current_rows(lab):
        files.replace(lab.root / layout.OPEN_ROWS, rows.open, durable=False)

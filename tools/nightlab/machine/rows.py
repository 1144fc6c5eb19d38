"""The project's data on the record: which rows are open, which reserved, and which used up."""

import functools
import os
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nightlab.contract import layout
from nightlab.machine import current
from nightlab.machine.lab import Lab
from nightlab.protocol import data, splits
from nightlab.protocol.data import Row, Table
from nightlab.protocol.schema import Data
from nightlab.protocol.splits import Split
from nightlab.record import files, strict_json
from nightlab.record.view import View
from nightlab.trials.spec import Inputs


@dataclass(frozen=True)
class Rows:
    source: Data
    table: Table
    split: Split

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
    return Split(**{side: frozenset(rows) for side, rows in record.read_json(event).items()})


def used(record: View) -> frozenset[str]:
    """The fingerprints of every row that a seal has taken, whether or not its trials ever ran."""
    draws = (record.read_json(event) for event in record.milestones("units.drawn"))
    dealt = (blocks for draw in draws for blocks in draw["blocks"].values())
    return frozenset(fingerprint for blocks in dealt for block in blocks for fingerprint in block)


def current_rows(lab: Lab) -> Rows | None:
    """The data with its split, which is drawn the first time and extended when the data changes."""
    record = lab.record
    source, loaded = current.protocol(record).front.data, table(record)
    if source is None or loaded is None:
        return None
    with record.transaction() as tx:
        settings = {"sha256": loaded.sha256, **source.model_dump(exclude={"path", "per_seal"})}
        last, split = record.latest("data.split"), recorded_split(record)
        if last and split and settings.items() <= last["data"].items():
            return Rows(source, loaded, split)
        split = splits.split(loaded, source, secrets.randbits(64), split)
        number = len(record.milestones("data.split")) + 1
        path = f"{layout.run(lab.state['run'])}/split-{number}.json"
        sides = {"open": sorted(split.open), "reserved": sorted(split.reserved)}
        tx.write_bytes(path, strict_json.line(sides) + b"\n")
        opened = len(splits.open_rows(loaded, split))
        counts = {"open": opened, "reserved": len(loaded.rows) - opened}
        msg = f"{counts['open']} rows are open, and {counts['reserved']} reserved"
        tx.emit("data.split", msg, {**settings, **counts, "file": path})
    return Rows(source, loaded, split)


def lay_out_open_rows(lab: Lab) -> None:
    """Give sessions a copy of the open rows. The lab never reads it back."""
    if rows := current_rows(lab):
        files.replace(lab.root / layout.OPEN_ROWS, rows.open, durable=False)

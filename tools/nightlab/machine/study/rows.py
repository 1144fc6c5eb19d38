"""The project's data on the record: which rows are open, which reserved, and which used up."""

import functools
import math
import os
from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from nightlab.contract import chance, layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import DataSplit, UnitsDrawn
from nightlab.contract.rules import FIRST
from nightlab.judge.checks.lineage import Cells, RowMatch
from nightlab.machine.study import current, lineage, rereading
from nightlab.machine.study.lab import Lab
from nightlab.machine.study.rereading import Rereading
from nightlab.protocol import data, splits
from nightlab.protocol.data import Row, Table
from nightlab.protocol.schema import Data, Experiment
from nightlab.protocol.splits import Split
from nightlab.record import files, strict_json
from nightlab.record.store import Record
from nightlab.record.transaction import shorten
from nightlab.record.view import View
from nightlab.trials.spec import ByRow, Inputs

_MOST_RECORDED = 10  # an event is small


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

    @property
    def order(self) -> str | None:
        """The column of time, unless the owner's groups already say which rows are alike."""
        return None if self.source.group else self.source.order

    def exploratory(self, seed: int, by_row: ByRow = "never") -> Inputs:
        train, cases = splits.fold(self.table, self.source, self.split, seed)
        return Inputs(data.training_lines(train), cases, self.source.target, by_row, self.order)

    def trying(self, experiment: Experiment, seed: int) -> Inputs:
        """For a smoke or pilot trial, which also finds out whether its scorer tells of rows."""
        return self.exploratory(seed, "if free" if experiment.units else "if cheap")

    def reserved(self, block: Collection[str], by_row: ByRow = "never") -> Inputs:
        cases = [row for fingerprint in block for row in self._by_fingerprint[fingerprint]]
        cases.sort(key=lambda row: row.id)
        return Inputs(self.open, cases, self.source.target, by_row, self.order)


@functools.lru_cache(maxsize=1)
def _load(source: Data, path: Path, rules: int, _version: tuple[int, int]) -> Table:
    return data.load(source, path, rules)


def _table(record: View, source: Data) -> Table:
    path = data.locate(source, record.root, os.environ)
    version = path.stat().st_size, path.stat().st_ctime_ns
    return _load(source, path, current.rules(record), version)


def table(record: Record) -> Table | None:
    read = _read(record)
    return read[1] if read else None


def recorded_split(record: View) -> Split | None:
    if (event := record.latest(DataSplit)) is None:
        return None
    sides = record.read_json(event)
    return Split(frozenset(sides["open"]), frozenset(sides["reserved"]))


def used(record: View, before: float = math.inf) -> frozenset[str]:
    """The fingerprints of every row that a seal has taken, whether or not its trials ever ran."""
    found: set[str] = set()
    for event in record.milestones(UnitsDrawn, DataSplit):
        if event.seq >= before:
            break
        content = record.read_json(event)
        found.update(content.get("spent", ()))
        for blocks in content.get("blocks", {}).values():
            found.update(*blocks)
    return frozenset(found)


def _left_out(loaded: Table) -> list[str]:
    return [shorten(name, 40) for name in loaded.counters.left_out[:_MOST_RECORDED]]


def _awaits_rereading(record: Record, split: DataSplit) -> bool:
    return rereading.predates(split, current.rules(record)) and not lineage.has_agreed(
        record, split
    )


def _first_reading(record: Record, source: Data) -> Table | None:
    try:
        return data.load(source, data.locate(source, record.root, os.environ), FIRST)
    except LabError:
        return None


def _read(record: Record) -> tuple[Data, Table] | None:
    """Before today's rules can refuse a file that earlier ones split, its cells are kept."""
    if (source := current.protocol(record).front.data) is None:
        return None
    last = record.latest(DataSplit)
    if last and _awaits_rereading(record, last) and not lineage.is_kept(record, last):
        first = _first_reading(record, source)
        if first and _is_of(last, source, first):
            lineage.keep(record, last, lineage.cells_of(first, source))
    return source, _table(record, source)


def _is_of(split: DataSplit, source: Data, loaded: Table) -> bool:
    then = split.sha256, split.target, split.group, split.order, split.reserve, [*split.left_out]
    now = loaded.sha256, source.target, source.group, source.order, source.reserve
    return then == (*now, _left_out(loaded))


def _as_recorded(record: Record, source: Data, loaded: Table) -> Rows | None:
    last, split = record.latest(DataSplit), recorded_split(record)
    if not (last and split and _is_of(last, source, loaded)):
        return None
    if not split.known.issuperset(row.fingerprint for row in loaded.rows):
        return None  # the same file, read otherwise
    if not lineage.is_kept(record, last):
        lineage.keep(record, last, lineage.cells_of(loaded, source))
    if _awaits_rereading(record, last):
        lineage.note_agreement(record, last)
    return Rows(source, loaded, split, used(record))


def _divided(record: Record, source: Data, loaded: Table, cells: Cells) -> Rows:
    """A row that was open, reserved or used up stays so, whatever its columns are now."""
    last, earlier, taken = record.latest(DataSplit), recorded_split(record), used(record)
    if last and earlier:
        reread = _reread(record, last, source, loaded)
        links: list[RowMatch | Rereading] = [reread]
        awaited = _awaits_rereading(record, last)
        if not (awaited and reread.is_covered_by(earlier.known)):
            links.append(lineage.match(record, last, cells, source))

        def with_successors(rows: frozenset[str]) -> frozenset[str]:
            return rows.union(*(link.successors(rows) for link in links))

        opened = with_successors(earlier.open)
        if awaited:
            opened |= reread.untraceable(earlier.known)
        earlier, taken = (
            Split(opened, with_successors(earlier.reserved) - opened),
            with_successors(taken),
        )
    seed = chance.fresh_seed(64) if earlier else _first_split_seed(record)
    return Rows(source, loaded, splits.split(loaded, source, seed, earlier), taken)


def _first_split_seed(record: Record) -> int:
    """It is kept, so that `lab check` knows which rows will stay open."""
    path = record.git.private / "split-seed"
    if not path.exists():
        files.replace(path, chance.source().randbytes(8))
    return int.from_bytes(path.read_bytes())


def _reread(record: Record, last: DataSplit, source: Data, loaded: Table) -> Rereading:
    """At every change, since a row that left the file under the first rules may come back."""
    if not rereading.predates(record.milestones(DataSplit)[0], loaded.rules):
        return Rereading([])
    if first := _first_reading(record, source):
        return rereading.reread(first, loaded)
    if _awaits_rereading(record, last):
        raise LabError(
            "has changed since an earlier nightlab split it, and the lab cannot tell which rows "
            "were already seen. Put the earlier file back and run `lab run smoke`, then change it.",
            source.path,
        )
    return Rereading([])


def preview(record: Record) -> Rows | None:
    """The rows as the next trial would find them, or much like it. The record does not change."""
    if (read := _read(record)) is None:
        return None
    source, loaded = read
    return _as_recorded(record, source, loaded) or _divided(
        record, source, loaded, lineage.cells_of(loaded, source)
    )


def current_rows(lab: Lab) -> Rows | None:
    """The data with its split, which is drawn the first time and extended when the data changes."""
    record = lab.record
    if (read := _read(record)) is None:
        return None
    source, loaded = read
    with record.transaction() as tx:
        if rows := _as_recorded(record, source, loaded):
            return rows
        cells, last = lineage.cells_of(loaded, source), record.latest(DataSplit)
        rows = _divided(record, source, loaded, cells)
        number = len(record.milestones(DataSplit)) + 1
        path = f"{layout.run(lab.state['run'])}/split-{number}.json"
        sides = {**asdict(rows.split), "spent": rows.used - used(record)}
        tx.write_bytes(path, strict_json.line({k: sorted(v) for k, v in sides.items()}) + b"\n")
        opened = len(splits.open_rows(loaded, rows.split))
        reserved = len(loaded.rows) - opened
        message = f"{opened} rows are open, and {reserved} reserved"
        if left_out := loaded.counters.left_out:
            message += f". Left out, as counting the rows: {', '.join(left_out)}"
        if doubtful := loaded.counters.doubtful:
            message += f". Kept, but may only count the rows: {', '.join(doubtful)}"
        event = tx.emit(message, DataSplit(
            sha256=loaded.sha256, target=source.target, group=source.group, order=source.order,
            reserve=source.reserve, left_out=_left_out(loaded),
            columns=lineage.columns_digest(cells), rules=loaded.rules, open=opened,
            reserved=reserved, file=path,
        ))  # fmt: skip
        lineage.keep(record, event, cells, last)
    return rows


def lay_out_open_rows(lab: Lab) -> None:
    """Give sessions a copy of the open rows. The lab never reads it back."""
    if rows := current_rows(lab):
        files.replace(lab.root / layout.OPEN_ROWS, rows.open, durable=False)

"""The project's data on the record: which rows are open, which reserved, and which used up."""

from __future__ import annotations

import math
import os
from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from operator import or_
from typing import TYPE_CHECKING

from nightlab.contract import chance, layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import DataSplit, UnitsDrawn
from nightlab.contract.rules import FIRST
from nightlab.judge.checks.lineage import RowMatch
from nightlab.machine.study import current, lineage, rereading
from nightlab.machine.study.lab import Lab
from nightlab.machine.study.rereading import Rereading
from nightlab.protocol import data, splits
from nightlab.protocol.fingerprints import Fingerprints
from nightlab.protocol.schema import Experiment
from nightlab.protocol.settings import Data
from nightlab.protocol.splits import Split
from nightlab.record import files, strict_json
from nightlab.record.store import Record
from nightlab.record.transaction import shorten
from nightlab.record.view import View
from nightlab.trials.spec import ByRow, Inputs

if TYPE_CHECKING:
    from nightlab.protocol.tables.table import Table

_MOST_RECORDED = 10  # an event is small


@dataclass(frozen=True)
class Rows:
    source: Data
    table: Table
    split: Split
    used: Fingerprints
    """The reserved rows that a seal has taken."""
    _latest_fold: dict[int, Inputs] = field(default_factory=dict, compare=False)
    """By its seed. Arms, and pairs of seeds, ask for the same one in turn."""

    @cached_property
    def open(self) -> bytes:
        return self.table.among(self.split.open).training_lines()

    @property
    def open_count(self) -> int:
        return int(self.table.is_among(self.split.open).sum())

    @property
    def order(self) -> str | None:
        """The column of time, unless the owner's groups already say which rows are alike."""
        return None if self.source.group else self.source.order

    def exploratory(self, seed: int, by_row: ByRow = "never") -> Inputs:
        if (fold := self._latest_fold.get(seed)) is None:
            self._latest_fold.clear()
            train, cases = splits.fold(self.table, self.source, self.split, seed)
            fold = Inputs(train.training_lines(), cases, self.source.target, order=self.order)
            self._latest_fold[seed] = fold
        return replace(fold, by_row=by_row)

    def trying(self, experiment: Experiment, seed: int) -> Inputs:
        """For a smoke or pilot trial, which also finds out whether its scorer tells of rows."""
        return self.exploratory(seed, "if free" if experiment.units else "if cheap")

    def reserved(self, block: Collection[str], by_row: ByRow = "never") -> Inputs:
        cases = self.table.among(Fingerprints.of(block))
        return Inputs(self.open, cases, self.source.target, by_row, self.order)


def table(record: Record) -> Table | None:
    read = _read(record)
    return read[1] if read else None


def recorded_split(record: View) -> Split | None:
    if (event := record.latest(DataSplit)) is None:
        return None
    sides = record.read_json(event)
    return Split(Fingerprints.of(sides["open"]), Fingerprints.of(sides["reserved"]))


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
    from nightlab.protocol.tables import loading

    try:
        return loading.load(source, data.locate(source, record.root, os.environ), FIRST)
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
            lineage.keep(record, last, first, source)
    return source, data.table(source, record.root, current.rules(record))


def _is_of(split: DataSplit, source: Data, loaded: Table) -> bool:
    then = split.sha256, split.target, split.group, split.order, split.reserve, [*split.left_out]
    now = loaded.sha256, source.target, source.group, source.order, source.reserve
    return then == (*now, _left_out(loaded))


def _as_recorded(record: Record, source: Data, loaded: Table) -> Rows | None:
    last, split = record.latest(DataSplit), recorded_split(record)
    if not (last and split and _is_of(last, source, loaded)):
        return None
    if not split.known.holds(loaded.distinct).all():
        return None  # the same file, read otherwise
    if not lineage.is_kept(record, last):
        lineage.keep(record, last, loaded, source)
    if _awaits_rereading(record, last):
        lineage.note_agreement(record, last)
    return Rows(source, loaded, split, Fingerprints.of(used(record)))


def _divided(record: Record, source: Data, loaded: Table) -> Rows:
    """A row that was open, reserved or used up stays so, whatever its columns are now."""
    last, earlier = record.latest(DataSplit), recorded_split(record)
    taken = Fingerprints.of(used(record))
    if last and earlier:
        reread = _reread(record, last, source, loaded)
        links: list[RowMatch | Rereading] = [reread] if reread else []
        awaited = reread if _awaits_rereading(record, last) else None
        if not (awaited and awaited.is_covered_by(earlier.known)):
            links.append(lineage.match(record, last, loaded, source))

        def with_successors(rows: Fingerprints) -> Fingerprints:
            return reduce(or_, (link.successors(rows) for link in links), rows)

        opened = with_successors(earlier.open)
        if awaited:
            opened |= awaited.untraceable(earlier.known)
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


def _reread(record: Record, last: DataSplit, source: Data, loaded: Table) -> Rereading | None:
    """At every change, since a row that left the file under the first rules may come back."""
    if not rereading.predates(record.milestones(DataSplit)[0], loaded.rules):
        return None
    if first := _first_reading(record, source):
        return Rereading(first, loaded)
    if _awaits_rereading(record, last):
        raise LabError(
            "has changed since an earlier nightlab split it, and the lab cannot tell which rows "
            "were already seen. Put the earlier file back and run `lab run smoke`, then change it.",
            source.path,
        )
    return None


def preview(record: Record) -> Rows | None:
    """The rows as the next trial would find them, or much like it. The record does not change."""
    if (read := _read(record)) is None:
        return None
    source, loaded = read
    return _as_recorded(record, source, loaded) or _divided(record, source, loaded)


def current_rows(lab: Lab) -> Rows | None:
    """The data with its split, which is drawn the first time and extended when the data changes."""
    record = lab.record
    if (read := _read(record)) is None:
        return None
    source, loaded = read
    with record.transaction() as tx:
        if rows := _as_recorded(record, source, loaded):
            return rows
        last, rows = record.latest(DataSplit), _divided(record, source, loaded)
        number = len(record.milestones(DataSplit)) + 1
        path = f"{layout.run(lab.state['run'])}/split-{number}.json"
        sides = {each.name: getattr(rows.split, each.name) for each in fields(rows.split)}
        sides["spent"] = rows.used - used(record)
        tx.write_bytes(path, strict_json.line({k: list(v) for k, v in sides.items()}) + b"\n")
        opened = rows.open_count
        reserved = len(loaded) - opened
        message = f"{opened} rows are open, and {reserved} reserved"
        if left_out := loaded.counters.left_out:
            message += f". Left out, as counting the rows: {', '.join(left_out)}"
        if doubtful := loaded.counters.doubtful:
            message += f". Kept, but may be just the row's number: {', '.join(doubtful)}"
        event = tx.emit(message, DataSplit(
            sha256=loaded.sha256, target=source.target, group=source.group, order=source.order,
            reserve=source.reserve, left_out=_left_out(loaded),
            columns=lineage.columns_digest(loaded), rules=loaded.rules, open=opened,
            reserved=reserved, file=path,
        ))  # fmt: skip
        lineage.keep(record, event, loaded, source, last)
    return rows


def lay_out_open_rows(lab: Lab) -> None:
    """Give sessions a copy of the open rows. The lab never reads it back."""
    if rows := current_rows(lab):
        files.replace(lab.root / layout.OPEN_ROWS, rows.open, durable=False)

"""Dividing rows: open from reserved, exploratory folds, and the blocks that a seal confirms on.

Everything here is pure. A cluster is never divided, and rows come back in the order of their ids,
which tells nothing of the file's.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nightlab.contract.errors import LabError
from nightlab.protocol.fingerprints import Fingerprints, Indices, Mask, digests, in_hex
from nightlab.protocol.settings import Data
from nightlab.record import files

if TYPE_CHECKING:
    from nightlab.protocol.tables.table import Selection, Table

FOLD_SHARE = 0.2
_FOLD_STARTS = (0.5, 0.6, 0.7, 0.8)
_FEWEST_SPANS = 12


@dataclass(frozen=True)
class Split:
    """Those of rows that have left the file are kept, in case they come back."""

    open: Fingerprints
    reserved: Fingerprints

    @property
    def known(self) -> Fingerprints:
        return self.open | self.reserved


@dataclass(frozen=True)
class _Parts:
    """Some of a table's rows, in parts that stay whole and are numbered from 0."""

    rows: Indices
    part: Indices
    """Of each row."""

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.part)

    def __len__(self) -> int:
        return len(self.sizes)

    def where(self, chosen: Mask) -> _Parts:
        """The chosen parts, in the same order."""
        kept = chosen[self.part]
        return _Parts(self.rows[kept], (chosen.cumsum() - 1)[self.part[kept]])

    def between(self, start: int, end: int) -> Indices:
        return self.rows[(start <= self.part) & (self.part < end)]


def split(table: Table, data: Data, seed: int, earlier: Split | None) -> Split:
    """Deal the rows that `earlier` does not know. What was ever open stays open."""
    earlier = earlier or Split(Fingerprints.of(), Fingerprints.of())
    opened = _touching(table, earlier.open)
    kept = _touching(table, earlier.reserved) & ~opened
    new = np.flatnonzero(~(opened | kept))
    if data.order is None:
        clusters = _shuffled(table, new, f"split {seed}")
        chosen = _share(clusters, data.reserve)
        if not opened.any() and chosen.all():
            chosen[-1:] = False
        taken = clusters.where(chosen).rows
    else:
        taken = _latest(table, new, kept, data.reserve)
    kept[taken] = True
    reserved, open_now = (table.fingerprints_of(side) for side in (kept, ~kept))
    if not earlier.open and not (open_now and reserved):
        raise _indivisible("rows cannot be divided into open and reserved ones", data)
    return Split(earlier.open | open_now, (earlier.reserved | reserved) - open_now)


def fold(table: Table, data: Data, split: Split, seed: int) -> tuple[Selection, Selection]:
    """Rows to train on and cases to score, from the open rows. The cases are about a fifth."""
    rows = np.flatnonzero(table.is_among(split.open))
    steps = _by_time(table, rows) if data.order else _shuffled(table, rows, f"fold {seed}")
    if len(steps) < 2:
        raise _indivisible("open rows cannot be divided into training rows and cases", data)
    if data.order:
        share = _FOLD_STARTS[seed % len(_FOLD_STARTS)]
        start = _cut(steps.sizes, share)
        end = max(_cut(np.append(steps.sizes, 0), share + FOLD_SHARE), start + 1)
        return table.select(steps.between(0, start)), table.select(steps.between(start, end))
    is_case = _share(steps, FOLD_SHARE)[steps.part]
    return table.select(rows[~is_case]), table.select(rows[is_case])


def takeable(
    table: Table, split: Split, used: Set[str], share: float, labels: str | None = None,
    order: str | None = None,
) -> tuple[int, int]:  # fmt: skip
    """How many rows one seal would take of the unused reserve, and the most blocks they make.

    `labels` names a column of which every block must hold each value, as roc_auc needs.
    """
    taken = _taken(table, split, used, share, order)
    return len(taken.rows), int(_has_rarest_label(table, taken, labels).sum())


def _has_rarest_label(table: Table, parts: _Parts, labels: str | None) -> Mask:
    if labels is None:
        return np.ones(len(parts), bool)
    classes, found = table.classes(labels)[parts.rows], np.zeros(len(parts), bool)
    if len(np.unique(classes)) > 1:
        label, part = np.divmod(np.unique(classes * len(parts) + parts.part), len(parts))
        _, starts, counts = np.unique(label, return_index=True, return_counts=True)
        rarest = label[starts[np.lexsort((part[starts], counts))[0]]]
        found[part[label == rarest]] = True
    return found


def deal(
    table: Table, split: Split, used: Set[str], share: float, blocks: int, seed: int,
    labels: str | None = None, order: str | None = None,
) -> list[Selection]:  # fmt: skip
    """The rows that `takeable` counts, in disjoint blocks of near-equal size.

    With `order`, each block is a span of time, the earliest first.
    """
    taken = _taken(table, split, used, share, order)
    if len(taken) < blocks:
        raise LabError(
            f"The seal needs {blocks} blocks of reserved rows, but its share of the unused "
            f"reserve holds only {len(taken)} independent rows or groups. Lower `units`, raise "
            "`data.per_seal`, or add rows to the data file."
        )
    if order:
        block = _spans(taken, blocks)
    else:
        block = _evenly(table, taken, _has_rarest_label(table, taken, labels), blocks, seed)
    return [table.select(taken.rows[block == number]) for number in range(blocks)]


def _evenly(table: Table, clusters: _Parts, rare: Mask, blocks: int, seed: int) -> Indices:
    """Each row's block. The rare clusters go first, and the largest, each to the smallest block."""
    names, block = np.empty((2, len(clusters)), np.intp)
    names[clusters.part] = table.clusters[clusters.rows]
    in_order = np.lexsort((_lots(table, names, f"deal {seed}"), -clusters.sizes, ~rare))
    smallest = [(0, index) for index in range(blocks)]
    for cluster, more in zip(in_order.tolist(), clusters.sizes[in_order].tolist(), strict=True):
        size, index = smallest[0]
        block[cluster] = index
        heapq.heapreplace(smallest, (size + more, index))
    # The largest clusters were dealt first, and must not all land in the first stage.
    return _lots(table, names[in_order[:blocks]], f"blocks {seed}")[block[clusters.part]]


def independent(rows: Selection, order: str | None) -> Indices:
    """For each row, the number of its cluster. With `order`, spans of time take their place."""
    if order:
        steps = _by_time(rows.table, rows.places)
        return _spans(steps, spans_in(len(steps)))
    clusters = rows.table.clusters[rows.places]
    _, first, cluster = np.unique(clusters, return_index=True, return_inverse=True)
    return _ranks(first)[cluster]


def spans_in(moments: int) -> int:
    """As in batch means: the more moments there are, the longer and the more the spans."""
    return min(moments, max(_FEWEST_SPANS, math.isqrt(moments)))


def _spans(steps: _Parts, count: int) -> Indices:
    return steps.part * count // len(steps)


def _taken(table: Table, split: Split, used: Set[str], share: float, order: str | None) -> _Parts:
    """No seed enters here, so that a run can be sized on the very rows that its seal will take."""
    unused = _touching(table, split.reserved) & ~_touching(table, split.open | used)
    clusters = _shuffled(table, np.flatnonzero(unused), "take")
    taken = clusters.where(_share(clusters, share))
    return _by_time(table, taken.rows) if order else taken


def _latest(table: Table, new: Indices, kept: Mask, share: float) -> Indices:
    """The new rows to reserve. None that follows a reserved one may be trained on."""
    if kept.any():
        return np.extract(_starts(table, new) >= table.moments[kept].min(), new)
    steps = _by_time(table, new)
    return steps.between(_cut(steps.sizes, 1 - share), len(steps)) if len(steps) > 1 else new[:0]


def _share(parts: _Parts, share: float) -> Mask:
    """About that share of the rows, from the front, and at least one part."""
    room, sizes = share * len(parts.rows), parts.sizes
    chosen: Mask = sizes.cumsum() <= room
    room -= int(sizes[chosen].sum())
    for index in range(int(chosen.sum()), len(sizes)):  # a smaller one further on may still fit
        if room < 1 / 2:
            break
        if sizes[index] / 2 <= room:
            chosen[index] = True
            room -= sizes[index]
    chosen[:1] |= not chosen.any()
    return chosen


def _cut(sizes: Indices, share: float) -> int:
    """The index that has nearest to that share of the rows before it, and a step on each side."""
    before = sizes.cumsum()
    return int(np.abs(before[:-1] - share * before[-1]).argmin()) + 1


def _by_time(table: Table, rows: Indices) -> _Parts:
    """Earliest first. Clusters that start at one moment are joined, so no cut parts them."""
    return _Parts(rows, _renumbered(_starts(table, rows))[1])


def _starts(table: Table, rows: Indices) -> Indices:
    """When each row's cluster starts."""
    clusters, starts = table.clusters[rows], np.full(len(table), len(table))
    np.minimum.at(starts, clusters, table.moments[rows])
    return starts[clusters]


def _touching(table: Table, fingerprints: Set[str]) -> Mask:
    """The rows whose cluster holds one of those fingerprints."""
    touched = np.zeros(len(table), bool)
    touched[table.clusters[table.is_among(fingerprints)]] = True
    return touched[table.clusters]


def _shuffled(table: Table, rows: Indices, salt: str) -> _Parts:
    clusters, cluster = _renumbered(table.clusters[rows])
    return _Parts(rows, _lots(table, clusters, salt)[cluster])


def _lots(table: Table, clusters: Indices, salt: str) -> Indices:
    """A hash and no generator, so that neither the file's order nor Python's version matters."""
    prefix, names = f"{salt} ".encode(), table.distinct[clusters]

    def draw() -> Indices:
        return _ranks(digests(map(prefix.__add__, in_hex(names).tolist())))

    return table.memo(files.sha256(prefix + names.tobytes()), draw)


def _ranks(keys: np.ndarray) -> Indices:
    ranks = np.empty(len(keys), np.intp)
    ranks[keys.argsort()] = np.arange(len(keys))
    return ranks


def _renumbered(numbers: Indices) -> tuple[Indices, Indices]:
    """The different ones, and the place of each among those: `np.unique`, without its sort."""
    present = np.bincount(numbers) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[numbers]


def _indivisible(what: str, data: Data) -> LabError:
    return LabError(
        f"is too small: its {what}. Duplicates, and rows of one `group` or one moment, stay "
        "together. Add rows, or choose a finer column.",
        data.path,
    )

"""Dividing rows: open from reserved, exploratory folds, and the blocks that a seal confirms on.

Everything here is pure. A cluster is never divided, and rows come back in the order of their ids,
which tells nothing of the file's.
"""

import hashlib
import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from nightlab.contract.errors import LabError
from nightlab.protocol.data import Row, Table, moment
from nightlab.protocol.schema import Data

FOLD_SHARE = 0.2
_FOLD_STARTS = (0.5, 0.6, 0.7, 0.8)
_FEWEST_SPANS = 12

Cluster = list[Row]


@dataclass(frozen=True)
class Split:
    """Fingerprints. Those of rows that have left the file are kept, in case they come back."""

    open: frozenset[str]
    reserved: frozenset[str]

    @property
    def known(self) -> frozenset[str]:
        return self.open | self.reserved


def split(table: Table, data: Data, seed: int, earlier: Split | None) -> Split:
    """Deal the rows that `earlier` does not know. What was ever open stays open."""
    earlier = earlier or Split(frozenset(), frozenset())
    opened, unopened = _touching(_clusters(table.rows), earlier.open)
    kept, new = _touching(unopened, earlier.reserved)
    if data.order is None:
        new = _shuffled(new, f"split {seed}")
        taken = _share(new, data.reserve)
        if not opened and len(taken) == len(new):
            taken = taken[:-1]
    else:
        taken = _latest(new, kept, data.order, data.reserve)
    reserved = _fingerprints([*kept, *taken])
    open_now = frozenset(row.fingerprint for row in table.rows) - reserved
    if not earlier.open and not (open_now and reserved):
        raise _indivisible("rows cannot be divided into open and reserved ones", data)
    return Split(earlier.open | open_now, (earlier.reserved | reserved) - open_now)


def open_rows(table: Table, split: Split) -> list[Row]:
    return _rows([[row for row in table.rows if row.fingerprint in split.open]])


def fold(table: Table, data: Data, split: Split, seed: int) -> tuple[list[Row], list[Row]]:
    """Rows to train on and cases to score, from the open rows. The cases are about a fifth."""
    clusters = _clusters(open_rows(table, split))
    steps = _by_time(clusters, data.order) if data.order else _shuffled(clusters, f"fold {seed}")
    if len(steps) < 2:
        raise _indivisible("open rows cannot be divided into training rows and cases", data)
    if data.order:
        share = _FOLD_STARTS[seed % len(_FOLD_STARTS)]
        start = _cut(steps, share)
        end = max(_cut([*steps, []], share + FOLD_SHARE), start + 1)
        return _rows(steps[:start]), _rows(steps[start:end])
    cases = _share(steps, FOLD_SHARE)
    return _rows(_touching(steps, _fingerprints(cases))[1]), _rows(cases)


def takeable(
    table: Table, split: Split, used: frozenset[str], share: float, labels: str | None = None,
    order: str | None = None,
) -> tuple[int, int]:  # fmt: skip
    """How many rows one seal would take of the unused reserve, and the most blocks they make.

    `labels` names a column of which every block must hold each value, as roc_auc needs.
    """
    taken = _taken(table, split, used, share)
    taken = _by_time(taken, order) if order else taken
    return sum(map(len, taken)), len(_with_rarest_label(taken, labels))


def _with_rarest_label(clusters: list[Cluster], labels: str | None) -> list[Cluster]:
    if labels is None:
        return clusters
    holding: dict[str, list[Cluster]] = {}
    for cluster in clusters:
        for label in {str(row.values[labels]) for row in cluster}:
            holding.setdefault(label, []).append(cluster)
    return min(holding.values(), key=len) if len(holding) > 1 else []


def deal(
    table: Table, split: Split, used: frozenset[str], share: float, blocks: int, seed: int,
    labels: str | None = None, order: str | None = None,
) -> list[list[Row]]:  # fmt: skip
    """The rows that `takeable` counts, in disjoint blocks of near-equal size.

    With `order`, each block is a span of time, the earliest first.
    """
    taken = _taken(table, split, used, share)
    taken = _by_time(taken, order) if order else taken
    if len(taken) < blocks:
        raise LabError(
            f"The seal needs {blocks} blocks of reserved rows, but its share of the unused "
            f"reserve holds only {len(taken)} independent rows or groups. Lower `units`, raise "
            "`data.per_seal`, or add rows to the data file."
        )
    if order:
        return [_rows([span]) for span in _spans(taken, blocks)]
    dealt: list[Cluster] = [[] for _ in range(blocks)]
    smallest = [(0, index) for index in range(blocks)]
    rare = {cluster[0].cluster for cluster in _with_rarest_label(taken, labels)}
    in_order = sorted(
        _shuffled(taken, f"deal {seed}"), key=lambda c: (c[0].cluster not in rare, -len(c))
    )
    for cluster in in_order:
        size, index = smallest[0]
        dealt[index] += cluster
        heapq.heapreplace(smallest, (size + len(cluster), index))
    # The largest clusters were dealt first, and must not all land in the first stage.
    return [_rows([block]) for block in _shuffled(dealt, f"blocks {seed}")]


def independent(rows: Sequence[Row], order: str | None) -> list[int]:
    """For each row, the number of its cluster. With `order`, spans of time take their place."""
    clusters = _clusters(rows)
    if order:
        steps = _by_time(clusters, order)
        clusters = _spans(steps, spans_in(len(steps)))
    numbers = {row.id: number for number, cluster in enumerate(clusters) for row in cluster}
    return [numbers[row.id] for row in rows]


def spans_in(moments: int) -> int:
    """As in batch means: the more moments there are, the longer and the more the spans."""
    return min(moments, max(_FEWEST_SPANS, math.isqrt(moments)))


def _spans(steps: list[Cluster], count: int) -> list[Cluster]:
    runs = groupby(enumerate(steps), key=lambda step: step[0] * count // len(steps))
    return [[row for _, step in run for row in step] for _, run in runs]


def _taken(table: Table, split: Split, used: frozenset[str], share: float) -> list[Cluster]:
    """No seed enters here, so that a run can be sized on the very rows that its seal will take."""
    unused = _touching(_clusters(table.rows), used | split.open)[1]
    return _share(_shuffled(_touching(unused, split.reserved)[0], "take"), share)


def _latest(new: list[Cluster], kept: list[Cluster], order: str, share: float) -> list[Cluster]:
    """The new clusters to reserve. None that follows a reserved one may be trained on."""
    if kept:
        cutoff = min(_start(cluster, order) for cluster in kept)
        return [cluster for cluster in new if _start(cluster, order) >= cutoff]
    steps = _by_time(new, order)
    return steps[_cut(steps, 1 - share) :] if len(steps) > 1 else []


def _share(clusters: list[Cluster], share: float) -> list[Cluster]:
    """About that share of the rows, from the front, and at least one cluster."""
    room = share * sum(map(len, clusters))
    taken = []
    for cluster in clusters:
        if len(cluster) / 2 <= room:
            taken.append(cluster)
            room -= len(cluster)
    return taken or clusters[:1]


def _cut(steps: list[Cluster], share: float) -> int:
    """The index that has nearest to that share of the rows before it, and a step on each side."""
    before = list(accumulate(map(len, steps)))
    return min(range(1, len(steps)), key=lambda index: abs(before[index - 1] - share * before[-1]))


def _by_time(clusters: list[Cluster], order: str) -> list[Cluster]:
    """Earliest first. Clusters that start at one moment are joined, so no cut parts them."""
    timed = sorted(((_start(each, order), each) for each in clusters), key=lambda pair: pair[0])
    steps = groupby(timed, key=lambda pair: pair[0])
    return [[row for _, cluster in step for row in cluster] for _, step in steps]


def _start(cluster: Cluster, order: str) -> float:
    return min(moment(row.values[order]) or 0 for row in cluster)


def _clusters(rows: Iterable[Row]) -> list[Cluster]:
    clusters: dict[str, Cluster] = {}
    for row in rows:
        clusters.setdefault(row.cluster, []).append(row)
    return list(clusters.values())


def _touching(
    clusters: list[Cluster], fingerprints: frozenset[str]
) -> tuple[list[Cluster], list[Cluster]]:
    """The clusters that hold one of those fingerprints, and the rest."""
    touching: list[Cluster] = []
    rest: list[Cluster] = []
    for cluster in clusters:
        touches = any(row.fingerprint in fingerprints for row in cluster)
        (touching if touches else rest).append(cluster)
    return touching, rest


def _shuffled(clusters: list[Cluster], salt: str) -> list[Cluster]:
    """A hash and no generator, so that neither the file's order nor Python's version matters."""
    return sorted(
        clusters, key=lambda c: hashlib.sha256(f"{salt} {c[0].cluster}".encode()).digest()
    )


def _fingerprints(clusters: list[Cluster]) -> frozenset[str]:
    return frozenset(row.fingerprint for cluster in clusters for row in cluster)


def _rows(clusters: list[Cluster]) -> list[Row]:
    return sorted((row for cluster in clusters for row in cluster), key=lambda row: row.id)


def _indivisible(what: str, data: Data) -> LabError:
    return LabError(
        f"is too small: its {what}. Duplicates, and rows of one `group` or one moment, stay "
        "together. Add rows, or choose a finer column.",
        data.path,
    )

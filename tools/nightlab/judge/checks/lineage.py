"""Recognising rows after a table's columns were added, dropped or renamed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nightlab.protocol.fingerprints import Digests, Fingerprints

Pairs = Sequence[tuple[int, int]]
"""Columns that are taken to be the same: the old one's place, and the new one's."""

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing


@dataclass(frozen=True)
class Cells:
    columns: Sequence[str]
    rows: Digests
    """Their fingerprints."""
    checksums: NDArray[np.uint32]
    """Of each cell, by row and column."""

    @cached_property
    def tallies(self) -> list[tuple[NDArray[np.uint32], NDArray[np.intp]]]:
        return [np.unique(column, return_counts=True) for column in self.checksums.T]

    def keys(self, places: Sequence[int]) -> Digests:
        """For each row, one checksum of its cells in these columns."""
        keys = np.zeros(len(self.rows), np.uint64)
        for place in places:
            keys = (keys ^ (keys >> np.uint64(32)) ^ self.checksums[:, place]) * _MIXER
        return keys


@dataclass(frozen=True)
class RowMatch:
    """Each old and new row, and its key in the columns that they share."""

    old_rows: Digests
    old_keys: Digests
    new_rows: Digests
    new_keys: Digests

    def successors(self, rows: Fingerprints) -> Fingerprints:
        """The new rows that cannot be told from one of these old ones."""
        keys = Fingerprints(self.old_keys[rows.holds(self.old_rows)])
        return Fingerprints(self.new_rows[keys.holds(self.new_keys)])

    @cached_property
    def _counts(self) -> tuple[int, int, int]:
        """Of different keys: the old, the new and the shared."""
        old, new = Fingerprints(self.old_keys), Fingerprints(self.new_keys)
        return len(old), len(new), int(old.holds(new.numbers).sum())

    def is_convincing(self) -> bool:
        """Whether it tells apart, and finds again, half of the smaller table's rows."""
        *_, shared = self._counts
        return 2 * shared >= min(len(self.old_rows), len(self.new_rows))

    def is_complete(self) -> bool:
        """Whether rows were only added, or only removed, with none unaccounted for."""
        old, new, shared = self._counts
        return self.is_convincing() and shared in (old, new)


NO_MATCH = RowMatch(*np.empty((4, 0), np.uint64))


def trace(old: Cells, new: Cells) -> RowMatch | None:
    """None if the tables look related, and yet the rows cannot be followed."""
    named = [(i, new.columns.index(c)) for i, c in enumerate(old.columns) if c in new.columns]
    steady = [pair for pair in named if _overlap(old, new, pair) >= 0.5]
    gone = [i for i in range(len(old.columns)) if i not in dict(steady)]
    came = [j for j in range(len(new.columns)) if j not in dict(steady).values()]
    alike = [*steady, *_alike(old, new, gone, came)]
    # A pairing that is nearly right finds most rows, so a guess must find them all.
    for pairs in filter(None, (named, alike, _by_place(old, new), steady)):
        if (match := _match(old, new, pairs)).is_complete():
            return match
    for pairs in filter(None, (steady, named)):
        if (match := _match(old, new, pairs)).is_convincing():
            return match
    if len(named) >= len(alike) and named:
        return _match(old, new, named)  # mostly new rows, or columns too few to tell them apart
    if 2 * len(alike) >= min(len(old.columns), len(new.columns)):
        return None
    return NO_MATCH


def _match(old: Cells, new: Cells, pairs: Pairs) -> RowMatch:
    before, after = zip(*pairs, strict=True)
    return RowMatch(old.rows, old.keys(before), new.rows, new.keys(after))


def _by_place(old: Cells, new: Cells) -> Pairs:
    return [(i, i) for i in range(len(old.columns))] if len(old.columns) <= len(new.columns) else []


def _overlap(old: Cells, new: Cells, pair: tuple[int, int]) -> float:
    (before, had), (after, has) = old.tallies[pair[0]], new.tallies[pair[1]]
    _, then, now = np.intersect1d(before, after, assume_unique=True, return_indices=True)
    return int(np.minimum(had[then], has[now]).sum()) / min(len(old.rows), len(new.rows))


def _alike(old: Cells, new: Cells, gone: list[int], came: list[int]) -> Iterator[tuple[int, int]]:
    """Columns paired by their values, the likest first."""
    overlaps = {(i, j): _overlap(old, new, (i, j)) for i in gone for j in came}
    free_old, free_new = set(gone), set(came)
    for i, j in sorted(overlaps, key=lambda pair: (-overlaps[pair], abs(pair[0] - pair[1]))):
        if overlaps[i, j] >= 0.5 and i in free_old and j in free_new:
            free_old.remove(i)
            free_new.remove(j)
            yield i, j

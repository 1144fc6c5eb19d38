"""Recognising rows after a table's columns were added, dropped or renamed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

Pairs = Sequence[tuple[int, int]]
"""Columns that are taken to be the same: the old one's place, and the new one's."""


@dataclass(frozen=True)
class Cells:
    columns: Sequence[str]
    rows: Mapping[str, Sequence[int]]
    """By fingerprint, a checksum of each cell."""

    @cached_property
    def tallies(self) -> list[Counter[int]]:
        return [Counter(column) for column in zip(*self.rows.values(), strict=True)]

    def keys(self, places: Sequence[int]) -> dict[str, tuple[int, ...]]:
        return {row: tuple(cells[place] for place in places) for row, cells in self.rows.items()}


@dataclass(frozen=True)
class RowMatch:
    """Each old and new row's cells in the columns that they share."""

    old: Mapping[str, tuple[int, ...]]
    new: Mapping[str, tuple[int, ...]]

    def successors(self, rows: frozenset[str]) -> frozenset[str]:
        """The new rows that cannot be told from one of these old ones."""
        keys = {self.old[row] for row in rows if row in self.old}
        return frozenset(row for row, key in self.new.items() if key in keys)

    def is_convincing(self) -> bool:
        """Whether it tells apart, and finds again, half of the smaller table's rows."""
        shared = set(self.old.values()) & set(self.new.values())
        return 2 * len(shared) >= min(len(self.old), len(self.new))

    def is_complete(self) -> bool:
        """Whether rows were only added, or only removed, with none unaccounted for."""
        old, new = set(self.old.values()), set(self.new.values())
        return self.is_convincing() and (old <= new or new <= old)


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
    return RowMatch({}, {})


def _match(old: Cells, new: Cells, pairs: Pairs) -> RowMatch:
    before, after = zip(*pairs, strict=True)
    return RowMatch(old.keys(before), new.keys(after))


def _by_place(old: Cells, new: Cells) -> Pairs:
    return [(i, i) for i in range(len(old.columns))] if len(old.columns) <= len(new.columns) else []


def _overlap(old: Cells, new: Cells, pair: tuple[int, int]) -> float:
    shared = old.tallies[pair[0]] & new.tallies[pair[1]]
    return shared.total() / min(len(old.rows), len(new.rows))


def _alike(old: Cells, new: Cells, gone: list[int], came: list[int]) -> Iterator[tuple[int, int]]:
    """Columns paired by their values, the likest first."""
    overlaps = {(i, j): _overlap(old, new, (i, j)) for i in gone for j in came}
    free_old, free_new = set(gone), set(came)
    for i, j in sorted(overlaps, key=lambda pair: (-overlaps[pair], abs(pair[0] - pair[1]))):
        if overlaps[i, j] >= 0.5 and i in free_old and j in free_new:
            free_old.remove(i)
            free_new.remove(j)
            yield i, j

"""Carrying a split that was made under the first rules over to today's reading of its file.

A row has another fingerprint once its counter is left out, or its quotes are read as text. Reading
the file both ways, and matching the rows by their lines, tells which recorded row each one is.
"""

from bisect import bisect_right
from dataclasses import dataclass

from nightlab.contract.events.runs import DataSplit
from nightlab.contract.rules import CHECKED_TABLES
from nightlab.protocol.data import Row, Table


@dataclass(frozen=True)
class Rereading:
    pairs: list[tuple[Row, Row]]
    """Each row of today, after the row that held its line under the first rules."""

    def successors(self, rows: frozenset[str]) -> frozenset[str]:
        return frozenset(new.fingerprint for old, new in self.pairs if old.fingerprint in rows)

    def is_covered_by(self, known: frozenset[str]) -> bool:
        return all(old.fingerprint in known for old, _ in self.pairs)

    def untraceable(self, known: frozenset[str]) -> frozenset[str]:
        """The rows that used to be misread, and not as any known row. They may have been seen."""
        return frozenset(
            new.fingerprint
            for old, new in self.pairs
            if old.fingerprint not in known and not new.values.items() <= old.values.items()
        )


def reread(first: Table, now: Table) -> Rereading:
    holders = (first.rows[max(bisect_right(first.lines, line) - 1, 0)] for line in now.lines)
    return Rereading(list(zip(holders, now.rows, strict=True)))


def predates(split: DataSplit, rules: int) -> bool:
    """Whether the split was made on another reading than these rules give."""
    return split.rules < CHECKED_TABLES <= rules

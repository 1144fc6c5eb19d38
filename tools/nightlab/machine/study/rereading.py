"""Carrying a split that was made under the first rules over to today's reading of its file.

A row has another fingerprint once its counter is left out, or its quotes are read as text. Reading
the file both ways, and matching the rows by their lines, tells which recorded row each one is.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nightlab.contract.events.runs import DataSplit
from nightlab.contract.rules import CHECKED_TABLES
from nightlab.protocol.fingerprints import Fingerprints, Indices

if TYPE_CHECKING:
    from nightlab.protocol.tables.table import Table


@dataclass(frozen=True)
class Rereading:
    first: Table
    now: Table

    @property
    def _holders(self) -> Indices:
        """For each row of today, the row that held its line under the first rules."""
        return (self.first.lines.searchsorted(self.now.lines, side="right") - 1).clip(0)

    def successors(self, rows: Fingerprints) -> Fingerprints:
        return self.now.fingerprints_of(self.first.is_among(rows)[self._holders])

    def is_covered_by(self, known: Fingerprints) -> bool:
        return bool(self.first.is_among(known)[self._holders].all())

    def untraceable(self, known: Fingerprints) -> Fingerprints:
        """The rows that used to be misread, and not as any known row. They may have been seen."""
        unknown = ~self.first.is_among(known)[self._holders]
        pairs = zip(self.first.rows[self._holders[unknown]], self.now.rows[unknown], strict=True)
        return Fingerprints.of(
            new.fingerprint for old, new in pairs if not new.values.items() <= old.values.items()
        )


def predates(split: DataSplit, rules: int) -> bool:
    """Whether the split was made on another reading than these rules give."""
    return split.rules < CHECKED_TABLES <= rules

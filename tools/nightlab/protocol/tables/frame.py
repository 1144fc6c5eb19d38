"""A data file as its reader found it: named columns, whose rows have no identity yet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from nightlab.protocol.fingerprints import Indices
from nightlab.protocol.tables.cells import Column

# A row's own label is not content, and it often gives away the file's order, and so the target.
ID_COLUMNS = ("id", "Id", "ID", "Unnamed: 0")


@dataclass(frozen=True)
class Frame:
    columns: dict[str, Column]
    lines: Indices
    """Where each row starts, or in a .npz or Parquet file its position from 1."""
    merged_labels: bool = False
    """Whether answers that the file spells differently became one number."""
    key_places: Mapping[str, Indices] = field(default_factory=dict)
    """Where a key stands in each row, if another differs from it only in letter case."""

    @classmethod
    def by_position(cls, columns: dict[str, Column]) -> "Frame":
        return cls(columns, np.arange(max(map(len, columns.values()), default=0)) + 1)


def given(names: Iterable[str], but: str | None = None) -> list[str]:
    """The columns that a trial may see."""
    return [name for name in names if name != but and name not in ID_COLUMNS]

"""The reserved rows that a seal takes, and how its units share them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from nightlab.contract import chance
from nightlab.experiments import registry
from nightlab.experiments.base import Unit
from nightlab.judge.types import DesignName, StageRows, UnitKind
from nightlab.machine.study.rows import Rows
from nightlab.protocol import splits
from nightlab.protocol.schema import Experiment

_FIRST_SHARE: dict[DesignName, float] = {"careful": 1 / 2, "lean": 2 / 3}
"""A lean replication has a milder level, and so needs fewer rows."""
_BLOCKS_TO_SHARE: dict[DesignName, int] = {"careful": 2, "lean": 3}


class Dealing(NamedTuple):
    """How many blocks of equal size each stage has."""

    unit: UnitKind
    first: int
    replication: int

    @classmethod
    def of(cls, unit: UnitKind, design: DesignName, blocks: int | None = None) -> "Dealing":
        blocks = blocks or _BLOCKS_TO_SHARE[design]
        first = min(round(blocks * _FIRST_SHARE[design]), blocks - 1)
        return cls(unit, first, blocks - first)

    @property
    def blocks(self) -> int:
        return self.first + self.replication

    def given_blocks(self, units: Sequence[Unit], first: int) -> list[Unit]:
        """`first` of the units are the first stage's."""
        if self.unit != "seed on all rows":
            return [replace(unit, block=unit.index) for unit in units]
        spans = {True: (0, self.first), False: (self.first, self.replication)}
        placed = ((unit, *spans[unit.index < first]) for unit in units)
        return [replace(unit, block=block, blocks=count) for unit, block, count in placed]


class Reserve:
    def __init__(
        self, rows: Rows, experiments: Sequence[Experiment], *, reuse: bool = False
    ) -> None:
        self.rows, self._used = rows, frozenset[str]() if reuse else rows.used
        self._share = registry.per_seal(rows.source, experiments)
        metrics = {m for e in experiments for m in (e.metric, *(g.metric for g in e.guards))}
        self.labels = rows.source.target if "roc_auc" in metrics else None
        self._takeable: dict[str | None, tuple[int, int]] = {}

    def _order(self, unit: UnitKind) -> str | None:
        return None if unit == "seed" else self.rows.order

    def takeable(self, unit: UnitKind = "seed") -> tuple[int, int]:
        """The rows that the seal will take, and how many independent clusters they make."""
        table, split, order = self.rows.table, self.rows.split, self._order(unit)
        if order not in self._takeable:
            counts = splits.takeable(table, split, self._used, self._share, self.labels, order)
            self._takeable[order] = counts
        return self._takeable[order]

    @cached_property
    def fold_rows(self) -> int:
        """About how many an exploratory trial is scored on."""
        return len(splits.fold(self.rows.table, self.rows.source, self.rows.split, 0)[1])

    def stages(self, dealing: Dealing) -> tuple[StageRows, StageRows]:
        rows, clusters = self.takeable(dealing.unit)

        def stage(blocks: int) -> StageRows:
            own = clusters * blocks // dealing.blocks
            spans = splits.spans_in(own) if self._order(dealing.unit) else own
            return StageRows(max(rows * blocks // dealing.blocks, 1), spans)

        return stage(dealing.first), stage(dealing.replication)

    def name_of(self, dealing: Dealing) -> str:
        """Experiments whose dealings have the same name share their blocks."""
        return f"{dealing.blocks}{' in time' if self._order(dealing.unit) else ''}"

    def deal(self, dealing: Dealing) -> list[list[str]]:
        """The fingerprints in each block."""
        blocks = splits.deal(
            self.rows.table, self.rows.split, self._used, self._share, dealing.blocks,
            chance.fresh_seed(64), self.labels, self._order(dealing.unit),
        )  # fmt: skip
        return [list(block.fingerprints) for block in blocks]

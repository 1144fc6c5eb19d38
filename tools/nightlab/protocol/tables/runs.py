"""A table of runs that were made elsewhere: each arm's scores, by unit."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

from nightlab.contract.errors import LabError, suggest
from nightlab.protocol.settings import Data
from nightlab.protocol.spelling import folded
from nightlab.protocol.tables import cells, columns, limits, loading, names

MOST_ARMS = 50
MOST_RUNS = 100_000

_PERCENT = re.compile(r"\s*([-+]?\d{1,9}(?:\.\d{1,30}|,\d{1,2})?)\s?%\s*")


class Cell(NamedTuple):
    score: float | None
    """None for a run that gave none."""
    line: int


Arms = dict[str, dict[str, Cell]]


class _FromFlags(Data):
    def source_of(self, key: str) -> str:
        return key if key.startswith("--") else "--metric"


class RunTable:
    def __init__(self, path: Path, name: str, metric: str) -> None:
        self._data = _FromFlags.model_construct(path=name, target=metric)
        self._frame = loading.read_frame(self._data, path)[0]
        self._lines: list[int] = self._frame.lines.tolist()
        limits.check(len(self._lines), MOST_RUNS, "rows", name)
        self.has_percentages = False
        """Whether a score that was read had a %, as a spreadsheet shows a fraction."""

    def _column(self, name: str, flag: str) -> list[object]:
        known = self._frame.columns
        alike = [name] if name in known else [x for x in known if folded(x) == folded(name)]
        if not alike:
            hint = "If it is a value in some column, name that in --arm."
            raise names.missing(flag, name, known, self._data, *[hint] * (flag == "--control"))
        return cells.values(known[alike[0]])

    def _cells(self, name: str, flag: str) -> list[Cell]:
        found = []
        for value, line in zip(self._column(name, flag), self._lines, strict=True):
            if isinstance(value, int | float) and abs(value) < 1e300:
                found.append(Cell(float(value), line))
            elif value is None or (isinstance(value, str) and columns.is_missing(value)):
                found.append(Cell(None, line))
            elif share := _PERCENT.fullmatch(str(value)):
                found.append(Cell(float(f"{share[1].replace(',', '.')}e-2"), line))
                self.has_percentages = True
            else:
                message = f"has `{str(value)[:40]}` in the column `{name}`, where a number belongs."
                message += " Write it plain, with no unit."
                raise LabError(message, self._data.path, line)
        return found

    def _labels(self, name: str, flag: str, skipped: Container[int] = ()) -> list[str]:
        labels = list(map(_label, self._column(name, flag)))
        for label, line in zip(labels, self._lines, strict=True):
            if not label and line not in skipped:
                message = f"has no value in the column `{name}`. Fill it in, or delete the row."
                raise LabError(message, self._data.path, line)
        return labels

    def _by_unit(self, arm: str, runs: Sequence[tuple[str, Cell]]) -> dict[str, Cell]:
        counts = Counter(unit for unit, _ in runs)
        if twice := [(unit, cell) for unit, cell in runs if counts[unit] > 1]:
            raise LabError(
                f"has several rows of {arm} for the unit `{twice[0][0]}`. If another column, such "
                "as the data set, tells them apart, give it in a second --unit. Otherwise keep "
                "one, such as the last step's or the rerun's: they are not independent.",
                self._data.path,
                twice[0][1].line,
            )
        return dict(runs)

    def _units(self, unit: Sequence[str], skipped: Container[int] = ()) -> list[str]:
        """Each row's, from these columns together."""
        if not unit:
            return list(map(str, self._lines))
        rows = zip(*(self._labels(name, "--unit", skipped) for name in unit), strict=True)
        return [shlex.join(labels) if all(labels) else "" for labels in rows]

    def wide(
        self, metrics: Sequence[str], control: str | None, unit: Sequence[str], *, ragged: bool
    ) -> Arms:
        """A column for each arm. If `ragged`, one that ends early has had fewer runs."""
        arms, units = {}, self._units(unit)
        for name, flag in [(each, "--metric") for each in metrics] + [(control, "--control")]:
            if name is not None:
                runs = self._cells(name, flag)
                while ragged and runs and runs[-1].score is None:
                    runs.pop()
                arms[name] = self._by_unit(name, list(zip(units, runs, strict=False)))
        return arms

    def long(
        self, metric: str, arm: str, control: str | None, unit: Sequence[str], *, skip: bool
    ) -> Arms:
        """A row for each run. With `skip`, one that has no score need not say whose it is."""
        scores, path = self._cells(metric, "--metric"), self._data.path
        skipped = {cell.line for cell in scores if skip and cell.score is None}
        labels = self._labels(arm, "--arm", skipped)
        known = dict.fromkeys(filter(None, labels))
        limits.check(len(known), MOST_ARMS, f"different values in `{arm}`", path)
        if control is not None:
            if not (alike := [each for each in known if _same(each, control)]):
                message = f"has no run with `{control}` in the column `{arm}`."
                raise LabError(f"{message} {suggest(control, known)}", path)
            chosen = control if control in known else alike[0]
            labels = [control if each == chosen else each for each in labels]
        runs: dict[str, list[tuple[str, Cell]]] = {}
        for label, key, cell in zip(labels, self._units(unit, skipped), scores, strict=True):
            if label and key:
                runs.setdefault(label, []).append((key, cell))
        return {label: self._by_unit(label, each) for label, each in runs.items()}

    def only(self, arms: Arms, wanted: Sequence[str]) -> Arms:
        for name in wanted:
            if not any(_same(each, name) for each in arms):
                raise LabError(f"has no arm `{name}`. {suggest(name, arms)}", self._data.path)
        return {name: runs for name, runs in arms.items() if any(_same(name, x) for x in wanted)}


def _label(value: object) -> str:
    """A column with a gap, or from a data frame, has 1.0 for 1."""
    is_whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else f"{value:.0f}" if is_whole else str(value).strip()


def _same(label: str, asked: str) -> bool:
    try:
        return math.isclose(float(label), float(asked), rel_tol=1e-12)
    except ValueError:
        return folded(label) == folded(asked)

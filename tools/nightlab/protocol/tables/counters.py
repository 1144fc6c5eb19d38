"""Columns that number the rows. In a table sorted by its target, they give the answer away."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import Any, NamedTuple

from nightlab.record.strict_json import Json

FEWEST_ROWS = 10
"""Fewer whole numbers may fall in line by chance."""

_NEARLY_ALL = 0.9  # a counter may have some holes, and some rows that were copied
_MOST_BANDS = 8
_MOST_CLASSES = 20
_BEYOND_CHANCE = 3  # standard deviations
_YEARS = range(1500, 2101)
# A prefix starts with no digit, or the days of a month would count.
_NUMBERED = re.compile(r"(?P<prefix>|\D.{0,200}?)(?P<number>\d{1,18})(?P<suffix>\D{0,200})")
_TAG = re.compile(r"[\w#.-]{0,20} ?")
# What pandas, R, readr and spreadsheets call an index, and what people call an identifier.
_INDEX_NAME = re.compile(
    r"unnamed: \d+(\.\d+)*|level_\d|index|idx|row[ ._]?(names?|number|num|no|nr)|\.\.\.1|#",
    re.IGNORECASE,
)
_ID_NAME = re.compile(r"(.*[ ._-])?(?i:id|no|nr|row)\.?|.*[a-z]I[dD]")
_STORED_INDEX = re.compile(r"__index_level_\d+__")


class Counters(NamedTuple):
    left_out: Sequence[str] = ()
    doubtful: Sequence[str] = ()
    """These stay, since an honest feature could look the same."""


class _Kind(Enum):
    FEATURE = auto()
    DOUBTFUL = auto()
    COUNTER = auto()
    INDEX = auto()
    """A counter whose name says so."""


class _Numbers(NamedTuple):
    by_row: dict[int, int]
    bare: bool
    """Whether each stands alone or behind a short tag, as in S12, and in no path or sentence."""


def find(
    records: Sequence[Json], features: Sequence[str], target: str, exempt: Collection[str]
) -> Counters:
    """The counters among a table's features. One feature at least is left for trials."""
    kinds = {name: _kind(name, records, target) for name in features if name not in exempt}
    left_out: list[str] = []
    for unwanted in ({_Kind.INDEX}, {_Kind.INDEX, _Kind.COUNTER}):
        if len(found := [name for name in kinds if kinds[name] in unwanted]) < len(features):
            left_out = found
    suspects = (name for name, kind in kinds.items() if kind is not _Kind.FEATURE)
    return Counters(left_out, [name for name in suspects if name not in left_out])


def _kind(name: str, records: Sequence[Json], target: str) -> _Kind:
    """The values decide, and the name only settles a doubt."""
    if _STORED_INDEX.fullmatch(name):
        return _Kind.INDEX
    if len(records) < FEWEST_ROWS or not (found := _numbers(r.get(name) for r in records)):
        return _Kind.FEATURE
    values, distinct = list(found.by_row.values()), set(found.by_row.values())
    steps = Counter(after - before for before, after in pairwise(values))
    unique = len(distinct) >= _NEARLY_ALL * len(records)
    counts = 2 * max(steps[1], steps[-1]) > len(records)
    if _INDEX_NAME.fullmatch(name) and found.bare and (unique or counts):
        return _Kind.INDEX
    if 2 * len(distinct) < len(records):
        return _Kind.FEATURE
    low, high = min(distinct), max(distinct)
    is_id, dense = bool(_ID_NAME.fullmatch(name)), high - low < 1.5 * len(distinct)
    counts = counts or (unique and 2 * max(steps.values()) > len(records))  # by any one step
    if not (counts or (unique and (is_id or dense or _is_sorted(values)))):
        return _Kind.FEATURE
    if not (unique and found.bare):
        return _Kind.DOUBTFUL
    answers = [records[row][target] for row in sorted(found.by_row, key=found.by_row.__getitem__)]
    from_one = low in (0, 1) and high - low < len(distinct)
    if is_id:
        leaks = _come_in_runs(answers)
    elif _are_measurements(answers):  # these may well follow an age or a time step
        leaks = from_one and _is_sorted(answers)
    else:
        years = low in _YEARS and high in _YEARS
        leaks = (from_one or (counts and not years)) and _come_in_runs(answers)
    return _Kind.COUNTER if leaks else _Kind.DOUBTFUL


def _is_sorted(numbers: list[Any]) -> bool:
    return sorted(numbers) in (numbers, numbers[::-1])


def _are_measurements(answers: Sequence[Any]) -> bool:
    are_numbers = all(isinstance(each, int | float) for each in answers)
    return are_numbers and len(set(answers)) > min(_MOST_CLASSES, len(answers) / 2)


def _numbers(cells: Iterable[Any]) -> _Numbers | None:
    """A column's whole numbers, if every cell that is not empty holds one in the same wording."""
    by_row, wordings = {}, set()
    for row, cell in enumerate(cells):
        if type(cell) is int or (type(cell) is float and cell.is_integer()):
            by_row[row] = int(cell)
        elif isinstance(cell, str) and (numbered := _NUMBERED.fullmatch(cell)):
            by_row[row] = int(numbered["number"])
            wordings.add(numbered.group("prefix", "suffix"))
            if len(wordings) > 1:
                return None
        elif cell not in (None, ""):
            return None
    bare = all(_TAG.fullmatch(prefix) and suffix in ("", ".") for prefix, suffix in wordings)
    return _Numbers(by_row, bare) if by_row else None


def _come_in_runs(answers: Sequence[Any]) -> bool:
    """Whether neighbours are alike more often than in a shuffled table: a test of runs."""
    bands, size = _banded(answers), len(answers)
    sizes = Counter(bands).values()
    squares, cubes = (sum((each / size) ** power for each in sizes) for power in (2, 3))
    excess = sum(a == b for a, b in pairwise(bands)) - (size * squares - 1)
    variance = size * (squares + squares**2 - 2 * cubes)
    return excess > _BEYOND_CHANCE * math.sqrt(max(variance, 0))


def _banded(answers: Sequence[Any]) -> list[int]:
    """Near answers share a band, since a measurement seldom comes twice."""
    keys = [(each, "") if isinstance(each, int | float) else (0, str(each)) for each in answers]
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return [_MOST_BANDS * ranks[key] // len(ranks) for key in keys]

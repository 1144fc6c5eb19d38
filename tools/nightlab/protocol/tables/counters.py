"""Columns that number the rows. In a table sorted by its target, they give the answer away."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from nightlab.protocol.fingerprints import Indices
from nightlab.protocol.tables import cells
from nightlab.protocol.tables.cells import Column, Distinct

FEWEST_ROWS = 10
"""Fewer whole numbers may fall in line by chance."""

_NEARLY_ALL = 0.9  # a counter may have some holes, and some rows that were copied
_SAMPLE = 100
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
    rows: Indices
    values: np.ndarray
    bare: bool
    """Whether each stands alone or behind a short tag, as in S12, and in no path or sentence."""


def find(features: Mapping[str, Column], answers: Distinct, exempt: Collection[str]) -> Counters:
    """The counters among a table's features. One feature at least is left for trials."""
    kinds = {n: _kind(n, column, answers) for n, column in features.items() if n not in exempt}
    left_out: list[str] = []
    for unwanted in ({_Kind.INDEX}, {_Kind.INDEX, _Kind.COUNTER}):
        if len(found := [name for name in kinds if kinds[name] in unwanted]) < len(features):
            left_out = found
    suspects = (name for name, kind in kinds.items() if kind is not _Kind.FEATURE)
    return Counters(left_out, [name for name in suspects if name not in left_out])


def _kind(name: str, column: Column, answers: Distinct) -> _Kind:
    """The values decide, and the name only settles a doubt."""
    if _STORED_INDEX.fullmatch(name):
        return _Kind.INDEX
    if (size := len(column)) < FEWEST_ROWS or not (found := _numbers(column)):
        return _Kind.FEATURE
    steps, distinct = np.diff(found.values), len(_tally(found.values))
    unique = distinct >= _NEARLY_ALL * size
    counts = 2 * max(np.sum(steps == 1), np.sum(steps == -1)) > size
    if _INDEX_NAME.fullmatch(name) and found.bare and (unique or counts):
        return _Kind.INDEX
    if 2 * distinct < size:
        return _Kind.FEATURE
    low, high = int(found.values.min()), int(found.values.max())
    is_id, dense = bool(_ID_NAME.fullmatch(name)), high - low < 1.5 * distinct
    counts = counts or (unique and 2 * _tally(steps).max() > size)  # by any one step
    if not (counts or (unique and (is_id or dense or _is_sorted(found.values)))):
        return _Kind.FEATURE
    if not (unique and found.bare):
        return _Kind.DOUBTFUL
    ranks, are_numbers = _ranked(answers, found.rows[found.values.argsort(kind="stable")])
    from_one = low in (0, 1) and high - low < distinct
    if is_id:
        leaks = _come_in_runs(ranks)
    elif are_numbers and ranks.max() + 1 > min(_MOST_CLASSES, len(ranks) / 2):
        leaks = from_one and _is_sorted(ranks)  # measurements may well follow an age or a time step
    else:
        years = low in _YEARS and high in _YEARS
        leaks = bool(from_one or (counts and not years)) and _come_in_runs(ranks)
    return _Kind.COUNTER if leaks else _Kind.DOUBTFUL


def _tally(numbers: np.ndarray) -> Indices:
    return np.unique(numbers, return_counts=True)[1]


def _is_sorted(numbers: np.ndarray) -> bool:
    steps = np.diff(numbers)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _numbers(column: Column) -> _Numbers | None:
    """A column's whole numbers, if every cell that is not empty holds one in the same wording."""
    if _whole(cells.values(column[:_SAMPLE])) is None:
        return None
    filled = ~cells.is_empty(column)
    values, codes = cells.distinct(column.filter(filled))
    if not (values and (found := _whole(values))):
        return None
    numbers, bare = found
    fits = max(map(abs, numbers)) < 2**62  # and so does a step between two
    return _Numbers(np.flatnonzero(filled), np.array(numbers, int if fits else object)[codes], bare)


def _whole(values: list[Any]) -> tuple[list[int], bool] | None:
    numbers, wordings = [], set()
    for cell in values:
        if type(cell) is int or (type(cell) is float and cell.is_integer()):
            numbers.append(int(cell))
        elif isinstance(cell, str) and (numbered := _NUMBERED.fullmatch(cell)):
            numbers.append(int(numbered["number"]))
            wordings.add(numbered.group("prefix", "suffix"))
            if len(wordings) > 1:
                return None
        elif cell not in (None, ""):
            return None
    return numbers, all(_TAG.fullmatch(prefix) and end in ("", ".") for prefix, end in wordings)


def _ranked(answers: Distinct, rows: Indices) -> tuple[Indices, bool]:
    """The ranks of these rows' answers, and whether those are all numbers."""
    present, codes = np.unique(answers.codes[rows], return_inverse=True)
    values = [answers.values[code] for code in present.tolist()]
    are_numbers = all(isinstance(each, int | float) for each in values)
    keys = values if are_numbers else list(map(_sort_key, values))
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return np.array([ranks[key] for key in keys])[codes], are_numbers


def _sort_key(answer: object) -> tuple[float, str]:
    return (answer, "") if isinstance(answer, int | float) else (0, str(answer))


def _come_in_runs(ranks: Indices) -> bool:
    """Whether neighbours are alike more often than in a shuffled table: a test of runs.

    Near answers share a band, since a measurement seldom comes twice.
    """
    bands, size = _MOST_BANDS * ranks // (ranks.max() + 1), len(ranks)
    sizes = Counter(bands.tolist()).values()
    squares, cubes = (sum((each / size) ** power for each in sizes) for power in (2, 3))
    excess = int(np.sum(bands[1:] == bands[:-1])) - (size * squares - 1)
    variance = size * (squares + squares**2 - 2 * cubes)
    return bool(excess > _BEYOND_CHANCE * math.sqrt(max(variance, 0)))

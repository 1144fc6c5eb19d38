"""JSON Lines: one object a line, with its values as they are."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa

from nightlab.contract.errors import LabError
from nightlab.protocol.fingerprints import Indices
from nightlab.protocol.settings import Data
from nightlab.protocol.spelling import folded
from nightlab.protocol.tables import cells, limits, lines
from nightlab.protocol.tables.cells import Column
from nightlab.protocol.tables.frame import Frame
from nightlab.protocol.tables.lines import TextLines
from nightlab.record import strict_json
from nightlab.record.strict_json import Json

_Neighbours = dict[tuple[str, str], None]
"""Each two keys that stand side by side in some row."""

_BATCH_ROWS = 4096

_decode = json.JSONDecoder(object_pairs_hook=strict_json.once_each).decode


def read(content: bytes, data: Data, _rules: int) -> Frame:
    text = lines.read(content, data.path)
    numbers = np.flatnonzero(np.fromiter(map(bool, map(str.strip, text)), bool)) + 1
    limits.check(len(numbers), limits.MAX_ROWS, "rows", data.path)
    # Every value follows one of these.
    limits.check(sum(map(content.count, b",[{")), limits.MAX_VALUES, "values", data.path)
    rest, pieces = _filled(text), dict[str, dict[int, Column]]()
    neighbours: _Neighbours = {}
    batches = [numbers[n : n + _BATCH_ROWS] for n in range(0, len(numbers), _BATCH_ROWS)]
    for index, batch in enumerate(batches):
        found, pairs = _batch(list(islice(rest, len(batch))), batch, data)
        neighbours |= pairs
        for name, column in found.items():
            pieces.setdefault(name, {})[index] = column
        _check_width(len(pieces), len(numbers), data)
    gaps = [pa.nulls(len(batch), pa.binary()) for batch in batches]
    columns = {}
    for name in _in_order(list(pieces), neighbours):
        own = pieces.pop(name)
        columns[name] = pa.concat_arrays([own.get(index, gap) for index, gap in enumerate(gaps)])
    return Frame(columns, numbers, key_places=_key_places(text, list(columns)))


def _in_order(names: list[str], neighbours: _Neighbours) -> list[str]:
    """As every row has its keys, if there is such an order, since a script may count on it."""
    sorter = TopologicalSorter[str](dict.fromkeys(names, ()))
    for before, after in neighbours:
        sorter.add(after, before)
    try:
        return list(sorter.static_order())
    except CycleError:
        return names


def _filled(text: TextLines) -> Iterator[str]:
    return filter(None, map(str.strip, text))


def _check_width(columns: int, rows: int, data: Data) -> None:
    limits.check(columns, limits.MAX_COLUMNS, "columns", data.path)
    things = "cells, if every row had every key"
    limits.check(columns * rows, limits.MAX_CELLS, things, data.path)


def _batch(texts: list[str], numbers: Indices, data: Data) -> tuple[dict[str, Column], _Neighbours]:
    """Checking each value takes longer than reading it, so that is left for when it may fail."""
    with suppress(LabError, ValueError, RecursionError):
        records = list(map(_decode, texts))
        is_shallow = max(t.count("{") + t.count("[") for t in texts) <= strict_json.MAX_DEPTH
        if is_shallow and set(map(type, records)) == {dict}:
            return _columns(records, data)
    return _columns(
        [_record(*each, data) for each in zip(texts, numbers.tolist(), strict=True)], data
    )


def _record(line: str, number: int, data: Data) -> Json:
    if line == "{" or line.startswith("["):
        message = "starts a JSON document. JSON Lines has one whole {...} a line, and no [ ]."
        raise LabError(message, data.path, number)
    return strict_json.parse_object(line, data.path, number)


def _columns(records: list[Json], data: Data) -> tuple[dict[str, Column], _Neighbours]:
    shapes = dict.fromkeys(map(tuple, records))
    names = dict.fromkeys(chain.from_iterable(shapes))
    _check_width(len(names), len(records), data)
    values: Iterable[list[object] | tuple[object, ...]]
    if len(shapes) == 1:
        values = zip(*map(dict.values, records), strict=True)
    else:
        values = ([record.get(name, cells.ABSENT) for record in records] for name in names)
    neighbours = dict.fromkeys(chain.from_iterable(map(pairwise, shapes)))
    return dict(zip(names, map(cells.of, values), strict=True)), neighbours


def _key_places(text: TextLines, names: list[str]) -> dict[str, Indices]:
    alike = Counter(map(folded, names))
    if not (twins := [name for name in names if alike[folded(name)] > 1]):
        return {}
    rows = ({key: place for place, key in enumerate(_decode(line))} for line in _filled(text))
    places = np.array([[row.get(name, 0) for name in twins] for row in rows])
    return dict(zip(twins, places.T, strict=True))

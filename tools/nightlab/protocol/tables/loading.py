"""From a data file to a table: read it, refuse what would mislead, and identify its rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from nightlab.contract.errors import LabError
from nightlab.contract.rules import CHECKED_TABLES, CURRENT
from nightlab.protocol.canonical import moment
from nightlab.protocol.fingerprints import Indices, Mask, in_hex
from nightlab.protocol.settings import Data
from nightlab.protocol.spelling import folded
from nightlab.protocol.tables import cells, counters, identity, labels, limits, names
from nightlab.protocol.tables.cells import Column, Distinct
from nightlab.protocol.tables.counters import Counters
from nightlab.protocol.tables.frame import ID_COLUMNS, Frame, given
from nightlab.protocol.tables.table import Table
from nightlab.record import files

_READERS = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
    ".npz": "arrays",
    ".parquet": "parquet",
    ".pq": "parquet",
}


def load(data: Data, path: Path, rules: int = CURRENT) -> Table:
    frame, sha256 = read_frame(data, path, rules)
    _check_columns(frame, data)
    answers = cells.distinct(frame.columns[data.target])
    if rules >= CHECKED_TABLES:
        labels.refuse_missing(answers, frame.lines, data)
    moments = _moments(frame.columns[data.order]) if data.order else np.empty(0, np.intp)
    _check_cells(frame, moments < 0, data)
    found = _counters(frame, answers, data) if rules >= CHECKED_TABLES else Counters()
    columns = {name: each for name, each in frame.columns.items() if name not in found.left_out}
    features = {name: columns[name] for name in given(columns, data.target)}
    content = identity.content(features, frame.key_places)
    digests = identity.fingerprints(content, len(frame.lines))
    distinct, fingerprints = np.unique(digests, return_inverse=True)
    ids, clusters = identity.ids(digests, columns[data.target]), fingerprints
    if data.group:
        clusters = identity.clusters(fingerprints, frame.columns[data.group])
    return Table(
        sha256=sha256, rules=rules, columns=columns, lines=frame.lines, ids=in_hex(ids),
        by_id=ids.argsort(), distinct=distinct, fingerprints=fingerprints, clusters=clusters,
        moments=moments, content=list(content), key_places=frame.key_places,
        text_columns=_text_columns(columns), counters=found, merged_labels=frame.merged_labels,
    )  # fmt: skip


@contextmanager
def reading(data: Data, path: Path) -> Iterator[str]:
    """Refuses a file that is not worth opening, or does not open. Gives its reader's name."""
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise LabError(
            "must be a .csv, .tsv, .jsonl, .parquet or .npz file. Unpack or export it as one: "
            'from a spreadsheet, as "CSV UTF-8".',
            data.path,
        )
    try:
        limits.check_bytes(path.stat().st_size, data.path)
        yield reader
    except OSError as error:
        raise LabError(f"cannot be read: {error.strerror}.", data.path) from None


def read_frame(data: Data, path: Path, rules: int = CURRENT) -> tuple[Frame, str]:
    """With the file's digest."""
    with reading(data, path) as reader:
        content = path.read_bytes()
    frame: Frame = import_module(f"{__package__}.{reader}").read(content, data, rules)
    if not len(frame.lines):
        raise LabError("has no rows.", data.path)
    spelled = names.respelled(frame.columns, data)
    columns = {spelled[name]: column for name, column in frame.columns.items()}
    places = {spelled[name]: each for name, each in frame.key_places.items()}
    return replace(frame, columns=columns, key_places=places), files.sha256(content)


def _check_columns(frame: Frame, data: Data) -> None:
    if data.target in ID_COLUMNS or not given(frame.columns, data.target):
        raise LabError(
            "needs a target and another column that are not called `id`. Trials never see a "
            "column of that name, so rename it if they need it.",
            data.path,
        )


def _moments(column: Column) -> Indices:
    """Each row's rank in time, or -1 where its cell tells none."""
    values, codes = cells.distinct(column)
    times = list(map(moment, values))
    ranks = {time: rank for rank, time in enumerate(sorted({t for t in times if t is not None}))}
    return np.array([-1 if time is None else ranks[time] for time in times])[codes]


def _check_cells(frame: Frame, timeless: Mask, data: Data) -> None:
    faults = {
        f"has no value in the column `{name}`. Fill it in, or delete the row if it holds totals, "
        "units or notes.": cells.is_empty(frame.columns[name])
        for name in filter(None, (data.target, data.group, data.order))
    }
    faults[
        "needs a number or a year-first date, such as 2026-01-31 or 2026-01-31T09:30, "
        f"in the column `{data.order}`."
    ] = timeless
    if lines := {fault: frame.lines[rows][0] for fault, rows in faults.items() if rows.any()}:
        first = min(lines, key=lines.__getitem__)
        raise LabError(first, data.path, int(lines[first]))


def _counters(frame: Frame, answers: Distinct, data: Data) -> Counters:
    exempt = [data.order] if data.order else []
    for wanted in data.keep:
        if not (alike := [name for name in frame.columns if folded(name) == folded(wanted)]):
            raise names.missing("keep", wanted, frame.columns, data)
        if not given(alike):
            message = f"has a column `{alike[0]}`, a name that trials never see. Rename it."
            raise LabError(message, data.path)
        exempt += alike
    features = {name: frame.columns[name] for name in given(frame.columns, data.target)}
    return counters.find(features, answers, exempt)


def _text_columns(columns: dict[str, Column]) -> list[str]:
    texts = ((name, cells.is_text(columns[name])) for name in given(columns))
    first = {name: int(rows.argmax()) for name, rows in texts if rows.any()}
    return sorted(first, key=first.__getitem__)

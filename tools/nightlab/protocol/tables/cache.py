"""Keeping a large table as it was read, so that the next command need not read it again.

It holds the reserved rows, so it lies where no session or trial can see. It is found by a digest of
all that it depends on, and whatever goes wrong with it, the file is read instead.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from os import fsync
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from nightlab.protocol.fingerprints import Indices
from nightlab.protocol.schema import Data
from nightlab.protocol.tables import loading
from nightlab.protocol.tables.counters import Counters
from nightlab.protocol.tables.table import Table
from nightlab.record import files

FEWEST_CELLS = 200_000
"""A smaller table is read in less time than Arrow takes to import."""

_MOST_MEMOS = 8
_ARRAYS = ("lines", "ids", "by_id", "distinct", "fingerprints", "clusters", "moments")
_FACTS = ("sha256", "rules", "content", "text_columns", "counters", "merged_labels")
_UNUSABLE = (OSError, ValueError, EOFError, pa.ArrowException)


def load(data: Data, path: Path, rules: int, cache: Path) -> Table:
    def place(sha256: str) -> Path:
        settings = data.model_dump(mode="json", exclude={"path", "reserve", "per_seal"})
        key = [sha256, path.suffix, settings, rules, sys.version, pa.__version__, _readers()]
        return cache / files.sha256(json.dumps(key).encode())

    if cache.exists():
        with loading.reading(data, path):
            folder = place(files.sha256_of(path))
        with suppress(*_UNUSABLE):
            return replace(_read(folder), memo=partial(_memo, folder))
        shutil.rmtree(cache, ignore_errors=True)
    table = loading.load(data, path, rules)
    pa.default_memory_pool().release_unused()
    if len(table) * len(table.columns) >= FEWEST_CELLS:
        folder = place(table.sha256)  # of the bytes that were read, should the file have changed
        try:
            _write(table, folder)
        except _UNUSABLE:
            shutil.rmtree(cache, ignore_errors=True)  # a full disk needs the room
        else:
            return replace(table, memo=partial(_memo, folder))
    return table


def _readers() -> list[str]:
    """Another nightlab may read the same file otherwise."""
    return [files.sha256_of(each) for each in sorted(Path(__file__).parents[1].rglob("*.py"))]


@contextmanager
def _whole_or_not(path: Path) -> Iterator[IO[bytes]]:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        yield draft.file
        draft.flush()
        fsync(draft.fileno())
    Path(draft.name).replace(path)


def _write(table: Table, folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder.parent / ".gitignore").write_text("*\n")  # a project may not ignore `.lab/` yet
    for name in _ARRAYS:
        with _whole_or_not(folder / f"{name}.npy") as file:
            np.save(file, getattr(table, name))
    facts = {name: getattr(table, name) for name in _FACTS} | {"columns": list(table.columns)}
    facts["key_places"] = {name: places.tolist() for name, places in table.key_places.items()}
    columns = {str(place): column for place, column in enumerate(table.columns.values())}
    batch = pa.record_batch(columns, metadata={"facts": json.dumps(facts)})
    with _whole_or_not(folder / "cells.arrow") as file, pa.ipc.new_file(file, batch.schema) as ipc:
        ipc.write(batch)


def _read(folder: Path) -> Table:
    """Mapped, so that a command pays only for the columns that it touches."""
    batch = pa.ipc.open_file(pa.memory_map(str(folder / "cells.arrow"))).get_batch(0)
    found = json.loads(batch.schema.metadata[b"facts"])
    found["columns"] = dict(zip(found["columns"], batch.columns, strict=True))
    found["counters"] = Counters(*found["counters"])
    found["key_places"] = {name: np.array(places) for name, places in found["key_places"].items()}
    return Table(**found, **{name: _mapped(folder / f"{name}.npy") for name in _ARRAYS})


def _mapped(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def _memo(folder: Path, key: str, make: Callable[[], Indices]) -> Indices:
    path = folder / f"{key}.memo"
    with suppress(*_UNUSABLE):
        return _mapped(path)
    made = make()
    with suppress(OSError):
        by_age = sorted(folder.glob("*.memo"), key=lambda each: each.stat().st_mtime)
        for stale in by_age[: 1 - _MOST_MEMOS]:
            stale.unlink()
        with _whole_or_not(path) as file:
            np.save(file, made)
    return made

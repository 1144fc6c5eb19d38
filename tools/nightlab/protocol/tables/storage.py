"""A table as a folder of files. Each bears its own SHA-256 as a suffix, so that damage shows."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from nightlab.protocol.fingerprints import Indices
from nightlab.protocol.tables.counters import Counters
from nightlab.protocol.tables.table import Table
from nightlab.record import files

_MOST_MEMOS = 8
_ARRAYS = ("lines", "ids", "by_id", "distinct", "fingerprints", "clusters", "moments")
_FACTS = ("sha256", "rules", "content", "text_columns", "counters", "merged_labels")


def write(table: Table, folder: Path) -> Table:
    """Returns it with a memo in that folder."""
    folder.mkdir(exist_ok=True)
    for name in _ARRAYS:
        with _writing(folder / name) as file:
            np.save(file, getattr(table, name))
    facts = {name: getattr(table, name) for name in _FACTS} | {"columns": list(table.columns)}
    facts["key_places"] = {name: places.tolist() for name, places in table.key_places.items()}
    columns = {str(place): column for place, column in enumerate(table.columns.values())}
    batch = pa.record_batch(columns, metadata={"facts": json.dumps(facts)})
    with _writing(folder / "cells") as file, pa.ipc.new_file(file, batch.schema) as ipc:
        ipc.write(batch)
    return replace(table, memo=partial(_memo, folder))


def read(folder: Path) -> Table | None:
    """None unless it is whole. It is mapped, so a command holds only the columns that it uses."""
    try:
        batch = pa.ipc.open_file(pa.memory_map(str(_intact(folder / "cells")))).get_batch(0)
        found = {name: _array(folder / name) for name in _ARRAYS}
    except OSError:
        return None
    facts = json.loads(batch.schema.metadata[b"facts"])
    facts["columns"] = dict(zip(facts["columns"], batch.columns, strict=True))
    facts["counters"] = Counters(*facts["counters"])
    facts["key_places"] = {name: np.array(places) for name, places in facts["key_places"].items()}
    return Table(**(facts | found), memo=partial(_memo, folder))


def _memo(folder: Path, key: str, make: Callable[[], Indices]) -> Indices:
    path = folder / f"memo-{key}"
    with suppress(OSError):
        return _array(path)
    made = make()
    with suppress(OSError):
        by_age = sorted(folder.glob("memo-*"), key=lambda each: each.stat().st_mtime)
        for stale in by_age[: 1 - _MOST_MEMOS]:
            stale.unlink()
        with _writing(path) as file:
            np.save(file, made)
    return made


@contextmanager
def _writing(path: Path) -> Iterator[IO[bytes]]:
    """Never in place, since another process may have the file mapped."""
    descriptor, name = tempfile.mkstemp(dir=path.parent)
    draft = Path(name)
    try:
        with open(descriptor, "wb") as file:
            yield file
        draft.replace(path.with_suffix(f".{files.sha256_of(draft)}"))
    finally:
        draft.unlink(missing_ok=True)


def _intact(path: Path) -> Path:
    for found in path.parent.glob(f"{path.name}.*"):
        if found.suffix == f".{files.sha256_of(found)}":
            return found
    raise FileNotFoundError(path)


def _array(path: Path) -> np.ndarray:
    return np.asarray(np.load(_intact(path), mmap_mode="r"))

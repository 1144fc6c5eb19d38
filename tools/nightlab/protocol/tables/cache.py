"""Reading a data file no more often than it changes.

A table is found by a digest of all that it depends on. A large one is also kept on disk, where no
session or trial can see its reserved rows. Whatever goes wrong there, the file is read instead.
"""

import functools
import json
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from nightlab.protocol.settings import Data
from nightlab.protocol.tables import loading, storage
from nightlab.protocol.tables.table import Table
from nightlab.record import files, strict_json

FEWEST_CELLS = 200_000
"""A smaller table is read in less time than Arrow takes to import."""
SPARE_BYTES = 2 * 2**30
"""With less free, the night's outputs need the room."""

_CLOCK_TICK_NS = 2 * 10**9  # of the coarsest file systems

_latest: dict[Path, Table] = {}


def load(data: Data, path: Path, rules: int, cache: Path) -> Table:
    def place(sha256: str) -> Path:
        settings = data.model_dump(mode="json", exclude={"path", "reserve", "per_seal"})
        key = [sha256, path.suffix, settings, rules, sys.version, pa.__version__, _readers()]
        return cache / files.sha256(json.dumps(key).encode())

    with loading.reading(data, path):
        folder = place(_sha256(path))
    if (table := _latest.get(folder)) is None:
        _latest.clear()
        if (table := storage.read(folder)) is None:
            shutil.rmtree(cache, ignore_errors=True)
            table = loading.load(data, path, rules)
            pa.default_memory_pool().release_unused()
            folder = place(table.sha256)  # of the bytes that were read, should they have changed
            table = _stored(table, folder)
        _latest[folder] = table
    return table


def _sha256(path: Path) -> str:
    """A second write within one tick of the disk's clock leaves the stamp as it was."""
    stamp = files.stamp(path)
    is_settled = stamp and time.time_ns() - stamp[-1] > _CLOCK_TICK_NS
    return _settled_sha256(path, stamp) if is_settled else files.sha256_of(path)


@functools.lru_cache(maxsize=1)
def _settled_sha256(path: Path, _: files.Stamp | None) -> str:
    return files.sha256_of(path)


@functools.cache
def _readers() -> list[str]:
    """Another nightlab may read the same file otherwise."""
    sources = [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(strict_json.__file__)]
    return list(map(files.sha256_of, sources))


def _stored(table: Table, folder: Path) -> Table:
    if len(table) * len(table.columns) < FEWEST_CELLS:
        return table
    with suppress(OSError):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder.parent / ".gitignore").write_text("*\n")  # a project may not ignore `.lab/` yet
        if shutil.disk_usage(folder.parent).free >= SPARE_BYTES:
            return storage.write(table, folder)
    shutil.rmtree(folder.parent, ignore_errors=True)
    return table

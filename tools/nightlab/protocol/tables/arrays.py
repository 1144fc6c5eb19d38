""".npz: one array a column."""

import io
import math
import sys
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np

from nightlab.contract.errors import LabError
from nightlab.protocol.settings import Data
from nightlab.protocol.tables import cells, limits
from nightlab.protocol.tables.frame import Frame

_DAMAGE = (
    zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, ValueError, OSError, EOFError,
    RuntimeError, OverflowError, MemoryError,
)  # fmt: skip


def read(content: bytes, data: Data, _rules: int) -> Frame:
    arrays = _arrays(content, data.path)
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or () in lengths:
        shapes = ", ".join(f"`{name}` {array.shape}" for name, array in arrays.items())[:500]
        raise LabError(f"needs arrays of one length, an entry a row. It has: {shapes}.", data.path)
    limits.check(max(map(len, arrays.values())), limits.MAX_ROWS, "rows", data.path)
    # An array with an empty axis takes no room until it becomes lists.
    values = sum(math.prod(filter(None, array.shape)) for array in arrays.values())
    limits.check(values, limits.MAX_VALUES, "values", data.path)
    return Frame.by_position({n: cells.of(_listed(n, array, data)) for n, array in arrays.items()})


def _arrays(content: bytes, name: str) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_members(archive.infolist(), name)
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return {key: np.asarray(arrays[key]) for key in arrays.files}
    except _DAMAGE:
        message = "is damaged or holds pickled objects. Save plain arrays with numpy.savez."
        raise LabError(message, name) from None


def _check_members(members: list[zipfile.ZipInfo], name: str) -> None:
    limits.check(len(members), limits.MAX_COLUMNS, "columns", name)
    limits.check_unpacked(sum(member.file_size for member in members), name)
    # With other methods, zipfile does not hold a member to the size that it claims.
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise LabError("is packed in a way that numpy does not use. Use numpy.savez.", name)


def _listed(name: str, array: Any, data: Data) -> list[Any]:
    if array.dtype.kind == "f" and not np.isinf(array).any():
        array = np.where(np.isnan(array), np.array(None), array.astype(float))
    elif array.dtype.kind == "M":
        array = array.astype(str)
    elif array.dtype.kind not in "biu" and not _is_text(array):
        message = f"needs finite numbers, Unicode text or dates in the array `{name}`."
        raise LabError(message, data.path)
    return list(array.tolist())


def _is_text(array: Any) -> bool:
    """numpy loads any four bytes as a character, and Python then fails on them."""
    if array.dtype.kind != "U":
        return False
    characters = np.frombuffer(array.tobytes(), array.dtype.byteorder + "u4")
    return bool((characters <= sys.maxunicode).all())

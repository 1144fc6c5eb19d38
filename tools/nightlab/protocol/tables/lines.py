"""A text file's lines. They are decoded as they are read, so that the file is held only once."""

import codecs
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import overload

import numpy as np
import pyarrow as pa

from nightlab.contract.errors import LabError
from nightlab.protocol.fingerprints import Indices
from nightlab.protocol.tables import limits
from nightlab.record import files

_LINES_AT_ONCE = 1024
_BYTES_AT_ONCE = 2**22


class TextLines(Sequence[str]):
    def __init__(self, content: bytes, starts: Indices) -> None:
        """The last of `starts` is where a further line would start."""
        self._content, self._starts = content, starts

    def __len__(self) -> int:
        return len(self._starts) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> "TextLines": ...
    def __getitem__(self, index: int | slice) -> "str | TextLines":
        if isinstance(index, slice):
            start, stop, _ = index.indices(len(self))
            return TextLines(self._content, self._starts[start : max(start, stop) + 1])
        return self._text(range(len(self))[index], 1)

    def __iter__(self) -> Iterator[str]:
        firsts = range(0, len(self), _LINES_AT_ONCE)
        return chain.from_iterable(self._text(n, _LINES_AT_ONCE).split("\n") for n in firsts)

    def _text(self, first: int, count: int) -> str:
        start, end = self._starts[[first, min(first + count, len(self))]]
        return self._content[start : end - 1].decode()


def read(content: bytes, name: str) -> TextLines:
    if not _is_utf8(content):
        files.decode(content, name, limits.MAX_BYTES)  # to name the line
    content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (nul := content.find(b"\0")) >= 0:
        message = "holds a NUL character, as UTF-16 and binary files do. Save it as UTF-8."
        raise LabError(message, name, content.count(b"\n", 0, nul) + 1)
    limits.check(content.count(b"\n"), limits.MAX_LINES, "lines", name)
    starts = np.concatenate([[0], *_line_starts(content), [len(content) + 1]])
    lines = TextLines(content, starts)
    # No line has more characters than bytes.
    if long := np.flatnonzero(np.diff(starts) > limits.MAX_LINE).tolist():
        worst = max(long, key=lambda index: len(lines[index]))
        limits.check(len(lines[worst]), limits.MAX_LINE, "characters on one line", name, worst + 1)
    return lines


def _is_utf8(content: bytes) -> bool:
    buffers = [None, pa.py_buffer(np.array([0, len(content)], np.int64)), pa.py_buffer(content)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _line_starts(content: bytes) -> Iterator[Indices]:
    octets = np.frombuffer(content, np.uint8)
    for offset in range(0, len(octets), _BYTES_AT_ONCE):
        yield np.flatnonzero(octets[offset : offset + _BYTES_AT_ONCE] == ord("\n")) + offset + 1

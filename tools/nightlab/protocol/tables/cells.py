"""A column: an Arrow array that holds each cell as JSON, the way that trials get it.

JSON is the one type that fits every format, and rows are made of it by joining alone. A null stands
for a key that the row lacks. Arrow spells the common cells, and Python the rest, so that the text
is always Python's own: digests depend on it.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightlab.protocol.canonical import canonical
from nightlab.protocol.fingerprints import Indices, Mask

Column: TypeAlias = Any
Texts: TypeAlias = Any
"""An Arrow array of strings."""

ABSENT = object()

_FEWEST_BYTES, _BYTES_A_COLUMN, _MOST_BYTES = 2**21, 2**17, 2**26
_compact = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_sorted = json.JSONEncoder(sort_keys=True).encode
_EMPTY = pa.array([b"null", b'""'])
_NOTHING = pa.scalar(None, pa.binary())
# Numbers, words and ISO dates that `canonical` leaves alone, and that need no escape.
_SETTLED = (
    r"^(-?\d+(\.\d+)?(e-\d+)?"
    r'|"([A-Za-z]|\d{4}-\d\d-\d\d)([ !#-&(-[\]-~]*[!#-&(-[\]-~])?")$'
)
_SWITCH = r'(?i)^"(true|false)"$'


class Distinct(NamedTuple):
    """A column's different values, and which of them each row has."""

    values: list[Any]
    codes: Indices

    def where(self, holds: Callable[[Any], object]) -> Mask:
        return np.array([bool(holds(value)) for value in self.values], bool)[self.codes]


def of(values: Sequence[Any]) -> Column:
    """Raises ValueError for a number that JSON does not have."""
    kinds = set(map(type, values)) - {NoneType}
    if kinds in ({int}, {float}, {str}, {bool}):
        with suppress(OverflowError, UnicodeError):  # beyond 64 bits, or a lone surrogate
            return of_array(pa.array(values))
    texts = (
        None if each is ABSENT else _compact(each).encode(errors="surrogatepass") for each in values
    )
    return pa.array(texts, pa.binary(), size=len(values))


def of_array(array: Any) -> Column:
    """From Arrow's integers, doubles, booleans or strings."""
    texts = array.cast(pa.string()).view(pa.binary())
    if pa.types.is_floating(array.type):
        texts = _as_python_floats(array.to_numpy(zero_copy_only=False), texts)
    elif pa.types.is_string(array.type):
        quoted = pc.binary_join_element_wise(b'"', texts, b'"', b"")
        escaped = mask(pc.match_substring_regex(texts, r'["\\\x00-\x1f]'))
        texts = patched(quoted, escaped, lambda text: _compact(text[1:-1].decode()).encode())
    return texts.fill_null(b"null") if texts.null_count else texts


def _as_python_floats(numbers: np.ndarray, texts: Column) -> Column:
    """Both write the fewest digits. They differ in the `.0`, and in when they use an exponent."""
    if np.count_nonzero(~np.isfinite(numbers)) > texts.null_count:
        raise ValueError("JSON has only finite numbers")
    unusual = (np.abs(numbers) < 1e-4) & (numbers != 0) | (np.abs(numbers) >= 1e16)
    if b"e" in content_of(texts):
        unusual |= mask(pc.match_substring(texts, "e"))
    whole = (numbers == np.floor(numbers)) & ~unusual
    if whole.any():
        pointed = pc.binary_join_element_wise(texts.filter(whole), b".0", b"")
        texts = pc.replace_with_mask(texts, whole, pointed)
    return patched(texts, unusual, lambda text: repr(float(text)).encode())


def mask(flags: Any) -> Mask:
    """Arrow's booleans as numpy's. A null is false."""
    known = flags.fill_null(False) if flags.null_count else flags
    return np.asarray(known.to_numpy(zero_copy_only=False))


def content_of(texts: Column | Texts) -> bytes:
    """All of its cells, end to end."""
    if texts.null_count:  # Arrow may leave a cell's text behind its null
        texts = texts.drop_null()
    _, offsets, content = texts.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return bytes(content[start:end])


def patched(texts: Column | Texts, chosen: Mask, change: Callable[[Any], Any]) -> Column | Texts:
    """With the chosen cells changed. Python sees each different one once."""
    if not chosen.any():
        return texts
    encoded = texts.filter(chosen).dictionary_encode()
    changed = pa.array(map(change, encoded.dictionary.to_pylist()), texts.type)
    return pc.replace_with_mask(texts, chosen, changed.take(encoded.indices))


def values(column: Column) -> list[Any]:
    """A key that a row lacks gives None."""
    listed = b",".join(text or b"null" for text in column.to_pylist())
    return list(json.loads(f"[{listed.decode(errors='surrogatepass')}]"))


def encoded(column: Column) -> tuple[Column, Indices]:
    """Its different cells, and which of them each row has."""
    found = column.dictionary_encode(null_encoding="encode")
    return found.dictionary, found.indices.to_numpy().astype(np.intp)


def distinct(column: Column) -> Distinct:
    texts, codes = encoded(column)
    return Distinct(values(texts), codes)


def is_text(column: Column) -> Mask:
    return mask(pc.starts_with(column, '"'))


def is_empty(column: Column) -> Mask:
    return mask(pc.or_(pc.is_in(column, _EMPTY), column.is_null()))


def canonical_texts(column: Column, spell: Callable[[object], str] = _sorted) -> Column:
    """`spell(canonical(value))` for each cell, or null for an empty one."""
    if (empty := is_empty(column)).any():
        column = pc.if_else(empty, _NOTHING, column)
    if (whole := mask(pc.ends_with(column, ".0"))).any():
        bare = pc.binary_slice(column.filter(whole), 0, -2)
        column = pc.replace_with_mask(column, whole, pc.if_else(pc.equal(bare, b"-0"), b"0", bare))
    if not content_of(column).translate(None, b"-.0123456789"):
        return column
    is_settled = pc.match_substring_regex(column, _SETTLED)
    odd = mask(pc.or_(pc.invert(is_settled), pc.match_substring_regex(column, _SWITCH)))

    def respelled(text: bytes) -> bytes:
        return spell(canonical(json.loads(text.decode(errors="surrogatepass")))).encode()

    if (quote := spell("")[0]) != '"':
        column = pc.if_else(odd, column, pc.replace_substring(column, '"', quote))
    return patched(column, odd, respelled)


def batches(columns: Mapping[bytes, Column], rows: int) -> Iterator[slice]:
    """Of so many rows of these columns, as many at once as are cheap to join with their keys."""
    sizes = (len(key) + column.nbytes / len(column) for key, column in columns.items())
    # Each call to Arrow has its price, and a wide table takes many.
    room = min(max(_BYTES_A_COLUMN * len(columns), _FEWEST_BYTES), _MOST_BYTES)
    return slices(rows, math.ceil(room / sum(sizes)))


def slices(rows: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, rows, step))


def joined(columns: Mapping[bytes, Column], end: bytes = b"") -> Column:
    """Each row's cells, each behind the text that is its key here. A null leaves out both."""
    pieces = []
    for before, column in columns.items():
        lead = pc.if_else(column.is_valid(), before, _NOTHING) if column.null_count else before
        pieces += [lead, column]
    return pc.binary_join_element_wise(*pieces, end, b"", null_handling="replace")

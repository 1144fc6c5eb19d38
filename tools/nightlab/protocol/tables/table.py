"""The owner's data as rows with an identity, and the files that trials and scorers are given."""

import io
import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nightlab.protocol.fingerprints import Digests, Fingerprints, Indices, Mask, in_hex
from nightlab.protocol.spelling import folded
from nightlab.protocol.tables import cells, identity
from nightlab.protocol.tables.cells import Column
from nightlab.protocol.tables.counters import Counters
from nightlab.protocol.tables.frame import given
from nightlab.record import strict_json
from nightlab.record.strict_json import Json

Memo = Callable[[str, Callable[[], Indices]], Indices]
"""Gives what the function gives. It may remember that by the key."""

# Readers that use str.splitlines() would break a row at these three characters.
_LINE_BREAKS = {each.encode(): b"\\u%04x" % ord(each) for each in "\x85\u2028\u2029"}
_SURROGATE = re.compile(rb"\xed[\xa0-\xbf].")


def no_memo(_key: str, make: Callable[[], Indices]) -> Indices:
    return make()


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    fingerprint: str
    values: Json
    cluster: str


@dataclass(frozen=True, eq=False)
class Table:
    """Its arrays have an entry for each row, in the file's order, unless they say otherwise."""

    sha256: str
    rules: int
    """The version of the rules under which it was read."""
    columns: dict[str, Column]
    lines: Indices
    """Where it starts in the file."""
    ids: NDArray[np.bytes_]
    """Unique and opaque: it tells nothing of the row's place or its target."""
    by_id: Indices
    """The rows, in the order of their ids."""
    distinct: Digests
    """Every different fingerprint, in order."""
    fingerprints: Indices
    """Into `distinct`. Of the content, without the target and any id column or row counter."""
    clusters: Indices
    """Into `distinct`. Shared by rows that must stay together: one group, or one fingerprint."""
    moments: Indices
    """Its rank in time. Empty with no `order`."""
    content: list[str]
    """The case-folded names of the columns that fingerprints are made of."""
    key_places: Mapping[str, Indices]
    """As in a `Frame`."""
    text_columns: list[str]
    counters: Counters
    merged_labels: bool
    """Whether answers that the file spells differently became one number."""
    memo: Memo = no_memo

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def rows(self) -> "Selection":
        return Selection(self, np.arange(len(self)))

    def select(self, rows: Indices | Mask) -> "Selection":
        """In the order of their ids, which tells nothing of the file's."""
        chosen = np.zeros(len(self), bool)
        chosen[rows] = True
        return Selection(self, self.by_id[chosen[self.by_id]])

    def among(self, fingerprints: Set[str]) -> "Selection":
        return self.select(self.is_among(fingerprints))

    def is_among(self, fingerprints: Set[str]) -> Mask:
        return Fingerprints.of(fingerprints).holds(self.distinct)[self.fingerprints]

    def fingerprints_of(self, rows: Indices | Mask) -> Fingerprints:
        return Fingerprints(self.distinct[self.fingerprints[rows]])

    def classes(self, column: str) -> Indices:
        """A number for each row, which those share whose values print alike."""
        values, codes = cells.distinct(self.columns[column])
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(str(each), len(numbers)) for each in values])[codes]

    def text_labels(self, target: str) -> set[str]:
        column = self.columns[target]
        return set(cells.values(column.filter(cells.is_text(column)).unique()))

    def has_twin_labels(self, target: str) -> bool:
        """Whether two answers differ only in letter case or spaces, as `Yes` and `yes` do."""
        texts = self.text_labels(target)
        return len(set(map(folded, texts))) < len(texts)

    def checksums(self, target: str) -> NDArray[np.uint32]:
        """Of each cell: a row for each of `distinct`, and a column for each of `content`."""
        features = {name: self.columns[name] for name in given(self.columns, target)}
        columns = identity.content(features, self.key_places)
        rows = np.empty(len(self.distinct), np.intp)
        rows[self.fingerprints] = np.arange(len(self))
        found = np.empty((len(self.content), len(rows)), np.uint32)
        for place, name in enumerate(self.content):
            different, codes = cells.encoded(columns[name])
            texts = cells.canonical_texts(different, ascii).fill_null(b"None").to_pylist()
            found[place] = np.fromiter(map(zlib.crc32, texts), np.uint32)[codes[rows]]
        return found.T


@dataclass(frozen=True, eq=False)
class Selection(Sequence[Row]):
    """Some of a table's rows. A `Row` is slow to make, so ask for all of one field at once."""

    table: Table
    places: Indices

    def __len__(self) -> int:
        return len(self.places)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Selection) and list(self) == list(other)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice | Mask | Indices) -> "Selection": ...
    def __getitem__(self, index: int | slice | Mask | Indices) -> "Row | Selection":
        if isinstance(index, int):
            return next(iter(Selection(self.table, self.places[[index]])))
        return Selection(self.table, self.places[index])

    def __iter__(self) -> Iterator[Row]:
        table = self.table
        keyed = {f",{json.dumps(name)}:".encode(): each for name, each in table.columns.items()}
        for batch, taken in self._batches(keyed):
            fingerprints, clusters = (
                in_hex(table.distinct[each[batch.places]]).astype(str).tolist()
                for each in (table.fingerprints, table.clusters)
            )
            texts = cells.joined(taken, b"}").to_pylist()
            records = (json.loads("{" + text[1:].decode(errors="surrogatepass")) for text in texts)
            yield from map(Row, batch.ids, fingerprints, records, clusters)

    def _batches(
        self, columns: Mapping[bytes, Column]
    ) -> Iterator[tuple["Selection", dict[bytes, Column]]]:
        """Some of the rows at a time, with their cells in these columns."""
        for batch in map(self.__getitem__, cells.batches(columns, len(self))):
            places = pa.array(batch.places)
            yield batch, {key: column.take(places) for key, column in columns.items()}

    @cached_property
    def ids(self) -> list[str]:
        return list(map(bytes.decode, self.table.ids[self.places].tolist()))

    @property
    def fingerprints(self) -> Fingerprints:
        return self.table.fingerprints_of(self.places)

    def values(self, column: str) -> Iterator[Any]:
        for _, taken in self._batches({b"": self.table.columns[column]}):
            yield from cells.values(*taken.values())

    def training_lines(self) -> bytes:
        return self._lines({name: name for name in given(self.table.columns)})

    def case_lines(self, target: str) -> bytes:
        return self._lines({name: name for name in given(self.table.columns, but=target)})

    def answer_lines(self, target: str) -> bytes:
        return self._lines({"answer": target})

    def _lines(self, names: Mapping[str, str]) -> bytes:
        """JSON Lines of each row's id, and of these keys with the columns that they stand for."""
        columns, file = self.table.columns, io.BytesIO()
        keyed = {b",%b:" % strict_json.line(key): columns[name] for key, name in names.items()}
        for batch, taken in self._batches(keyed):
            ids = cells.of_array(pa.array(self.table.ids[batch.places], pa.string()))
            text = cells.content_of(cells.joined({b'{"id":': ids, **taken}, b"}\n"))
            file.write(text if text.isascii() else _readable(text))
        return file.getvalue()


def _readable(lines: bytes) -> bytes:
    for character, escape in _LINE_BREAKS.items():
        lines = lines.replace(character, escape)
    return _SURROGATE.sub(b"?", lines)

"""Digests of rows: 16 hexadecimal digits in the record, and 64-bit numbers in memory."""

from collections.abc import Iterable, Iterator, Set
from hashlib import sha256
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

Digests = NDArray[np.uint64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_AT_ONCE = 2**14


def digests(texts: Iterable[bytes]) -> Digests:
    """The start of each one's SHA-256."""
    rest, found = iter(texts), [np.empty(0, np.uint64)]
    while batch := b"".join([sha256(text).digest() for text in islice(rest, _AT_ONCE)]):
        found.append(np.frombuffer(batch, ">u8")[::4].astype(np.uint64))
    return np.concatenate(found)


def in_hex(numbers: Digests) -> NDArray[np.bytes_]:
    return np.frombuffer(numbers.astype(">u8").tobytes().hex().encode(), "S16")


def from_hex(texts: Iterable[str]) -> Digests:
    return np.frombuffer(bytes.fromhex("".join(texts)), ">u8").astype(np.uint64)


class Fingerprints(Set[str]):
    """A set that takes 8 bytes a row. It yields them in order."""

    def __init__(self, numbers: Digests) -> None:
        ordered = np.sort(numbers)
        self.numbers = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])

    @classmethod
    def of(cls, fingerprints: Iterable[str] = ()) -> "Fingerprints":
        if isinstance(fingerprints, Fingerprints):
            return fingerprints
        return cls(from_hex(fingerprints))

    _from_iterable = of  # type: ignore[assignment]

    def holds(self, numbers: Digests) -> Mask:
        """Quickest if they are sorted."""
        if not self:
            return np.zeros(len(numbers), bool)
        found: Mask = self.numbers.take(self.numbers.searchsorted(numbers), mode="clip") == numbers
        return found

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[str]:
        return iter(self.numbers.astype(">u8").tobytes().hex(" ", 8).split())

    def __contains__(self, fingerprint: object) -> bool:
        return isinstance(fingerprint, str) and bool(self.holds(from_hex([fingerprint]))[0])

    def __or__(self, other: Set[Any]) -> "Fingerprints":
        return Fingerprints(np.append(self.numbers, self.of(other).numbers))

    def __sub__(self, other: Set[Any]) -> "Fingerprints":
        return Fingerprints(self.numbers[~self.of(other).holds(self.numbers)])

"""The one source of every seed, split and order that is not derived from another seed.

Ids and secrets are no draws, and come from `secrets`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from random import Random, SystemRandom

_source: Random = SystemRandom()


def source() -> Random:
    return _source


def fresh_seed(bits: int = 48) -> int:
    return _source.getrandbits(bits)


@contextmanager
def drawn_from(seeded: Random) -> Iterator[None]:
    """For tests and benchmarks. No command, key or variable leads here."""
    global _source
    before, _source = _source, seeded
    try:
        yield
    finally:
        _source = before

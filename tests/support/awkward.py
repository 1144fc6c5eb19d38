"""Seeded tables of cells that are easy to spell or hash in another way.

`tests/released/1.5/rows.json` holds what the release made of them, so they must never change.
"""

import csv
import hashlib
import io
import json
import struct
from random import Random

import numpy as np

FLOATS = [
    0.0, -0.0, 1.0, -3.0, 0.1, 0.1 + 0.2, 1e-4, 9.9e-5, 1.5e-7, 5e-324, 1e15, 1e16, 1e21, 1e22,
    123456789012345.6, 2.0**53, 2.0**63, -1e100, 1.7976931348623157e308,
]  # fmt: skip
INTEGERS = [0, 1, -1, 7, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
BIG = [2**63, 2**64, -(2**63) - 1, 10**30 + 1, 5]
TEXTS = [
    "Zoë", "Zoe\u0308", "日本語", "😀", "a\u2028b", "a\x85b", "a\x7fb", "a\x01b", 'say "hi"',
    "it's", "back\\slash", "a/b", "two\nlines", "tab\there", "a,b;c", " padded ", "\xa0a", "TRUE",
    "false", "True story", "2026-01-05", "2026/1/5", "2026.1.5 09:30", "2026-01-05T09:30", "x.0",
    "e", "",
]  # fmt: skip
NUMERALS = [
    "1", "1.0", "-0", "-0.0", "1e3", "1E-7", "2.50", "+4", ".5", "5.", "\uff11\uff12", "٣", "NA",
    "",
]  # fmt: skip
CODES = ["007", "010", "0", "12", "00"]
NESTED = [
    [], {}, [1.0, "2", [" a ", None]], {"b": 1.0, "a": {"é": [1e22, "1"]}}, {"a": 1, "b": "1"},
    [True, 10**30], None,
]  # fmt: skip
NAMES = ["a", "B", "größe", "名前", 'q"uote', "x y", "Z", "ID", "ß", "m/s", "_"]
SUFFIXES = ("csv", "tsv", "jsonl", "npz")


def _any_float(chance):
    (number,) = struct.unpack(">d", chance.getrandbits(62).to_bytes(8))
    return chance.choice([number, -1 / (number + 1e-300), round(chance.random() * 1e3, 3)])


def _column(chance, suffix, rows):
    pools = [FLOATS, [_any_float(chance) for _ in range(rows)], INTEGERS, TEXTS, [True, False]]
    if suffix != "npz":
        pools += [BIG, NUMERALS, CODES, [*FLOATS, None], [*INTEGERS, None], [*BIG, 0.5], [None]]
    if suffix == "jsonl":
        pools += [NESTED, [*FLOATS, *BIG, *TEXTS, *NUMERALS, *NESTED, True, "\ud800"]]
    pool = chance.choice(pools)
    return [chance.choice(pool) for _ in range(rows)]


def _saved(chance, suffix, columns):
    rows = list(zip(*columns.values(), strict=True))
    if suffix == "npz":
        np.savez(packed := io.BytesIO(), **columns, pixels=np.float32([[0.1, np.nan]] * len(rows)))
        return packed.getvalue()
    if suffix == "jsonl":
        keyed = (list(zip(columns, row, strict=True)) for row in rows)
        records = (
            {k: v for k, v in row if v is not None or chance.random() < 0.5} for row in keyed
        )
        return "\n".join(map(json.dumps, records)).encode()
    writer = csv.writer(text := io.StringIO(), delimiter="," if suffix == "csv" else "\t")
    writer.writerows([columns, *rows])
    return text.getvalue().encode()


def table(seed, folder):
    """Writes one. Returns its keys under `data`."""
    chance, suffix = Random(seed), SUFFIXES[seed % len(SUFFIXES)]
    rows, keys = chance.randrange(20, 60), {"path": str(folder / f"{seed}.{suffix}"), "target": "y"}
    columns = {name: _column(chance, suffix, rows) for name in chance.sample(NAMES, 5)}
    labels = chance.choice([[0, 1], ["no", "Zoë", "😀"], [0.5, -2.0, 1e22], [True, False]])
    columns["y"] = [chance.choice(labels) for _ in range(rows)]
    if chance.random() < 0.4:
        keys["group"] = "who"
        columns["who"] = [f"é{chance.randrange(rows)}" for _ in range(rows)]
    if chance.random() < 0.4:
        keys["order"] = "when"
        columns["when"] = [f"2026/{chance.randrange(1, 13)}/{n % 3 + 1}" for n in range(rows)]
    copied = {name: cells + cells[:3] for name, cells in columns.items()}
    (folder / f"{seed}.{suffix}").write_bytes(_saved(chance, suffix, copied))
    return keys


def digests(table, source, splits, lines, checksums):
    """Of all that a project's record or its trials get from a table, by any release's `splits`.

    `lines` gives the files of some rows, and `checksums` are by fingerprint and column.
    """
    split = splits.split(table, source, 1, None)
    blocks = splits.deal(table, split, frozenset(sorted(split.reserved)[:1]), 0.9, 2, 3, "y")
    facts = {
        "rows": [(row.id, row.fingerprint, row.cluster) for row in table.rows],
        "split": [sorted(split.open), sorted(split.reserved)],
        "fold": [[row.id for row in rows] for rows in splits.fold(table, source, split, 2)],
        "blocks": [[row.id for row in block] for block in blocks],
        "files": lines(table.rows),
        "cells": sorted((row, sorted(cells)) for row, cells in checksums.items()),
    }
    return {
        key: hashlib.sha256(ascii(each).encode()).hexdigest()[:8] for key, each in facts.items()
    }

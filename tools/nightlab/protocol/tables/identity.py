"""What identifies a row. Projects have these digests on record, so they must never change.

A digest is the first 16 hexadecimal digits of a SHA-256:

| Of a row's  | The text that is hashed                                                          |
|-------------|----------------------------------------------------------------------------------|
| fingerprint | `json.dumps(cells, sort_keys=True)`: its canonical cells, by case-folded name    |
| answer      | The same, of its canonical target                                                |
| id          | `f"{key}{(fingerprint, answer)}{n}"`, for the nth row that has both              |
| key         | `json.dumps(sorted(pairs))`, of every row's fingerprint and answer               |
"""

import hashlib
import json
from collections.abc import Mapping
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightlab.protocol.fingerprints import Digests, Indices, digests, in_hex
from nightlab.protocol.tables import cells
from nightlab.protocol.tables.cells import Column

_BATCH_ROWS = 2**15


def content(features: Mapping[str, Column], places: Mapping[str, Indices]) -> dict[str, Column]:
    """The columns that hold anything, by case-folded name, in the order that rows first fill them.

    Of a row's keys that differ only in letter case, the last one that is filled counts.
    """
    found, latest, first = dict[str, Column](), dict[str, Indices](), dict[str, int]()
    for order, (name, column) in enumerate(features.items()):
        if not (filled := ~cells.is_empty(column)).any():
            continue
        key = name.casefold()
        first[key] = min(first.get(key, len(column)), int(filled.argmax()))
        if key in found:
            place = places.get(name, order)
            column = pc.if_else(filled & (place > latest.get(key, -1)), column, found[key])
        if name in places:
            latest[key] = np.maximum(latest.get(key, -1), np.where(filled, places[name], -1))
        found[key] = column
    return {key: found[key] for key in sorted(found, key=first.__getitem__)}


def fingerprints(content: Mapping[str, Column], rows: int) -> Digests:
    keyed = {f", {json.dumps(name)}: ".encode(): content[name] for name in sorted(content)}

    def objects(batch: slice) -> list[bytes]:
        texts = {key: cells.canonical_texts(column[batch]) for key, column in keyed.items()}
        opened = pc.binary_replace_slice(cells.joined(texts), 0, len(", "), "{")
        return list(pc.binary_join_element_wise(opened, b"}", b"").to_pylist())

    if not keyed:
        return digests([b"{}"] * rows)
    return digests(chain.from_iterable(map(objects, cells.batches(keyed, rows))))


def ids(fingerprints: Digests, target: Column) -> Digests:
    """Ids keyed by every row and answer, so that nobody without the file can work one out."""
    different, codes = cells.encoded(target)
    answers = digests(cells.canonical_texts(different).to_pylist())[codes]
    order = np.lexsort((answers, fingerprints))
    fingerprints, answers = fingerprints[order], answers[order]
    is_new = np.append(True, (np.diff(fingerprints) | np.diff(answers)) != 0)
    places = np.arange(len(order))
    copies = places - np.maximum.accumulate(places * is_new) + 1

    def texts(before: bytes, between: bytes, after: bytes, batch: slice) -> Column:
        pair = (pa.array(in_hex(each[batch]), pa.binary()) for each in (fingerprints, answers))
        return cells.joined(dict(zip((before, between), pair, strict=True)), after)

    listing, batches = hashlib.sha256(b"["), list(cells.slices(len(order), _BATCH_ROWS))
    for batch in batches:
        listed = cells.content_of(texts(b', ["', b'", "', b'"]', batch))
        listing.update(listed if batch.start else listed.removeprefix(b", "))
    listing.update(b"]")
    key = listing.hexdigest()[:16].encode()

    def keyed(batch: slice) -> list[bytes]:
        pairs = texts(key + b"('", b"', '", b"')", batch)
        nth = cells.of_array(pa.array(copies[batch]))
        return list(pc.binary_join_element_wise(pairs, nth, b"").to_pylist())

    found = np.empty_like(fingerprints)
    found[order] = digests(chain.from_iterable(map(keyed, batches)))
    return found


def clusters(fingerprints: Indices, group: Column) -> Indices:
    """For each row, the least fingerprint that it reaches through groups and duplicates."""
    from scipy.sparse import coo_array, csgraph

    groups = cells.encoded(cells.canonical_texts(group))[1] + fingerprints.max() + 1
    nodes = groups.max() + 1
    links = coo_array((np.ones(len(groups), bool), (fingerprints, groups)), (nodes, nodes))
    _, component = csgraph.connected_components(links, directed=False)
    least: Indices = np.unique(component, return_index=True)[1][component[fingerprints]]
    return least

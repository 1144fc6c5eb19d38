"""Rows are known by their digests in stored projects, so each must stay as the release made it."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from nightlab.contract.rules import CURRENT, FIRST
from nightlab.protocol import splits
from nightlab.protocol.fingerprints import Fingerprints
from nightlab.protocol.settings import Data
from nightlab.protocol.tables import cells, identity, json_lines, loading
from support import awkward
from support.released import STORE

RELEASED = json.loads((STORE / "1.5/rows.json").read_text())


def lines(rows):
    return [rows.training_lines(), rows.case_lines("y"), rows.answer_lines("y")]


def digests(keys, rules=FIRST):
    source = Data(**keys)
    table = loading.load(source, Path(source.path), rules)
    by_row = zip(Fingerprints(table.distinct), table.checksums("y").tolist(), strict=True)
    checksums = {row: zip(table.content, each, strict=True) for row, each in by_row}
    return awkward.digests(table, source, splits, lines, checksums)


@pytest.mark.parametrize("seed", range(len(RELEASED)))
def test_an_awkward_table_has_the_rows_and_splits_that_the_release_gave_it(tmp_path, seed):
    keys = awkward.table(seed, tmp_path)
    assert digests(keys, FIRST) == digests(keys, CURRENT) == RELEASED[seed]


@pytest.mark.parametrize("seed", range(8))
def test_so_it_has_when_it_is_taken_a_few_rows_at_a_time(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(cells, "_MOST_BYTES", 1000)
    monkeypatch.setattr(identity, "_BATCH_ROWS", 7)
    monkeypatch.setattr(json_lines, "_BATCH_ROWS", 3)
    assert digests(awkward.table(seed, tmp_path)) == RELEASED[seed]


def test_parquet_which_the_release_did_not_read_gives_the_rows_of_json_lines(tmp_path):
    pools = {
        "floats": [*awkward.FLOATS, None], "integers": [*awkward.INTEGERS, None],
        "texts": [*awkward.TEXTS, None], "numerals": awkward.NUMERALS, "y": [True, False],
        "nested": [{"b": [1.0, 1e22], "a": "é"}, {"b": [], "a": None}, None],
    }  # fmt: skip
    rows = [{name: pool[n % len(pool)] for name, pool in pools.items()} for n in range(60)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    packed, plain = (digests({"path": str(each), "target": "y"}) for each in tmp_path.glob("a.*"))
    assert packed == plain

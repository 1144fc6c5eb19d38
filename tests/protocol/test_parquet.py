import json
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet

from nightlab.contract.errors import LabError
from nightlab.protocol.tables import limits

COLUMNS = {"name": ["Zoë", "Asha"], "size": [1.5, 20.25], "label": [1, 0]}


def packed(columns, metadata=None, **options):
    parquet.write_table(
        pa.table(columns, metadata=metadata), sink := pa.BufferOutputStream(), **options
    )
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
def test_its_rows_are_those_of_the_same_table_as_csv(load, compression):
    columns = {
        **COLUMNS,
        "day": pa.array([datetime(2026, 1, 5), None], pa.timestamp("ns")),
        "share": pa.array([0.1, None], pa.float32()),
    }
    text = "name,size,label,day,share\nZoë,1.5,1,2026-01-05,0.1\nAsha,20.25,0,,\n"
    found = load(packed(columns, compression=compression, row_group_size=1), "a.parquet")
    assert [row.id for row in found.rows] == [row.id for row in load(text).rows]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([True, None], [True, None]),
        ([float("nan"), 2.0], [None, 2.0]),
        (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
        ([[1.0, float("nan")], []], [[1.0, None], []]),
        ([{"a": 1}, None], [{"a": 1}, None]),
        (pa.array([[(1, "a")], []], pa.map_(pa.int8(), pa.string())), [{"1": "a"}, {}]),
        ([Decimal("1.50"), Decimal("2.25")], [1.5, 2.25]),
        ([date(2026, 1, 5), None], ["2026-01-05", None]),
        ([datetime(2026, 1, 5, 9, tzinfo=UTC), None], ["2026-01-05 09:00:00+00:00", None]),
        (pa.array([1_000_000_001, None], pa.timestamp("ns")), ["1970-01-01 00:00:01", None]),
        ([timedelta(minutes=1), None], [60.0, None]),
        ([b"text", None], ["text", None]),
    ],
)
def test_each_type_becomes_plain_json(load, column, expected):
    found = load(packed({**COLUMNS, "x": column}), "a.parquet")
    assert repr([row.values["x"] for row in found.rows]) == repr(expected)


def test_pandas_unnamed_index_is_left_out_and_a_named_range_is_a_column(load):
    years = {"kind": "range", "name": "year", "start": 2020, "stop": 2022, "step": 1}
    note = {"pandas": json.dumps({"index_columns": [years]})}
    found = load(packed({**COLUMNS, "__index_level_0__": [7, 3]}, note), "a.parquet", order="year")
    assert found.rows[1].values == {"year": 2021, "name": "Asha", "size": 20.25, "label": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": [1, None]}, "a.parquet:2: has no value in the column `label`"),
        ({"label": ["a", "NA"]}, "a.parquet:2: has no value in the column `label`"),
        ({"size": [1.0, float("inf")]}, "needs finite numbers.* `size`"),
        ({"image": [{"bytes": b"\x89PNG"}] * 2}, "`image`.* give file names"),
        ({key: [] for key in COLUMNS}, "has no rows"),
    ],
)
def test_a_faulty_column_is_named(load, change, message):
    with pytest.raises(LabError, match=message):
        load(packed(COLUMNS | change), "a.parquet")


def test_a_damaged_file_is_refused_and_never_crashes(load):
    whole, chance = packed(COLUMNS), random.Random(1)
    for content in (b"", b"name,label\na,1\n", whole[:-20]):
        with pytest.raises(LabError, match="is damaged"):
            load(content, "a.parquet")
    refused = 0
    for _ in range(200):
        flipped = bytearray(whole)
        flipped[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        try:
            load(bytes(flipped), "a.parquet")
        except LabError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "VALUES", "UNPACKED_BYTES"])
def test_it_is_held_to_the_limits(load, monkeypatch, limit):
    monkeypatch.setattr(limits, f"MAX_{limit}", 1)
    with pytest.raises(LabError, match="more than"):
        load(packed(COLUMNS), "a.parquet")


@pytest.mark.parametrize("as_category", [False, True])
def test_a_small_file_that_unpacks_to_much_is_refused(load, monkeypatch, as_category):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2**20)
    texts = pa.array(["x" * 1000] * 5000)
    columns = {"text": texts.dictionary_encode() if as_category else texts, "label": [1] * 5000}
    with pytest.raises(LabError, match="unpacks to more than 1 MB"):
        load(packed(columns), "a.parquet")

import hashlib
import json

import numpy as np
import pytest

from nightlab.contract.errors import LabError
from nightlab.protocol import data, tables
from nightlab.protocol.schema import Data

CSV = "name,size,label\nZoë,1.5,1\nAsha,20.25,0\n"
ROWS = [{"name": "Zoë", "size": 1.5, "label": 1}, {"name": "Asha", "size": 20.25, "label": 0}]


@pytest.fixture
def load(tmp_path):
    def load(content, name="rows.csv", **keys):
        if isinstance(content, dict):
            np.savez(tmp_path / name, **content)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return data.load(Data(path=name, target="label", **keys), tmp_path / name)

    return load


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CSV, "rows.csv"),
        ("\ufeff" + CSV.replace("\n", "\r\n\r\n"), "ROWS.CSV"),
        ("Sizes, by name;;\n;;\n" + CSV.replace(",", ";").replace(".", ","), "rows.csv"),
        (CSV.replace(",", " , ").replace("\n", ",,\n"), "rows.csv"),
        (CSV.replace(",", "\t"), "rows.tsv"),
        (',label,"size", "name"\n0,1,1.50,"Zoë" \n1,0,2.025e1,Asha', "rows.csv"),
        ("\n\n".join(map(json.dumps, ROWS)), "rows.jsonl"),
        ({key: [row[key] for row in ROWS] for key in ROWS[0]}, "rows.npz"),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(load, content, name):
    rows = load(content, name).rows
    assert [row.values for row in rows] == ROWS
    assert rows == load(CSV).rows


def test_the_case_of_a_header_does_not_make_rows_new(load):
    shouted = load(CSV.replace("name,size,label", "Name,SIZE,Label")).rows
    assert shouted[0].values == {"Name": "Zoë", "SIZE": 1.5, "label": 1}
    assert [row.id for row in shouted] == [row.id for row in load(CSV).rows]


def test_the_digest_is_of_the_files_bytes(load):
    assert load(CSV).sha256 == hashlib.sha256(CSV.encode()).hexdigest()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "NA", "-3"], [1, None, None, -3]),
        (["1", "2.5"], [1.0, 2.5]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,234.5", "−2"], [1234.5, -2.0]),
        (["1.234,5", "2"], [1234.5, 2.0]),
        (["1 234", "2"], [1234, 2]),
        (["007", "12"], ["007", "12"]),
        (["12", "1/2", "NA"], ["12", "1/2", "NA"]),
        (['"a\nb; ""c"""', "d"], ['a\nb; "c"', "d"]),
    ],
)
def test_numbers_become_numbers_by_column(load, cells, expected):
    table = load("x;label\n" + "".join(f"{cell};a\n" for cell in cells))
    assert repr([row.values["x"] for row in table.rows]) == repr(expected)


def test_arrays_of_more_dimensions_become_lists(load):
    table = load({"x": np.array([[1, np.nan], [3, 4]]), "label": [True, False]}, "rows.npz")
    assert table.rows[0].values == {"x": [1.0, None], "label": True}


@pytest.mark.parametrize(
    ("content", "name", "keys", "message"),
    [
        ('x,label\n1,a\n"7,777",b\n', "a.csv", {}, "a.csv:3: has numbers in the column `x` whose"),
        ("x;y;label\n7.777;1,5;a\n", "a.csv", {}, "a.csv:2: has numbers in the column `x` whose"),
        ("x,label\n1,a\n7777,b,c\n", "a.csv", {}, "a.csv:3: has 3 cells"),
        ('x,label\n1,a\n"7777,b\n2,c\n', "a.csv", {}, "a.csv:3: has a quote that is not closed"),
        ("x,label\n1,a\n7777,\n", "a.csv", {}, "a.csv:3: has no value in the column `label`"),
        ("x,label\n7777e999,a\n", "a.csv", {}, "a.csv:2: has an infinite number"),
        ("x,labels\n7777,a\n", "a.csv", {}, "Did you mean `labels`?"),
        ("x,label\n1,a\n(7777),b\n", "a.csv", {}, "a.csv:3: has a cell that is no plain number"),
        ("x,label\nc. 7777,b\n" + "1,a\n" * 50, "a.csv", {}, "a.csv:2: has a cell that is no"),
        ("7777,a\n2,b\n", "a.csv", {}, "has no column `label`"),
        ("x,x,label\n1,7777,a\n", "a.csv", {}, "two columns named `x`"),
        ("id,label\n7777,a\n", "a.csv", {}, "not called `id`"),
        ("x,label\n", "a.csv", {}, "has no rows"),
        ("", "a.csv", {}, "needs a header row"),
        (b"x,label\n\xe97777,a\n", "a.csv", {}, "a.csv:2: is not UTF-8"),
        (CSV, "a.csv", {"group": "nmae"}, "`data.group` names. Did you mean `name`?"),
        ("t,label\n01/02/7777,a\n", "a.csv", {"order": "t"}, "a.csv:2: needs a number or a year"),
        ('{"x": 1, "label": 1}\n{"x": 7777', "a.jsonl", {}, "a.jsonl:2: is not one JSON object"),
        ('{"x": NaN, "label": 7777}', "a.jsonl", {}, "a.jsonl:1: is not one JSON object"),
        ({"x": np.array([{7777}]), "label": [1]}, "a.npz", {}, "pickled"),
        ({"x": [1, 7777], "label": [1]}, "a.npz", {}, "arrays of one length"),
        ({"x": [np.inf], "label": [7777]}, "a.npz", {}, "finite numbers"),
        (CSV, "a.npz", {}, "is damaged"),
        (CSV, "a.xlsx", {}, "must be a .csv"),
    ],
)
def test_a_faulty_file_is_named_without_quoting_a_cell(load, content, name, keys, message):
    with pytest.raises(LabError) as caught:
        load(content, name, **keys)
    assert message in str(caught.value)
    assert "777" not in str(caught.value)


@pytest.mark.parametrize(("limit", "message"), [("MAX_BYTES", "larger"), ("MAX_ROWS", "rows")])
def test_limits(load, monkeypatch, limit, message):
    monkeypatch.setattr(tables, limit, 1)
    with pytest.raises(LabError, match=message):
        load(CSV)


def test_a_fingerprint_ignores_the_target_the_id_and_the_spelling_of_numbers(load):
    first, twin, other = load("id,x,label\n1,5,a\n2,5,b\n3,6,a\n").rows
    assert first.fingerprint == twin.fingerprint != other.fingerprint
    assert len({first.id, twin.id, other.id}) == 3
    for grown in ("x,label\n5,c\n0.5,c\n", "x,label\n5,c\nfive,c\n"):
        assert load(grown).rows[0].fingerprint == first.fingerprint


def test_an_id_does_not_depend_on_the_order_and_needs_the_whole_file(load):
    ids = [row.id for row in load("x,label\n1,a\n2,b\n").rows]
    assert [row.id for row in load("x,label\n2,b\n1,a\n").rows] == ids[::-1]
    assert load("x,label\n1,a\n2,c\n").rows[0].id != ids[0]


def test_a_duplicate_joins_two_groups(load):
    rows = load("id,x,label\np,1,a\np,2,a\nq,2,a\nq,3,a\nr,4,a\n", group="id").rows
    assert [row.cluster == rows[0].cluster for row in rows] == [True, True, True, True, False]


def test_the_files_for_trials_and_scorers(load):
    (row,) = load('{"id": 7, "x": "a\\u2028b", "label": "cat"}', "rows.jsonl").rows

    def read(content):
        return [json.loads(line) for line in content.decode().splitlines()]

    assert read(data.training_lines([row])) == [{"id": row.id, "x": "a\u2028b", "label": "cat"}]
    assert read(data.case_lines([row], "label")) == [{"id": row.id, "x": "a\u2028b"}]
    assert read(data.answer_lines([row], "label")) == [{"id": row.id, "answer": "cat"}]


@pytest.mark.parametrize(
    "path", ["~/my rows.csv", "${DATA}/my rows.csv", "../my rows.csv", "$FILE"]
)
def test_locate(tmp_path, path):
    (tmp_path / "my rows.csv").touch()
    environ = {"HOME": str(tmp_path), "DATA": str(tmp_path), "FILE": "~/my rows.csv"}
    found = data.locate(Data(path=path, target="y"), tmp_path / "project", environ)
    assert found == tmp_path / "my rows.csv"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("$DATA/rows.csv", "DATA, which is not set"),
        ("../gone.csv", "no such file"),
        ("rows.csv", "inside the project"),
        ("../link.csv", "inside the project"),
    ],
)
def test_what_cannot_be_located(tmp_path, path, message):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/rows.csv").touch()
    (tmp_path / "link.csv").symlink_to("project/rows.csv")
    with pytest.raises(LabError, match=message):
        data.locate(Data(path=path, target="y"), tmp_path / "project", {})

import hashlib
import io
import json
import os
import zipfile
from unicodedata import normalize

import numpy as np
import pytest

from nightlab.contract.errors import LabError
from nightlab.protocol import data
from nightlab.protocol.canonical import moment
from nightlab.protocol.settings import Data
from nightlab.protocol.tables import limits, loading

CSV = "name,size,label\nZoë,1.5,1\nAsha,20.25,0\n"
ROWS = [{"name": "Zoë", "size": 1.5, "label": 1}, {"name": "Asha", "size": 20.25, "label": 0}]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CSV, "rows.csv"),
        ("\ufeff" + CSV.replace("\n", "\r\n\r\n"), "ROWS.CSV"),
        ("Sizes, by name;;\n;;\n" + CSV.replace(",", ";").replace(".", ","), "rows.csv"),
        (CSV.replace(",", " , ").replace("\n", ",,\n"), "rows.csv"),
        (CSV.replace(",", "\t"), "rows.tsv"),
        (',label,"size", "name"\n0,1,1.50,"Zoë" \n1,0,2.025e1,Asha', "rows.csv"),
        ('name,size,label\n"Zoë" ,"1.5"  ,1\n"Asha" ,20.25,0', "rows.csv"),
        (CSV.replace("\n", "\r"), "rows.csv"),
        ("sep=;\n" + CSV.replace(",", ";"), "rows.csv"),
        ("Predict:,label,\n" + CSV, "rows.csv"),
        ("Name, label, size\n" + CSV.replace(",", ";"), "rows.csv"),
        (CSV.replace("Asha", "\ufeffname,size,label\nAsha"), "rows.csv"),
        (normalize("NFD", CSV), "rows.csv"),
        (CSV.translate({ord(c): ord(c) + 0xFEE0 for c in "0123456789."}), "rows.csv"),
        (CSV.translate({ord("0") + n: 0x660 + n for n in range(10)}), "rows.csv"),
        ("\ufeff" + "\r\n".join(map(json.dumps, ROWS)).replace("label", " Label"), "rows.jsonl"),
        ({key.replace("label", "LABEL"): [row[key] for row in ROWS] for key in ROWS[0]}, "a.npz"),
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


@pytest.mark.parametrize(("asked", "written"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_the_form_of_a_names_accents_makes_no_difference(load, asked, written):
    target = normalize(asked, "espèce")
    for content, name in (("x,Espèce\n1,a", "a.csv"), ('{"x": 1, "Espèce": "a"}', "a.jsonl")):
        (row,) = load(normalize(written, content), name, target=target).rows
        assert row.values == {"x": 1, target: "a"}


def test_a_spreadsheets_dates_and_switches_do_not_make_rows_new(load):
    before = load("day,wet,label\n2026-01-05,True,a\n2026-11-15,False,b\n", order="day").rows
    after = load("day,wet,label\n2026/1/5,TRUE,a\n2026/11/15,FALSE,b\n", order="day").rows
    assert [row.id for row in after] == [row.id for row in before]
    assert [moment(row.values["day"]) for row in after] == [1767571200, 1794700800]


def test_the_digest_is_of_the_files_bytes(load):
    assert load(CSV).sha256 == hashlib.sha256(CSV.encode()).hexdigest()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "NA", "-3"], [1, None, None, -3]),
        (["1", "2.5"], [1.0, 2.5]),
        (["1.234", "0.678"], [1.234, 0.678]),
        (["1.234.567", "2"], [1234567, 2]),
        (["TRUE", "", "false"], [True, None, False]),
        (["10²", "10³"], ["10²", "10³"]),
        (["1", "2", "3", "4", "5", *"abcd"], ["1", "2", "3", "4", "5", *"abcd"]),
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


def test_the_columns_that_stay_text_can_be_listed(load):
    assert load("id,share,x,label\np,5%,1,a\n").text_columns == ["share", "label"]


def test_labels_that_differ_only_in_case_are_noticed(load):
    assert load("x,label\n1,Yes\n2,yes\n").has_twin_labels("label")
    assert not load("x,label\n1,yes\n2,yes\n3,No\n").has_twin_labels("label")


def test_arrays_of_more_dimensions_become_lists(load):
    table = load({"x": np.array([[1, np.nan], [3, 4]]), "label": [True, False]}, "rows.npz")
    assert table.rows[0].values == {"x": [1.0, None], "label": True}


@pytest.mark.parametrize(
    ("content", "name", "keys", "message"),
    [
        ('x,label\n1,a\n"7,777",b\n', "a.csv", {}, "a.csv:3: has a comma or point that could"),
        ("x;y;label\n7.777;1,5;a\n", "a.csv", {}, "a.csv:2: has a comma or point that could"),
        ("x,label\n1,a\n7777,b,c\n", "a.csv", {}, "a.csv:3: has 3 cells"),
        ('x,label\n1,a\n"7777,b\n2,c\n', "a.csv", {}, "a.csv:3: has a quote that is not closed"),
        ("x,label\n1,a\n7777,\n", "a.csv", {}, "a.csv:3: has no value in the column `label`"),
        ("x,label\n7777e999,a\n", "a.csv", {}, "a.csv:2: has an infinite number"),
        ("x,labels\n7777,a\n", "a.csv", {}, "Did you mean `labels`?"),
        ("x,label\n1,a\n(7777),b\n", "a.csv", {}, "a.csv:3: has a cell that is no plain number"),
        ("x,label\nc. 7777,b\n" + "1,a\n" * 50, "a.csv", {}, "a.csv:2: has a cell that is no"),
        ("x,label\n1,a\n2,a\nabout 7777,b\n", "a.csv", {}, "a.csv:4: has a cell that is no plain"),
        ("x;label\n950;a\n7.777;b\n", "a.csv", {}, "a.csv:3: has a comma or point that could"),
        ("x;label\n0.5;a\n0,777;b\n", "a.csv", {}, "a.csv:3: has both decimal points and commas"),
        ("x,label\na,7777\nb,3\nMean:,3890\n", "a.csv", {}, "a.csv:4: looks like a row of totals"),
        ("x,label\n" + "a,777\n" * 5 + "Σ,3885", "a.csv", {}, "a.csv:7: looks like a row of total"),
        ("x,label\n7777,a".encode("utf-16"), "a.csv", {}, "a.csv:1: is not UTF-8"),
        ("x,label\n7777,a".encode("utf-16-le"), "a.csv", {}, "a.csv:1: holds a NUL character"),
        ("x,label\nA note\n7777,a\nx,label\n2,b\n", "a.csv", {}, "a.csv:2: has 1 cell, but"),
        ("x,y,label\n7777,a\nlabel,b,c\nd,e,f\n", "a.csv", {}, "a.csv:2: has 2 cells, but"),
        ("x label\n7777 a", "a.csv", {}, "parted by commas, semicolons or tabs"),
        ('[{"x": 7777, "label": 1}]', "a.jsonl", {}, "a.jsonl:1: starts a JSON document"),
        (
            '\n{"x": 7777, "label": 1},',
            "a.jsonl",
            {},
            "a.jsonl:2: is not valid JSON: Extra data. De",
        ),
        ('{"x": 7777, "x": 1, "label": 1}', "a.jsonl", {}, "a.jsonl:1: gives the key `x` twice"),
        ("7777,a\n2,b\n", "a.csv", {}, "has no column `label`"),
        ("x,x,label\n1,7777,a\n", "a.csv", {}, "two columns named `x`"),
        ("id,label\n7777,a\n", "a.csv", {}, "not called `id`"),
        ("x,label\n", "a.csv", {}, "has no rows"),
        ("", "a.csv", {}, "needs a header row"),
        (b"x,label\n\xe97777,a\n", "a.csv", {}, "a.csv:2: is not UTF-8"),
        (CSV, "a.csv", {"group": "nmae"}, "`data.group` names. Did you mean `name`?"),
        ("t,label\n01/02/7777,a\n", "a.csv", {"order": "t"}, "a.csv:2: needs a number or a year"),
        ('{"x": 1, "label": 1}\n{"x": 7777', "a.jsonl", {}, "a.jsonl:2: is not valid JSON"),
        ('{"x": NaN, "label": 7777}', "a.jsonl", {}, "a.jsonl:1: holds nan"),
        ({"x": np.array([{7777}]), "label": [1]}, "a.npz", {}, "pickled"),
        ({"x": [1, 7777], "label": [1]}, "a.npz", {}, "arrays of one length"),
        ({"x": [np.inf], "label": [7777]}, "a.npz", {}, "finite numbers"),
        ({"x": np.frombuffer(b"7777", "U1"), "label": [1]}, "a.npz", {}, "Unicode text"),
        (CSV, "a.npz", {}, "is damaged"),
        (CSV, "a.xlsx", {}, 'from a spreadsheet, as "CSV UTF-8"'),
    ],
)
def test_a_faulty_file_is_named_without_quoting_a_cell(load, content, name, keys, message):
    with pytest.raises(LabError) as caught:
        load(content, name, **keys)
    assert message in str(caught.value)
    assert "777" not in str(caught.value)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.npz"])
@pytest.mark.parametrize("things", ["rows", "columns", "values"])
def test_each_format_is_held_to_the_limits(load, monkeypatch, name, things):
    monkeypatch.setattr(limits, f"MAX_{things.upper()}", 1)
    arrays = {key: [row[key] for row in ROWS] for key in ROWS[0]}
    content = {"a.csv": CSV, "a.jsonl": "\n".join(map(json.dumps, ROWS)), "a.npz": arrays}[name]
    with pytest.raises(LabError, match=f"more than 1 {things}"):
        load(content, name)


def archive(content, method=zipfile.ZIP_DEFLATED, claimed=None):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as file:
        file.writestr("label.npy", content)
        file.infolist()[0].file_size = claimed or len(content)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("make", "name", "message"),
    [
        (lambda: "x,label\n" + "," * 4_000_001, "a.csv", "a.csv:2: has more than 4,000,000 char"),
        (lambda: "\n" * 5_000_001, "a.csv", "more than 5,000,000 lines"),
        (lambda: "Title\n" * 101 + CSV, "a.csv", "under at most 100 lines"),
        (lambda: '{"x": ' + "[" * 100_000, "a.jsonl", "a.jsonl:1: is nested more than 32"),
        (lambda: archive(b"x", claimed=2**30), "a.npz", "unpacks to more than 256 MB"),
        (lambda: archive(b"x", zipfile.ZIP_BZIP2), "a.npz", "a way that numpy does not use"),
        (lambda: {"x": np.empty((1, 10**12, 0)), "label": [1]}, "a.npz", "20,000,000 values"),
    ],
)
def test_what_would_cost_too_much_is_refused_before_it_is_read(load, make, name, message):
    with pytest.raises(LabError, match=message):
        load(make(), name)


def test_a_huge_file_is_refused_by_its_size_alone(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(LabError, match="larger than the limit of 512 MB"):
        loading.load(Data(path="a.csv", target="label"), tmp_path / "a.csv")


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
    (row,) = rows = load('{"id": 7, "x": "a\\u2028b", "label": "cat"}', "rows.jsonl").rows

    def read(content):
        return [json.loads(line) for line in content.decode().splitlines()]

    assert read(rows.training_lines()) == [{"id": row.id, "x": "a\u2028b", "label": "cat"}]
    assert read(rows.case_lines("label")) == [{"id": row.id, "x": "a\u2028b"}]
    assert read(rows.answer_lines("label")) == [{"id": row.id, "answer": "cat"}]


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
        ("../pipe.csv", "a folder, a pipe or a device"),
        ("rows.csv", "inside the project"),
        ("../link.csv", "inside the project"),
    ],
)
def test_what_cannot_be_located(tmp_path, path, message):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/rows.csv").touch()
    os.mkfifo(tmp_path / "pipe.csv")
    (tmp_path / "link.csv").symlink_to("project/rows.csv")
    with pytest.raises(LabError, match=message):
        data.locate(Data(path=path, target="y"), tmp_path / "project", {})


def test_a_file_whose_accents_were_stored_apart_is_found(tmp_path):
    (stored := tmp_path / normalize("NFD", "données.csv")).touch()
    found = data.locate(Data(path="../données.csv", target="y"), tmp_path / "project", {})
    assert found.samefile(stored)

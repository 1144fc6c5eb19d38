"""What `lab check` tells the owner of a table, and what trials then get."""

import json

import pyarrow as pa
from pyarrow import parquet

from nightlab.machine.study import rows
from nightlab.machine.study.lab import Host, Lab
from nightlab.record.store import Record
from support.sealing import records, save, with_data

ROWS = sorted(records(), key=lambda row: row["y"])
COUNTED = [{"obs": n, **row, "year": 1500 + n} for n, row in enumerate(ROWS)]


def warnings(study):
    lines = study.lab("check", "--json").json["lines"]
    return [
        each["text"] for each in lines if (each["topic"], each["status"]) == ("data", "warning")
    ]


def open_columns(study):
    study.walk_to("build").lab("run", "smoke")
    found = rows.current_rows(Lab(Host(Record(study.root))))
    return set(json.loads(found.open.splitlines()[0]))


def test_it_names_what_is_left_out_and_what_is_in_doubt(study):
    save(with_data(study), COUNTED)
    left_out, doubtful = warnings(study)
    assert left_out.startswith("Trials do not get obs:")
    assert doubtful.startswith("Trials get year, which may be just the row's number")
    assert open_columns(study) == {"id", "x", "z", "w", "y", "year"}
    assert "counting the rows: obs" in study.events("data.split")[0]["msg"]


def test_the_owner_can_keep_them(study):
    save(with_data(study, keep=["obs", "year"]), COUNTED)
    assert warnings(study) == []
    assert {"obs", "year"} <= open_columns(study)


def test_the_label_none_is_in_doubt_until_it_is_declared(study):
    path = with_data(study, not_missing=["NA"])
    save(path, [{**row, "y": ["none", "NA"][row["y"]]} for row in ROWS])
    (warning,) = warnings(study)
    assert "`none` is read as a class" in warning
    study.write("PROTOCOL.md", study.read("PROTOCOL.md").replace('"NA"', '"NA", "none"'))
    assert warnings(study) == []


def test_a_parquet_file_is_scored(study):
    path = with_data(study).with_suffix(".parquet")
    parquet.write_table(pa.Table.from_pylist(COUNTED), path)
    study.write("PROTOCOL.md", study.read("PROTOCOL.md").replace("rows.csv", path.name))
    assert open_columns(study) == {"id", "x", "z", "w", "y", "year"}
    trials = {e["data"]["arm"]: e["data"]["scores"] for e in study.events("trial.done")}
    assert trials["treatment"]["accuracy"] > 0.7 > trials["control"]["accuracy"]

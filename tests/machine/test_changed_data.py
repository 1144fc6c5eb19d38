"""However the data file is saved anew, a row that was seen never passes for a fresh one."""

import shutil

import pytest

from nightlab.contract.errors import LabError
from nightlab.machine.study import rows
from nightlab.machine.study.lab import Host, Lab
from nightlab.record.store import Record
from support.sealing import records, save, with_data

ROWS = records(300)


def renamed(row):
    return {"y": row["y"], "c": row["w"], "b": row["z"], "a": row["x"]}


CHANGES = {
    "reordered, with copies": lambda: [*ROWS[::-1], *ROWS[:50]],
    "a column added": lambda: [{"new": n, **row} for n, row in enumerate(ROWS)][::-1],
    "a column dropped": lambda: [{k: row[k] for k in "xwy"} for row in ROWS[::-1]],
    "all renamed and moved": lambda: [renamed(row) for row in ROWS[::-1]],
    "renamed, with more rows": lambda: [
        renamed(row) for row in [*ROWS, *({**r, "x": r["x"] + 1000, "z": -r["z"]} for r in ROWS)]
    ],
    "one dropped, one rescaled": lambda: [
        {"x": r["x"], "z": r["z"] / 7, "y": r["y"]} for r in ROWS
    ],
}


def current(study):
    return rows.current_rows(Lab(Host(Record(study.root))))


def xs(found, fingerprints):
    kept = (row.values for row in found.table.rows if row.fingerprint in fingerprints)
    return {x for values in kept if (x := int(values.get("x", values.get("a")))) < 1000}


@pytest.mark.parametrize("change", CHANGES)
def test_each_row_keeps_its_side(study, change):
    path = with_data(study, len(ROWS))
    study.lab("init")
    before = current(study)
    save(path, CHANGES[change]())
    after = current(study)
    assert xs(after, after.split.open) == xs(before, before.split.open)
    assert xs(after, after.split.reserved) == xs(before, before.split.reserved)


@pytest.mark.slow
def test_rows_that_a_seal_took_stay_used_under_new_columns(study):
    path = with_data(study, len(ROWS))
    before = current(study.walk_to("execute"))
    for change in ("a column added", "all renamed and moved"):
        save(path, CHANGES[change]())
        after = current(study)
        assert len(xs(after, after.used)) == 60
        assert xs(after, after.used) == xs(before, before.used)


def test_a_clone_that_never_saw_the_old_columns_refuses_until_it_has(study):
    path = with_data(study, len(ROWS))
    study.lab("init")
    before = current(study)
    shutil.rmtree(study / ".git/nightlab/cells")
    save(path, CHANGES["a column dropped"]())
    with pytest.raises(LabError, match="Put the earlier file back and run `lab power`"):
        current(study)

    save(path, ROWS)
    study.lab("power")
    save(path, CHANGES["a column dropped"]())
    after = current(study)
    assert xs(after, after.split.open) == xs(before, before.split.open)

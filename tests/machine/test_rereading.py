"""A split that the first rules made carries over to today's reading of the same file."""

import random
import shutil

import pytest

from nightlab.contract.errors import LabError
from nightlab.contract.rules import CURRENT, FIRST
from nightlab.machine.sealing import exposure
from nightlab.machine.study import rows
from nightlab.machine.study.lab import Host, Lab
from nightlab.record.store import Record
from support.released import open_released, path_without_python
from support.sealing import records, rerun, save, with_data

ROWS = sorted(records(300), key=lambda row: row["y"])
COUNTED = [{"n": n, **row} for n, row in enumerate(ROWS)]


def current(study):
    return rows.current_rows(Lab(Host(Record(study.root))))


def sides(found, *columns):
    """The open, the reserved and the used rows, by their cells in these columns."""
    return [
        {tuple(r.values[c] for c in columns) for r in found.table.rows if r.fingerprint in side}
        for side in (found.split.open, found.split.reserved, found.used)
    ]


@pytest.fixture
def split_by_first_rules(study, monkeypatch):
    """Returns the data file, and its rows as they were split."""

    def split(content):
        path = with_data(study)
        study.lab("init")
        path.write_text(content) if isinstance(content, str) else save(path, content)
        monkeypatch.setattr("nightlab.machine.study.current.CURRENT", FIRST)
        before = current(study)
        monkeypatch.setattr("nightlab.machine.study.current.CURRENT", CURRENT)
        return path, before

    return split


@pytest.mark.parametrize(
    "now",
    [
        COUNTED,
        COUNTED[::-1],
        ROWS,
        [{**row, "n": n} for n, row in enumerate(COUNTED[::-1])],
        [{"extra": row["z"] % 7, **row} for row in COUNTED],
    ],
    ids=["the same", "reversed", "counter deleted", "numbered anew", "a column added"],
)
def test_each_row_keeps_its_side_once_its_counter_is_left_out(study, split_by_first_rules, now):
    path, before = split_by_first_rules(COUNTED)
    assert "n" in before.table.rows[0].values
    save(path, now)
    after = current(study)
    assert "n" not in after.table.rows[0].values
    assert sides(after, "x") == sides(before, "x")
    assert current(study).split == after.split
    assert len(study.events("data.split")) == 2


def test_a_row_that_left_before_the_change_of_rules_comes_back_open(study, split_by_first_rules):
    path, before = split_by_first_rules(COUNTED)
    save(path, COUNTED[:200])
    current(study)
    save(path, COUNTED)
    assert sides(current(study), "x") == sides(before, "x")


def test_a_reserved_twin_of_an_open_row_opens(study, split_by_first_rules):
    twins = [{"n": n, **ROWS[n // 2]} for n in range(2 * len(ROWS))]
    opened, reserved, _ = sides(split_by_first_rules(twins)[1], "x")
    assert opened & reserved
    assert sides(current(study), "x")[:2] == [opened, reserved - opened]


def test_rows_that_a_quote_swallowed_take_the_side_of_the_cell(study, split_by_first_rules):
    forms = ['"Never <{}>', "Plain <{}>", 'Screen <{}> is 27"', "Other <{}>"]
    lines = [f"{forms[n % 4].format(n)}\t{n % 2}\n" for n in range(200)]
    _, before = split_by_first_rules("text\ty\n" + "".join(lines))
    after = current(study)
    assert (len(before.table.rows), len(after.table.rows)) == (100, 200)
    for n in range(200):
        assert (f"<{n}>".encode() in after.open) == (f"<{n}>".encode() in before.open)


def test_a_file_that_is_read_alike_is_not_split_again(study, split_by_first_rules):
    _, before = split_by_first_rules(ROWS)
    assert current(study).split == before.split
    assert len(study.events("data.split")) == 1


def test_a_clone_follows_the_rows_of_a_file_that_must_first_be_fixed(study, split_by_first_rules):
    chance = random.Random(1)
    gaps = [{**row, "y": "NA" if chance.random() < 0.1 else "ab"[row["y"]]} for row in COUNTED]
    path, before = split_by_first_rules(gaps)
    shutil.rmtree(study / ".git/nightlab/cells")
    with pytest.raises(LabError, match="has no value in the column `y`"):
        current(study)
    kept = [row for row in gaps if row["y"] != "NA"]
    save(path, [{**row, "n": n} for n, row in enumerate(kept)])
    left = {(row["x"],) for row in kept}
    assert sides(current(study), "x") == [side & left for side in sides(before, "x")]


def test_a_class_that_is_now_refused_is_declared_by_a_revision(study, split_by_first_rules):
    _, before = split_by_first_rules([{**row, "y": ["EU", "NA"][row["y"]]} for row in ROWS])
    assert "data.not_missing" in study.lab("check", code=1).out
    text = study.read("PROTOCOL.md").replace("revision: 1", "revision: 2")
    text = text.replace('"target": "y"', '"target": "y", "not_missing": "NA"')
    study.write("PROTOCOL.md", f"{text}- **rev2** — NA is a class.\n")
    study.lab("protocol", "activate", "--diff-summary", "NA is a class.")
    assert current(study).split == before.split


def test_a_changed_file_that_only_todays_rules_can_read_waits(study, split_by_first_rules):
    content = "text\ty\n" + "".join(f'"Quoted {n}"\t{n % 2}\n' for n in range(40))
    path, _ = split_by_first_rules(content)
    path.write_text(content + '"Superb" said one\t1\n')
    with pytest.raises(LabError, match="Put the earlier file back"):
        current(study)


@pytest.mark.slow
def test_a_released_projects_next_run_tests_on_no_row_that_it_has_seen(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_without_python(tmp_path / "bin"))
    study = open_released("killed-rownames", tmp_path)
    before = current(study)
    assert "rownames" in before.table.rows[0].values
    rerun(study)

    after = current(study)
    assert "rownames" not in after.table.rows[0].values
    assert study.last("data.split")["left_out"] == ["rownames"]
    opened, reserved, used = sides(before, "length", "width")
    assert used
    assert sides(after, "length", "width") == [opened, reserved - opened, used]
    assert exposure.row_breaches(Record(study.root), [sorted(after.split.reserved)])
    clone = study.clone()
    clone.lab("validate")
    assert clone.lab("verify", "--json").json["runs"]["1"]["verdicts"] == {"H1": "GO"}
    assert current(clone).split == after.split

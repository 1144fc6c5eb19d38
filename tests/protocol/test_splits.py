import json

import pytest

from nightlab.contract.errors import LabError
from nightlab.protocol import splits
from nightlab.protocol.settings import Data
from nightlab.protocol.tables.loading import load

PLAIN = Data(path="rows.jsonl", target="y")
GROUPED = Data(path="rows.jsonl", target="y", group="writer")
TIMED = Data(path="rows.jsonl", target="y", order="day")
NONE = frozenset()


def record(n):
    day = f"{2000 + n // 24}-{n // 2 % 12 + 1:02d}-01"
    return {"x": n, "y": n % 2, "writer": int(n**0.7), "day": day}


@pytest.fixture
def table(tmp_path):
    def table(data, numbers=range(500)):
        (tmp_path / data.path).write_text("\n".join(json.dumps(record(n)) for n in numbers))
        return load(data, tmp_path / data.path)

    return table


def column(rows, name):
    return {row.values[name] for row in rows}


def reserved_rows(table, split):
    return [row for row in table.rows if row.fingerprint in split.reserved]


def fingerprints(blocks):
    return frozenset(row.fingerprint for block in blocks for row in block)


def test_the_split_follows_the_seed_and_not_the_files_order(table):
    split = splits.split(table(PLAIN), PLAIN, 1, None)
    assert (len(split.open), len(split.reserved)) == (300, 200)
    assert splits.split(table(PLAIN, range(499, -1, -1)), PLAIN, 1, None) == split
    assert splits.split(table(PLAIN), PLAIN, 2, None) != split
    in_order = [row.values["x"] for row in table(PLAIN).among(split.open)]
    assert in_order != sorted(in_order)


@pytest.mark.parametrize("seed", range(3))
def test_a_group_is_never_divided(table, seed):
    rows = table(GROUPED)
    split = splits.split(rows, GROUPED, seed, None)
    parts = [*splits.fold(rows, GROUPED, split, seed), *splits.deal(rows, split, NONE, 1, 6, seed)]
    assert sum(map(len, parts)) == 500
    assert sum(len(column(part, "writer")) for part in parts) == len(column(rows.rows, "writer"))
    assert len(reserved_rows(rows, split)) == pytest.approx(200, abs=5)


def test_only_new_rows_are_dealt_and_what_was_open_stays_open(table):
    first = splits.split(table(PLAIN), PLAIN, 1, None)
    shrunk = splits.split(table(PLAIN, range(100)), PLAIN, 2, first)
    assert shrunk == first
    grown = splits.split(table(PLAIN, [*range(600), *range(50)]), PLAIN, 3, shrunk)
    assert grown.open > first.open
    assert grown.reserved > first.reserved
    assert (len(grown.open), len(grown.reserved)) == (360, 240)


def test_an_open_row_drags_its_group_along(table):
    first = splits.split(table(PLAIN), PLAIN, 1, None)
    rows = table(GROUPED)
    second = splits.split(rows, GROUPED, 1, first)
    assert second.open > first.open
    assert second.open.isdisjoint(second.reserved)
    opened = column(rows.among(second.open), "writer")
    assert opened.isdisjoint(column(reserved_rows(rows, second), "writer"))


def test_with_an_order_nothing_is_trained_on_its_future(table):
    rows = table(TIMED)
    split = splits.split(rows, TIMED, 1, None)
    assert column(reserved_rows(rows, split), "x") == set(range(300, 500))
    folds = [splits.fold(rows, TIMED, split, seed) for seed in range(4)]
    for train, cases in folds:
        assert max(column(train, "day")) < min(column(cases, "day"))
        assert len(cases) == 60
    assert len({len(train) for train, _ in folds}) == 4
    grown = table(TIMED, range(600))
    later = splits.split(grown, TIMED, 2, split)
    assert column(reserved_rows(grown, later), "x") == set(range(300, 600))


def test_a_fold_is_a_fifth_of_the_open_rows(table):
    rows = table(PLAIN)
    split = splits.split(rows, PLAIN, 1, None)
    train, cases = splits.fold(rows, PLAIN, split, 7)
    assert (len(train), len(cases)) == (240, 60)
    assert fingerprints([train, cases]) == split.open
    assert splits.fold(rows, PLAIN, split, 8)[1] != cases


@pytest.mark.parametrize(("data", "spread"), [(PLAIN, 1), (GROUPED, 9)])
def test_seals_take_fresh_rows_in_even_blocks(table, data, spread):
    rows = table(data)
    split = splits.split(rows, data, 1, None)
    first = splits.deal(rows, split, NONE, 0.5, 6, 1)
    sizes = [len(block) for block in first]
    clusters = {row.cluster for block in first for row in block}
    assert splits.takeable(rows, split, NONE, 0.5) == (sum(sizes), len(clusters))
    assert sum(sizes) == len(fingerprints(first)) == pytest.approx(100, abs=spread)
    assert max(sizes) - min(sizes) <= spread
    assert splits.deal(rows, split, NONE, 0.5, 6, 2) != first
    second = splits.deal(rows, split, fingerprints(first), 1, 6, 1)
    assert fingerprints(second) == split.reserved - fingerprints(first)
    assert splits.takeable(rows, split, split.reserved, 1) == (0, 0)


def test_a_cluster_with_a_used_row_is_used(table):
    rows = table(GROUPED)
    split = splits.split(rows, GROUPED, 1, None)
    one_of_each = {row.cluster: row.fingerprint for row in reserved_rows(rows, split)}
    assert splits.takeable(rows, split, frozenset(one_of_each.values()), 1) == (0, 0)


def test_too_few_rows_are_refused_with_the_remedy(table):
    rows = table(PLAIN, range(20))
    with pytest.raises(LabError, match=r"needs 24 blocks.* only 4 .*Lower `units`"):
        splits.deal(rows, splits.split(rows, PLAIN, 1, None), NONE, 0.5, 24, 1)
    for data in (PLAIN, TIMED):
        with pytest.raises(LabError, match="cannot be divided into open and reserved"):
            splits.split(table(data, [1, 1, 1]), data, 1, None)
    pair = table(PLAIN, [1, 2])
    with pytest.raises(LabError, match="training rows and cases"):
        splits.fold(pair, PLAIN, splits.split(pair, PLAIN, 1, None), 1)

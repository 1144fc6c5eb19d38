"""A column that counts the rows is known by its values, and an honest feature is not lost."""

import json
import random

import pytest

from nightlab.contract.errors import LabError
from nightlab.contract.rules import FIRST

SIZE = 90
PLACES = list(range(SIZE))
SORTED = [label for label in "abc" for _ in range(SIZE // 3)]


def shuffled(values):
    return random.Random(1).sample(list(values), len(values))


def table(columns, labels=SORTED):
    chance = random.Random(2)
    columns = {**columns, "size": [round(chance.random(), 4) for _ in labels], "label": labels}
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


COUNTERS = {
    "from 0": PLACES,
    "from 1": range(1, SIZE + 1),
    "from 5001": range(5001, 5001 + SIZE),
    "in tens": range(1000, 1000 + 10 * SIZE, 10),
    "down in fives": range(5 * SIZE, 0, -5),
    "downwards": PLACES[::-1],
    "with holes": [n + n // 4 for n in PLACES],
    "with blanks": ["" if n % 40 == 7 else n for n in PLACES],
    "with copies": [n - (n % 30 == 5) for n in PLACES],
    "as floats": map(float, PLACES),
    "padded": [f"{n:04}" for n in PLACES],
    "tagged": [f"S{n}" for n in PLACES],
    "with a number in its tag": [f"v2-{n:03}" for n in PLACES],
}


@pytest.mark.parametrize("kind", COUNTERS)
def test_a_counter_in_a_sorted_file_is_left_out_under_any_name(load, kind):
    found = load(table({"Zeile": COUNTERS[kind]}))
    assert found.counters == (["Zeile"], [])
    assert found.rows == load(table({})).rows


def test_shuffling_the_file_does_not_hide_it(load):
    header, *lines = table({"n": PLACES}).splitlines()
    assert load("\n".join([header, *shuffled(lines)])).counters.left_out == ["n"]


@pytest.mark.parametrize(
    "labels",
    [
        ["common"] * (SIZE - 5) + ["rare"] * 5,
        [n // 3 for n in PLACES],
        [round(n**1.1, 2) for n in PLACES],
        [f"class {n}" for n in shuffled(range(SIZE // 3)) for _ in range(3)],
        list("aaaaabbbbb" * (SIZE // 10)),
    ],
)
def test_any_target_that_follows_it_condemns_it(load, labels):
    assert load(table({"n": PLACES}, labels)).counters.left_out == ["n"]


def test_every_format_is_checked(load):
    columns = {"n": PLACES, "size": [n % 7 / 2 for n in PLACES], "label": SORTED}
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    assert load(columns, "a.npz").counters.left_out == ["n"]
    assert load("\n".join(map(json.dumps, rows)), "a.jsonl").counters.left_out == ["n"]


@pytest.mark.parametrize("name", ["rownames", "index", "Unnamed: 0.1", "level_0", "...1"])
def test_an_index_goes_even_where_it_tells_nothing(load, name):
    assert load(table({name: shuffled(PLACES)})).counters.left_out == [name]


@pytest.mark.parametrize("name", ["patient_id", "PassengerId", "Sample No."])
def test_an_identifier_that_follows_the_target_goes_however_sparse(load, name):
    assert load(table({name: [7 + n * n for n in PLACES]})).counters.left_out == [name]


@pytest.mark.parametrize(
    ("name", "values", "labels"),
    [
        ("n", PLACES, shuffled(SORTED)),
        ("image_id", PLACES, shuffled(SORTED)),
        ("year", range(1930, 1930 + SIZE), SORTED),
        ("income", [1000 + n * n for n in PLACES], SORTED),
        ("age", range(18, 18 + SIZE), [n / 100 for n in PLACES]),
        ("x", range(0, 10 * SIZE, 10), [n / 100 for n in PLACES]),
        ("year", range(1800, 1800 + 2 * SIZE, 2), SORTED),
        ("step", PLACES, [(n - 30) ** 2 for n in PLACES]),
        ("file", [f"images/{n}.png" for n in PLACES], SORTED),
    ],
)
def test_what_could_be_a_feature_stays_and_is_named(load, name, values, labels):
    found = load(table({name: values}, labels))
    assert found.counters == ([], [name])
    assert [row.values[name] for row in found.rows] == list(values)


def test_ordinary_whole_numbers_raise_no_doubt(load):
    chance = random.Random(3)
    columns = {f"x{top}": [chance.randrange(top) for _ in PLACES] for top in (2, 50, 200, 10**6)}
    columns |= {"dose": [n // 10 for n in PLACES], "index": [n * 7 % 5 for n in PLACES]}
    assert load(table(columns)).counters == ([], [])


def test_the_days_of_one_month_are_no_counter(load):
    days = [f"2026-01-{day:02}" for day in range(1, 31)]
    assert load(table({"day": days}, SORTED[::3])).counters == ([], [])


def test_the_last_feature_is_not_taken(load):
    lines = (f"{n + 1},{n},{SORTED[n]}\n" for n in PLACES)
    assert load("rownames,x,label\n" + "".join(lines)).counters == (["rownames"], ["x"])


@pytest.mark.parametrize("keys", [{"keep": "N"}, {"order": "n"}, {"rules": FIRST}])
def test_it_stays_if_the_owner_or_an_old_seal_needs_it(load, keys):
    found = load(table({"n": PLACES}), **keys)
    assert not any(found.counters)
    assert [row.values["n"] for row in found.rows] == PLACES


def test_keep_must_name_a_column_that_trials_can_get(load):
    with pytest.raises(LabError, match=r"`data.keep` names. Did you mean `size`\?"):
        load(table({}), keep="sizes")
    with pytest.raises(LabError, match="a name that trials never see"):
        load(table({"id": PLACES}), keep="id")


def test_duplicates_that_a_counter_hid_are_one_row(load):
    found = load("n,size,label\n" + "".join(f"{n},{n // 2}.5,{SORTED[n]}\n" for n in PLACES))
    assert len({row.fingerprint for row in found.rows}) == SIZE // 2

"""Quotes, missing labels and a missing header: a table is read as it was meant, or refused."""

import csv
import io
import json
import random

import pytest

from nightlab.contract.errors import LabError
from nightlab.contract.rules import FIRST

PIECES = ['"', '"', '""', " ", "word", "27", ",", "'", "\\"]


def texts_of(table):
    return [row.values["text"] for row in table.rows]


def joined(texts, delimiter="\t", *, label_first=False):
    """As `print` or `awk` would write them: with no quoting."""
    rows = [("text", "label"), *((text, "ab"[n % 2]) for n, text in enumerate(texts))]
    return "".join(delimiter.join(row[::-1] if label_first else row) + "\n" for row in rows)


def random_texts(chance, pieces):
    words = ("".join(chance.choices(pieces, k=3)) for _ in range(2 * 8))
    return [f"{next(words)}text {n}{next(words)}".strip() for n in range(8)]


@pytest.mark.parametrize("label_first", [False, True])
@pytest.mark.parametrize(
    "texts",
    [
        ['"Never again', "Plain", 'It measures 27"', "Other"],
        ['"Superb" said one', "Plain", '"Dull"'],
        ['"Never closed', "Plain"],
        ['"', "Plain", '"'],
        ['He said ""no""', "Plain"],
    ],
)
def test_the_quotes_of_a_plain_tsv_are_text(load, texts, label_first):
    assert texts_of(load(joined(texts, label_first=label_first), "a.tsv")) == texts


def test_no_plain_tsv_loses_a_row_or_a_label(load):
    chance = random.Random(1)
    for _ in range(200):
        texts = ['5" disk', '"Hm', *random_texts(chance, PIECES)]
        content = joined(texts, label_first=chance.random() < 0.5)
        assert texts_of(load(content, "a.tsv")) == texts, content


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_a_csv_writer_quoted_is_read_back(load, delimiter, quoting):
    chance = random.Random(2)
    for _ in range(100):
        texts = random_texts(chance, [*PIECES, "\t", "\n"])
        writer = csv.writer(file := io.StringIO(), delimiter=delimiter, quoting=quoting)
        writer.writerows([("label", "text"), *(("ab"[n % 2], t) for n, t in enumerate(texts))])
        assert texts_of(load(file.getvalue())) == texts, file.getvalue()


def test_rs_write_table_has_row_names_and_backslashes(load):
    content = '"text"\t"label"\n"1"\t"a \\"good\\" one"\t"a"\n"2"\t"plain"\t"b"\n'
    assert [row.values for row in load(content, "a.tsv").rows] == [
        {"text": 'a "good" one', "label": "a"},
        {"text": "plain", "label": "b"},
    ]


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_stray_quotes_that_swallow_rows_of_a_csv_are_refused(load, delimiter):
    content = joined(["Fine", "Good", '"Never again', "Plain", 'It measures 27"'], delimiter)
    with pytest.raises(LabError, match=r"rows.csv:4: has a quote that runs on over lines"):
        load(content)
    assert len(load(content, rules=FIRST).rows) == 3


@pytest.mark.parametrize("header_end", ["", "\t"])
def test_a_delimiter_at_the_end_of_each_line_changes_nothing(load, header_end):
    texts = ['"Never again', "Plain", 'It measures 27"']
    content = joined(texts).replace("\n", "\t\n").replace("label\t", f"label{header_end}")
    assert texts_of(load(content, "a.tsv")) == texts
    with pytest.raises(LabError, match="has a quote that runs on"):
        load(content.replace("\t", ","))


def labelled(*labels):
    return "x,label\n" + "".join(f"{n}.5,{label}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize(
    "mark", ["NA", "n/a", "NaN", "NULL", "None", "?", "-", ".", "<NA>", "\\N", "#N/A", '"NA"', ""]
)
def test_a_missing_label_is_no_class(load, mark):
    with pytest.raises(LabError, match=r":3: has no value .* in 2 rows .*`data.not_missing`"):
        load(labelled("a", mark, "b", mark))


def test_a_missing_label_is_refused_among_numbers_and_in_other_formats(load):
    lines = (json.dumps({"x": 1.5, "label": label}) for label in ("a", " na "))
    for content, name in [
        (labelled(1, "NA"), "a.csv"),
        ("\n".join(lines), "a.jsonl"),
        ({"x": [1.5, 2.5], "label": ["a", "nan"]}, "a.npz"),
        ({"x": [1.5, 2.5], "label": [1, float("nan")]}, "a.npz"),
    ]:
        with pytest.raises(LabError, match="has no value in the column `label`"):
            load(content, name)


@pytest.mark.parametrize(
    ("labels", "keys"),
    [
        (["EU", "NA"], {"not_missing": "NA"}),
        (["None", "Apnea", "?"], {"not_missing": ["None", "?"]}),
        (["1", "2", "None"], {"not_missing": "None"}),
        (["none", "mild"], {}),
        (["+", "-"], {}),
        (["EU", "NA"], {"rules": FIRST}),
    ],
)
def test_an_honest_class_is_read(load, labels, keys):
    assert [row.values["label"] for row in load(labelled(*labels), **keys).rows] == labels


def test_declaring_one_class_excuses_no_other_mark(load):
    with pytest.raises(LabError, match=":4: has no value"):
        load(labelled("EU", "NA", "", "NA"), not_missing="NA")
    with pytest.raises(LabError, match=":3: has no value"):
        load(labelled("NA", "na"), not_missing="NA")


FLOWERS = "".join(f"{n % 3},{4 + n / 7:.2f},{n % 9}.5,{'abc'[n % 3]}\n" for n in range(30))
MESSAGES = "ham\tGo on, then\nspam\tWin now\nham\tSee you\nspam\tFree cash\n"


@pytest.mark.parametrize(
    ("content", "target"),
    [
        (FLOWERS, "species"),
        (FLOWERS, "0"),
        (FLOWERS, "2"),
        (FLOWERS, "a"),
        (FLOWERS.replace(",", ";").replace(".", ","), "0"),
        ("Flowers\n\n" + FLOWERS, "species"),
        ("A fine film\t1\nDull\t0\nGood\t1\n", "1"),
        (MESSAGES, "label"),
        (MESSAGES, "spam"),
        (MESSAGES.replace("then", "then, and call me later"), "ham"),
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(load, content, target):
    with pytest.raises(LabError, match="seems to have no header"):
        load(content, target=target)


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ("0,1,2\n5.1,1,0\n4.9,3,2\n", "2"),
        (",0,1\n0,5.1,0\n1,4.9,1\n", "1"),
        ("country,2019,2020\nChad,1.5,2.5\nPeru,3.5,4.5\n", "2020"),
        ("400.5,401.5,402.5,label\n0.1,0.2,0.3,a\n0.4,0.5,0.6,b\n", "label"),
        ("text,spam\nWin now,spam\nSee you,ham\n", "spam"),
    ],
)
def test_an_unusual_header_is_still_one(load, content, target):
    assert len(load(content, target=target).rows) == 2


def test_the_first_rules_read_as_they_did(load):
    assert len(load(FLOWERS, target="0", rules=FIRST).rows) == 29
    swallowing = joined(['"Never again', "Plain", 'It measures 27"', "Other"])
    assert len(load(swallowing, "a.tsv", rules=FIRST).rows) == 2

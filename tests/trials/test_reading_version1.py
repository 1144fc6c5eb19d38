"""A run sealed under version 1 of the rules reads its metrics as it began to."""

import json
import math
from unicodedata import normalize

import pytest

from nightlab.trials.reading.version1 import FirstReader
from support import printing


def read(folder, *chunks, name="score"):
    return printing.read(folder, *chunks, name=name, reader=FirstReader([name]))


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        (b"score: 0.5", 0.5),
        (b"score: 1\nscore: -2e-3\n", -0.002),
        (b"epoch 3, score:.25, loss: 9\r\n", 0.25),
        (b"score: 1\rscore: 2\r", 2),
        (b"\x1b[32mscore\x1b[0m: \x1b[1m0.75\x1b[0m\n", 0.75),
        (b'\xef\xbb\xbf{"score": 3}\n', 3),
        (b'{"score": true}', 1),
        (b'{"score": 1' + b"0" * 400 + b"}", math.inf),
        (b"\xff\xfe\x00 score: 4", 4),
        (b"val_score: 1\nval/score: 2", None),
        (b"  Score :  0.5  ", 0.5),
        (b'{" SCORE ": "0.5"}', 0.5),
        (b"score: 1\nBest Score: 93%", 1),
        (b"score: 93%\nscore: 0.93.\nscore: saved", 0.93),
        (b"score: 0.5 100 steps", 0.5),
        ("score\uff1a−\uff10\uff0e\uff15".encode(), -0.5),
        ("score:\xa0\u0663".encode(), 3),
        (b'{"nested": {"score": 1}}', None),
    ],
)
def test_the_last_plain_value_counts_wherever_the_output_is_cut(tmp_path, printed, value):
    assert read(tmp_path, printed) == value
    assert read(tmp_path, *(bytes([byte]) for byte in printed)) == value


@pytest.mark.parametrize(
    "last",
    [
        *(
            f"score: {v}"
            for v in ("93%", "93 %", "0,93", "1,250.5", "1 250", "45/50", "12ms", "$3")
        ),
        *(f"score: {v}" for v in ("tensor(0.1)", "np.float64(nan)", "[0.1]", "'0.1'", "None")),
        "{'score': 0.1}",
        '{"score": 0.9,}',
        '{"score": 0.9',
    ],
)
def test_an_earlier_value_never_stands_in_for_one_that_cannot_be_read(tmp_path, last):
    assert "gave its last score with a unit" in read(tmp_path, f"score: 1\n{last}".encode())


@pytest.mark.parametrize(
    "last", ['{"score": 2},', "{'score': 2}", '{\n "score": 2\n}', '[{"score": 2}]']
)
def test_nor_does_it_in_the_results_file(tmp_path, last):
    (tmp_path / "results.jsonl").write_text('{"score": 1}\n' + last)
    assert "results.jsonl on a line that is not one JSON object" in read(tmp_path, b"score: 1")


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_name_with_accents_is_found_however_it_is_written(tmp_path, form):
    written = normalize(form, "précision")
    for line in (f"{written}: 2", f'{{"{written}": 2}}', json.dumps({written.upper(): 2})):
        assert read(tmp_path, line.encode(), name="précision") == 2


def test_it_knows_no_longer_label_no_unit_and_no_metrics_file(tmp_path):
    (tmp_path / "metrics.json").write_text('{"score": 3}')
    assert read(tmp_path, b"score: 1\ntrain score: 2 ms\nscore = 4") == 2

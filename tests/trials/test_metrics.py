"""Following what a trial prints, however much, and the built-in scorers."""

import json
import math
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightlab.contract.errors import LabError
from nightlab.protocol.schema import KillRule
from nightlab.record.redaction.redact import Redactor
from nightlab.trials.output import KEPT_BYTES, Log, Output, strict_rows
from nightlab.trials.printed import MAX_LINE_BYTES, last_object, values_in
from nightlab.trials.reading.reader import WholeLabelReader
from nightlab.trials.scorers.builtin_scorers import SCORERS, read_pairs
from support.attempts import inputs
from support.printing import read


@pytest.mark.parametrize("shift", range(0, 14, 2))
def test_a_value_is_whole_wherever_an_endless_line_is_cut(tmp_path, shift):
    line = b" " * (MAX_LINE_BYTES - shift) + b" score: 1e-5 "
    assert read(tmp_path, line[: MAX_LINE_BYTES + 1], line[MAX_LINE_BYTES + 1 :]) == 1e-5


def test_a_json_line_past_the_limit_is_named_as_the_cause(tmp_path):
    chunks = (b'score: 1\n{"pad": "', b"x" * MAX_LINE_BYTES, b'", "score": 2}')
    assert "at most 1 MB" in read(tmp_path, *chunks)


@pytest.mark.parametrize(
    ("pattern", "printed", "ends"),
    [
        ("(a+)+$", "a" * 100_000 + "!", False),
        ("^CUDA.*memory$", "ok\r\nCUDA \x1b[31mout of memory\r\nok", True),
        (r"out\sof", "out\nof", False),
    ],
    ids=["backtracking", "a whole line", "two lines"],
)
def test_a_kill_pattern_is_sought_in_each_line_and_cannot_hang(tmp_path, pattern, printed, ends):
    output = Output(tmp_path, WholeLabelReader({}), [KillRule(pattern=pattern)])
    output.add("stderr", printed.encode() + b"\n")
    assert bool(output.kill_reason()) == ends


@pytest.mark.parametrize(
    ("printed", "values"),
    [
        ('\ufeff{"score": 1}\r\n', {"score": 1}),
        ('{"score": 0}\nloading\n{\n "score": 1,\n "by": [\n {"score": 2}\n]}\ndone', {"score": 1}),
        ('{"score": 1, "Score": 2}', {"score": 1}),
        ('{"SCORE ": "1"}', {"score": 1}),
        ('{"score": 0}\n{"score": 1,}', {}),
    ],
)
def test_a_scorers_last_object_counts(printed, values):
    assert values_in(last_object(printed), ["score"]) == values


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "flood", [b"x", b"y\n", bytes(range(128, 256))], ids=["line", "lines", "raw"]
)
def test_a_flood_of_output_costs_bounded_memory(tmp_path, flood):
    chunks = [flood * (2**16 // len(flood))] * 2**9
    found = []
    assert peak_megabytes(lambda: found.append(read(tmp_path, *chunks, b"\nscore: 1"))) < 24
    assert found == [1]


def test_large_files_cost_bounded_memory(tmp_path):
    answer, cases = "x" * 2**19, range(64)
    rows = (json.dumps({"id": f"c{n}", "prediction": answer, "score": n}) + "\n" for n in cases)
    with (tmp_path / "results.jsonl").open("w") as file:
        file.writelines(rows)
    (tmp_path / "predictions.jsonl").hardlink_to(tmp_path / "results.jsonl")
    block, found = inputs(*[answer] * 48, *[answer + "y"] * 16), []
    assert peak_megabytes(lambda: found.append(read(tmp_path))) < 16
    assert peak_megabytes(lambda: found.append(read_pairs(tmp_path, block))) < 16
    assert (found[0], SCORERS["accuracy"](found[1])) == (63, 0.75)


def test_the_results_file_outranks_standard_output_and_errors_never_count(tmp_path):
    assert "add `2>&1`" in read(tmp_path, b"score: 1\n", stream="stderr")
    (tmp_path / "results.jsonl").write_text('{"score": 2}\nnot json\n{"other": 3}')
    assert read(tmp_path, b"score: 1\n") == 2


@pytest.mark.slow
@given(st.integers(-40, 40), st.sampled_from([KEPT_BYTES, KEPT_BYTES + 8192]))
def test_no_cut_of_a_long_log_leaves_part_of_a_secret(shift, edge):
    secret, log = "Zq9" * 10, Log()
    for part in (b"." * (edge + shift), secret.encode(), b"." * 2**19, secret.encode()):
        log.add(part)
    log.add(b"." * (edge + shift))
    assert not set("Zq") & set(log.text(Redactor({secret: "KEY"})))


def test_a_trials_rows_are_kept_as_strict_redacted_json():
    rows = strict_rows(['{"loss": NaN, "key": "s3cret-value"}'], Redactor({"s3cret-value": "KEY"}))
    assert rows == ['{"loss":"NaN","key":"[REDACTED]"}']


@pytest.mark.parametrize(
    ("name", "predictions", "answers", "value"),
    [
        ("accuracy", [0, 2, 1, 3], [0, 1, 2, 3], 0.5),
        ("accuracy", [3.0, "3", 3, "3", "cat"], [3, 3, "3", 3.0, "Cat"], 0.8),
        ("accuracy", ["true", 1, "1.10"], [True, True, "1.1"], 2 / 3),
        ("roc_auc", [0.1, 0.9], ["9", "10"], 1),
        ("mae", [2.5, 0, 2, 8], [3, -0.5, 2, 7], 0.5),
        ("rmse", [2.5, 0, 2, 8], [3, -0.5, 2, 7], math.sqrt(0.375)),
        ("roc_auc", [0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1], 0.75),
        ("roc_auc", [1, 1, 1, 0], ["no", "yes", "yes", "no"], 0.75),
        ("roc_auc", [0, 1, 1], [-1, 1, 1.0], 1),
    ],
)
def test_built_in_scorers_give_known_values(name, predictions, answers, value):
    assert SCORERS[name](list(zip(predictions, answers, strict=True))) == pytest.approx(value)


@given(st.lists(st.integers(0, 4), min_size=1), st.lists(st.integers(0, 4), min_size=1))
def test_roc_auc_is_the_share_of_pairs_in_the_right_order(positives, negatives):
    wins = sum((p > n) + (p == n) / 2 for p in positives for n in negatives)
    pairs = [(p, 1) for p in positives] + [(n, 0) for n in negatives]
    assert SCORERS["roc_auc"](pairs) == pytest.approx(wins / len(positives) / len(negatives))


@pytest.mark.parametrize("prediction", ["high", None, math.nan])
@pytest.mark.parametrize("name", ["mae", "rmse", "roc_auc"])
def test_a_prediction_that_is_no_number_is_refused(name, prediction):
    with pytest.raises(LabError, match="every prediction to be a finite number"):
        SCORERS[name]([(prediction, 0), (1, 1)])


@pytest.mark.parametrize(
    ("ids", "fault"),
    [
        (["c0"], "covers 1 of 2 cases"),
        (["c0", "c0"], "predictions.jsonl:2: repeats an id"),
        (["c0", "c1", "c2"], "predictions.jsonl:3: has an id that is not in LAB_CASES"),
    ],
)
def test_every_case_is_demanded_exactly_once(tmp_path, ids, fault):
    rows = "".join(json.dumps({"id": case, "prediction": 1}) + "\r\n" for case in ids)
    (tmp_path / "predictions.jsonl").write_text(rows, encoding="utf-8-sig")
    with pytest.raises(LabError, match=fault):
        read_pairs(tmp_path, inputs(1, 2))


def test_predictions_as_programs_write_them_score_the_same(tmp_path):
    written = '\ufeff{"ID": " c0", "Prediction": "Zoe\u0308 "}\r\r{"id": "c1", "prediction": [1.0]}'
    (tmp_path / "predictions.jsonl").write_bytes(written.encode())
    assert SCORERS["accuracy"](read_pairs(tmp_path, inputs("Zoë", [1]))) == 1


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b'[{"id": "c0", "prediction": 1}]', ":1: is not one JSON object"),
        (b'\n{"id": "c0", "label": 1}', ":2: has no `prediction`"),
        ('{"id": "c0", "prediction": "Zoë"}'.encode("cp1252"), "is not UTF-8"),
        (b"x" * (MAX_LINE_BYTES + 1), ":1: has a line of over 1 MB"),
        (b"\n" * 2000, "far more lines"),
    ],
    ids=["array", "key", "encoding", "long", "blank"],
)
def test_predictions_that_cannot_be_read_name_the_cause(tmp_path, content, fault):
    (tmp_path / "predictions.jsonl").write_bytes(content)
    with pytest.raises(LabError, match=fault):
        read_pairs(tmp_path, inputs(1))

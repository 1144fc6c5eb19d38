"""Reading metrics from what a trial prints, and the built-in scorers."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightlab.contract.errors import LabError
from nightlab.record.redact import Redactor
from nightlab.trials.builtin_scorers import SCORERS, read_pairs
from nightlab.trials.output import KEPT_BYTES, Log, Output, strict_rows
from support.attempts import inputs


def read(folder, *chunks, stream="stdout"):
    output = Output(folder, ["score"], [])
    for chunk in chunks:
        output.add(stream, chunk)
    output.finish()
    return output.values.get("score")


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
        (b"score: 93%", None),
        (b"score: 0,93", None),
        (b"score: 1.2.3", None),
        (b'{"nested": {"score": 1}}', None),
    ],
)
def test_the_last_plain_value_counts_wherever_the_output_is_cut(tmp_path, printed, value):
    assert read(tmp_path, printed) == value
    assert read(tmp_path, *(bytes([byte]) for byte in printed)) == value


def test_the_results_file_outranks_standard_output_and_errors_never_count(tmp_path):
    assert read(tmp_path, b"score: 1\n", stream="stderr") is None
    (tmp_path / "results.jsonl").write_text('{"score": 2}\nnot json\n{"other": 3}')
    assert read(tmp_path, b"score: 1\n") == 2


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

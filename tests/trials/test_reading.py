"""The lab reads the value that a script meant, or says why it cannot. It never reads another."""

import json
import math
from unicodedata import normalize

import pytest

from nightlab.contract.errors import LabError
from nightlab.protocol.schema import KillRule
from nightlab.protocol.units import Form
from nightlab.trials.output import Output
from nightlab.trials.reading.reader import WholeLabelReader
from support.printing import heard, read

EARLIER = "score: 9\n"


def refusal(folder, *chunks, name="score", **more):
    with pytest.raises(LabError) as caught:
        heard(folder, *chunks, name=name, **more).metric(name)
    return str(caught.value)


@pytest.mark.parametrize(
    "last",
    [
        *("score: 0.5", "score:.5", "score = 5e-1", "score=0.5,loss=2", "score 0.5", "score\t0.5"),
        *("Score: 0.5", "SCORE = 0.5", "  Score :  0.5  ", "**score**: 0.5", "score is 0.5."),
        *("score ...... 0.5", "| score | 0.5 |", "score: 0.5 ± 0.02", "score: 0.5 (+/- 0.02)"),
        *(
            "epoch 3, score:.5, loss: 9\r\n",
            "epoch 3 loss 2.5 score 0.5 lr 1e-3",
            "[3/9] score 0.5",
        ),
        *("step 3 took 12 ms score: 0.5 best", "score: 0.5 on the whole set", "score 0.5 k 5"),
        *("2026-01-02 03:04:05,678 INFO score: 0.5", "INFO:root:score=0.5", "seed=7 score 0.5"),
        *("2026-01-02T03:04:05Z - __main__ - INFO - score: 0.5", "I0102 03:04 run.py:9] score 0.5"),
        *(
            "\x1b[32mscore\x1b[0m: \x1b[1m0.5\x1b[0m",
            "score: 1\rscore: 0.5\r",
            "score: 0.5 100 steps",
        ),
        *("score: tensor(0.5000, device='cuda:0', grad_fn=<Mean>)", "Score: tensor([[0.5]])"),
        *(
            "score: np.float64(0.5)",
            "score: array(0.5, dtype=float32)",
            "score: [0.5]",
            "score: '.5'",
        ),
        "score: tf.Tensor(0.5, shape=(), dtype=float32)",
        "score: <tf.Tensor: shape=(), dtype=float32, numpy=0.5>",
        *('\ufeff{"score": 0.5}', '{" SCORE ": "0.5"}', '{"score": 0.5, "Score": 2}'),
        *("{'score': np.float32(0.5), 'epoch': 3.0}", "Results: {'n': [1, 2], 'score': 0.5}"),
        *('{\n  "by": {"score": 1},\n  "score": 0.5\n}', '{"score": 0.5,}', "Result(score=0.5)"),
        "{'note': \"it's {score: 3}\", 'score': 0.5}",
        "{'by': {'n': 1,\n        'score': 1},\n 'score': 0.5,\n 'to': {'n': 1,\n  'score': 2}}",
        *("score\uff1a\uff10\uff0e\uff15", "score:\xa0\u0660.\u0665", "score: 0.5\nscore: saved"),
        *("score: 0.5\nWrote score: out/score.txt", "score: 0.5\nThe score went up."),
        "score: 0.5\nNew best so far! score: 0.50",
        "score: 0.5 min: 0.1",
        *("score 0.5 lr: 0.1", "score: 0.5, 100 steps", "score: 0.5, 3.2 s", "score 0.5 fold: 2"),
        *("score: 0.5 | 3/10", "score: 0.5, 95% CI [0.4, 0.6]", "score: 0.5 12:00:01"),
        *("score: 0.5 (val 0.7)", "score: 0.5 test loss: 2", "Training...\nscore: 0.5"),
        "Validation:\nval score: 2\nEpoch 2/9\nscore: 0.5",
        '{"id": "q7", "score": 0.5}',
    ],
)
def test_the_last_value_counts_in_any_form_wherever_the_output_is_cut(tmp_path, last):
    printed = (EARLIER + last).encode()
    assert read(tmp_path, printed) == 0.5
    assert read(tmp_path, *(bytes([byte]) for byte in printed)) == 0.5


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ('{"score": true}', 1),
        ("score: np.False_", 0),
        ("score: −2e-3", -0.002),
        ("score: -inf", -math.inf),
        ('{"score": 1' + "0" * 400 + "}", math.inf),
        (b"\xff\xfe\x00 score: 4", 4),
        ("The final score is 0.5", 0.5),
        ("lr: None score: 0.5", 0.5),
        ("score 12 lr: 0.1", 12),
        ("Training:\n[best] score: 2\nscore: 0.5", 0.5),
        ("score: 2\nLoading test data\nscore: 0.5", 0.5),
        ("Train set:\nscore: 2\nscore: 0.5", 0.5),
        ("score: 2 (test)\nscore: 0.5 (test)", 0.5),
        ('{"split": "test", "score": 2}\n{"split": "test", "score": 0.5}', 0.5),
        ("model: svm score: 0.5", 0.5),
        ("Elapsed score: 0.5", 0.5),
        ("score: 0.51\nfinal score: 0.5123", 0.5123),
        ("[test] score: 0.1\n[test] score: 0.5", 0.5),
    ],
)
def test_other_values(tmp_path, printed, value):
    assert read(tmp_path, printed) == value


@pytest.mark.parametrize(
    "other",
    [
        *(
            "train score: 2",
            "best val score = 2",
            "Train   Score 2",
            "top-5 score: 2",
            "F1 score: 2",
        ),
        *("top 5 score: 2", "5-shot score: 2", "class 3 score 2", "val_score: 2", "val/score: 2"),
        *("score_std: 2", "score@5: 2", "score (train): 2", "score on train: 2", "R^2 score: 2"),
        *("epoch 3 - train score: 2", "best final score: 2", "run --score=2", "Best Score: 93%"),
        *(
            '{"train": {"score": 2}}',
            "{'train': {'n': 1,\n           'score': 2}}",
            "{'my score': 2}",
        ),
        *(
            '[{"score": 2}]',
            '{\n "by": [\n  {\n   "score": 2\n  }\n ]\n}',
            "scores: 2",
            "score 2: 0.3",
        ),
        *("score 95% CI: [81.0, 85.0]", "score 5-fold: 0.8", "score 99 percentile: 80 ms"),
        *("score 99.9%: 80", "score 99th percentile: 80", "score 10 runs: 0.8"),
    ],
)
def test_a_longer_label_is_another_metric(tmp_path, other):
    assert read(tmp_path, f"score: 0.5\n{other}") == 0.5
    assert read(tmp_path, other) is None


@pytest.mark.parametrize(
    "lines",
    [
        "[test] score: 0.5\n[train] score: 2",
        "score: 0.5\nTrain: loss 3, score 2",
        "score: 0.5\nfinal score: 2",
        "fold 1: score 0.5\nfold 2: score 2.1",
        "model=forest score=0.5\nmodel=tree score=2",
        "Test:\n  score: 0.5\nTrain:\n  score: 2",
        "test results: {'score': 0.5}\ntrain results: {'score': 2}",
        "score: 0.5\nBest: epoch 3, score 2.5",
        "score: 0.5\nscore 10 bins: 0.7",
        "Test:\nscore: 0.85\nTrain:\nscore: 0.9\n[best] score: 1\nscore: 0.99",
        "Test set:\nscore: 0.85\nTrain set:\nscore: 0.99",
        "== Test ==\n\nloss: 1\nscore: 0.85\n== Train ==\n\nloss: 1\nscore: 0.99",
        "Test:\n{'score': 0.85}\nTrain:\n{'score': 0.99}",
        "score: 0.85 (test)\nscore: 0.99 (train)",
        "score: 0.85 on the test set\nscore: 0.99 on the training set",
        "score=0.85 split=test\nscore=0.99 split=train",
        "score: 0.99 (train), 0.85 (test)",
        "score: 0.99 train, 0.85 test",
        '{"split":"test","score":0.8}\n{"split":"train","score":0.99}',
        "{'score': 0.8, 'on': 'test'}\n{'score': 0.99, 'on': 'train'}",
        '{\n "split": "test",\n "score": 0.8\n}\n{\n "split": "train",\n "score": 0.99\n}',
        "score: 0.5\nlr: None score: 2.5",
        "score: 0.5\nepoch 2 failed score: nan",
        "score: 0.5\nbest_epoch=3 score=2.5",
        "score: 0.5\nscore 20 more rows",
    ],
)
def test_two_labels_that_may_both_be_meant_are_refused(tmp_path, lines):
    assert "more than one label" in refusal(tmp_path, lines)
    assert "more than one label" in refusal(tmp_path, *lines)


@pytest.mark.parametrize(
    "line",
    [
        *("p, r, score: 0.95, 0.30, 0.46", "loss, score = 0.31 0.92"),
        *("time, score: 12 ms, 30 MB", "loss and score: 0.3 and 0.9"),
    ],
)
def test_several_names_before_several_values_are_refused(tmp_path, line):
    assert "several numbers" in refusal(tmp_path, line)


def test_a_split_in_a_file_is_a_label_and_still_outranks_what_is_printed(tmp_path):
    test = '{"split": "test", "score": 0.8}\n'
    (tmp_path / "results.jsonl").write_text(test)
    assert read(tmp_path, EARLIER) == 0.8
    (tmp_path / "results.jsonl").write_text(test + '{"split": "train", "score": 0.99}')
    assert "more than one label" in refusal(tmp_path, EARLIER)


@pytest.mark.parametrize(
    "last",
    [
        *(f"score: {v}" for v in ("0,93", "1,250.5", "1 250", "1_000", "45/50", "45 out of 50")),
        *(f"score: {v}" for v in ("N/A", "diverged", "None", "", "--", "<0.01", "0x1f", "1.2.3")),
        *(f"score: {v}" for v in ("1:30", "2026-01-02", "0.3-0.5", "0.9 -> 0.3", "1.2 x 10^-3")),
        *(f"score: {v}" for v in ("[0.1, 0.2]", "tensor([0.1, 0.2])", "[0.1 0.2]", "(1+2j)")),
        *("score: [[0.1], [0.2]]", "Score = n/a", "score diverged", "| score | - |", "score: info"),
        *("score: np.nan", "score: CUDA/cuDNN failure", "score: 0.9 ± 2%"),
        *("score, loss: 0.31, 0.92", "| score | 0.80 | 0.91 |"),
        *("score 0.99 0.85", "score 5.0 0.91 0.02", "score: 0.81 0.85 0.9", "score 12 ms 15 ms"),
        *("| score | 0.8 ± 0.1 | 0.9 ± 0.1 |", "score: tensor(0.3) tensor(0.9)"),
        *("{'score': None}", '{"score": null}', '{"score": [1, 2]}', '{"score": 0.9'),
    ],
)
def test_an_earlier_value_never_stands_in_for_one_that_cannot_be_read(tmp_path, last):
    assert "gave a last score that cannot be read" in refusal(tmp_path, EARLIER + last)


@pytest.mark.parametrize(
    ("printed", "unit", "found"),
    [
        ("700 ms", "s", 0.7),
        ("1.4s", "ms", 1400),
        ("12 µs, and done", "ms", 0.012),
        ("2 min", "seconds", 120),
        ("1m 30s", "s", 90),
        ("0:01:30.5", "s", 90.5),
        ("0 days 00:01:30.5", "s", 90.5),
        ("1 min, 30 sec", "s", 90),
        ("2 minutes and 30 seconds", "s", 150),
        ("1 hour, 5 minutes", "min", 65),
        ("1 day, 2 hours, and 30 minutes", "h", 26.5),
        ("1 min, 30 sec, 2 s/step", "s", 90),
        ("2 min, 3 s per step", "s", 120),
        ("700 (ms)", "s", 0.7),
        ("700 ± 9 ms", "s", 0.7),
        ("700 +/- 9 ms", "s", 0.7),
        ("700 (9) ms", "s", 0.7),
        ("700 [690, 710] ms", "s", 0.7),
        ("93.1 ± 0.2%", "fraction", 0.931),
        ("1.4 CPU seconds", "ms", 1400),
        ("1.4 s: done", "ms", 1400),
        ("1.4 | s |", "ms", 1400),
        ("700 ms/query", "s", 0.7),
        ("700 ms", "s per query", 0.7),
        ("600 tok/min", "tokens/s", 10),
        ("'700 ms'", "s", 0.7),
        ("2 GiB", "MiB", 2048),
        ("93%", "%", 93),
        ("93 %", "fraction", 0.93),
        ("1.2k", "count", 1200),
        ("600 tokens/min", "token/s", 10),
        ("30 ms per step", "s/step", 0.03),
        ("3", "s", 3),
        ("700 ms", "", (700, "ms")),
        ("700 ms 3 retries", "", (700, "ms")),
        ("2s 30ms/step", "", (2, "s")),
        ("$3", "", (3, "$")),
        ("3.1x", "", (3.1, "x")),
        ("4 widgets", "", (4, "widgets")),
    ],
)
def test_a_unit_is_converted_or_kept(tmp_path, printed, unit, found):
    assert read(tmp_path, f"score: {printed}", unit=unit) == found


def test_any_one_unit_will_do_for_a_ratio(tmp_path):
    reader = WholeLabelReader({"score": Form("%", in_ratios=True)})
    assert heard(tmp_path, "score: 7 ms", reader=reader).metric("score")[:2] == (7, "ms")


def test_the_name_of_the_arm_makes_no_other_metric(tmp_path):
    reader = WholeLabelReader({"score": Form()}, arm="forest")
    heard(tmp_path, "forest score: 0.5\ntree score: 2", reader=reader)
    assert reader.metric("score").value == 0.5
    assert "more than one" in refusal(tmp_path, "score: 1\nforest score: 2.5", reader=reader)


def test_a_unit_may_stand_in_the_label_or_in_the_name(tmp_path):
    assert read(tmp_path, "time (ms): 700", name="time", unit="s") == 0.7
    assert read(tmp_path, '{"time [ms]": 700}', name="time", unit="s") == 0.7
    assert read(tmp_path, "time_ms: 1.4 s", name="time_ms") == 1400
    assert read(tmp_path, "time_ms: 700", name="time_ms", unit="s") == 0.7
    assert read(tmp_path, "tok_s: 7 tok/s", name="tok_s") == (7, "tok/s")


@pytest.mark.parametrize(
    ("printed", "unit", "cause"),
    [
        ("93%", "", "Add `unit: '%'` or `unit: fraction`"),
        ("1.2M", "", "Add `unit: 'M'` or `unit: count`"),
        ("3 MB", "s", "does not convert"),
        ("8 Mb", "MB", "does not convert"),
        ("2m", "s", "does not convert"),
        ("2 it/s", "s/it", "does not convert"),
        ("2 MB/s", "MB", "does not convert"),
        ("2 batches/s", "samples/s", "does not convert"),
    ],
)
def test_a_unit_that_leaves_the_scale_in_doubt_is_refused(tmp_path, printed, unit, cause):
    assert cause in refusal(tmp_path, f"{EARLIER}score: {printed}", unit=unit)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("val loss", "val loss: 4\nstep 2000: train loss 1.76, val loss 0.5"),
        ("val loss", "val_loss: 0.5"),
        ("val/loss", "val/loss: 0.5, train/loss: 2"),
        ("val/loss", '{"val": {"loss": 0.5}, "loss": 2}'),
        ("val/loss", "{'val': {'n': 1,\n         'loss': 0.5}}"),
        ("top-5 accuracy", "top-5 accuracy: 0.5 top-1 accuracy: 0.2"),
        ("final loss", "loss: 2\nFinal loss: 0.5"),
        ("pass@1", "pass@1: 0.5, pass@10: 0.9"),
        ("R^2", "R^2 = 0.5"),
    ],
)
def test_a_name_may_hold_spaces_and_slashes(tmp_path, name, printed):
    assert read(tmp_path, printed, name=name) == 0.5


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_name_with_accents_is_found_however_it_is_written(tmp_path, form):
    written = normalize(form, "précision")
    for line in (f"{written}: 2", f'{{"{written}": 2}}', json.dumps({written.upper(): 2})):
        assert read(tmp_path, line, name="précision") == 2


@pytest.mark.parametrize(
    ("pattern", "printed", "found"),
    [
        (r"got ([\d.]+)", "got 9\nscore: 3\ngot 0.5", 0.5),
        (r"got ([\d.]+)", "got 5e-1", 0.5),
        (r"got ([\d.]+)", "got 700 ms", (700, "ms")),
        (r"right: (\d+)/50", "right: 45/50", 45),
        (r"\(([\d.]+)%\)", "Accuracy: 9857/10000 (98.6%)", 98.6),
        (r"^all\s+\d+\s+(\S+)", "all  128  0.5  0.7\nsmall 3 0.1", 0.5),
        (r"got (\S+)", "score: 3", None),
    ],
)
def test_a_pattern_picks_the_number(tmp_path, pattern, printed, found):
    (tmp_path / "results.jsonl").write_text('{"score": 7}')
    assert read(tmp_path, printed, pattern=pattern) == found


@pytest.mark.parametrize(
    ("pattern", "printed", "unit", "found"),
    [
        (r"Accuracy: \d+/\d+ \(([\d.]+)%\)", "Accuracy: 93/100 (93%)", "fraction", 0.93),
        (r"time: (\d+)ms", "time: 250ms", "s", 0.25),
        (r"took ([\d.]+) ms", "took 250 ms", "s", 0.25),
        (r"time \(ms\): (\d+)", "time (ms): 250", "s", 0.25),
        (r"time_ms=(\d+),", "time_ms=250,", "s", 0.25),
        (r"paid \$([\d.]+)", "paid $2.5", "cents", 250),
        (r"right: (\d+)/50", "right: 45/50", "count", 45),
        (r"(\d+) rows", "45 rows", "count", 45),
    ],
)
def test_a_pattern_converts_the_unit_beside_its_group(tmp_path, pattern, printed, unit, found):
    assert read(tmp_path, printed, pattern=pattern, unit=unit) == found


@pytest.mark.parametrize(
    ("written", "remedy"),
    [
        ('{"score": {"mean": 0.8, "std": 0.1}}', "`metric: score/mean` or `metric: score/std`"),
        ('[{"score": 0.5}, {"score": 0.8}]', "write one object"),
        ('{"score": [0.5, 0.8]}', "write one object"),
    ],
)
def test_the_remedy_for_a_file_is_one_that_works_on_a_file(tmp_path, written, remedy):
    (tmp_path / "metrics.json").write_text(written)
    assert remedy in refusal(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "last"),
    [
        *((r"loss ([\d.]+)", f"step 20: loss {v}") for v in ("nan", "-1.5", "N/A", "1,250")),
        (r"loss ([\d.]+) ms", "step 20: loss 1.4 s"),
        (r"loss .*?([\d.]+)", "step 20: loss -1.5"),
        (r"loss .*(\d+)", "step 20: loss 1.55"),
    ],
)
def test_a_pattern_takes_no_part_of_a_number_and_no_stale_one(tmp_path, pattern, last):
    assert "cannot be read" in refusal(tmp_path, f"step 1: loss 9 ms\n{last}", pattern=pattern)


@pytest.mark.parametrize(
    "written",
    ['{\n"score": 0.5\n}', '\ufeff{"Score": 0.5}\r\n', '{"score": 1}\n{"score": 0.5}'],
)
def test_the_metrics_file_outranks_what_is_printed_and_not_the_results_file(tmp_path, written):
    (tmp_path / "metrics.json").write_text(written)
    assert read(tmp_path, EARLIER) == 0.5
    (tmp_path / "results.jsonl").write_text('{"score": 2}')
    assert read(tmp_path, EARLIER) == 2


@pytest.mark.parametrize("written", ['{"score": [3, 2]}', '[{"score": 3}]', "{broken", '{"a": 1}'])
def test_a_metrics_file_that_gives_no_one_value_leaves_the_printed_one(tmp_path, written):
    (tmp_path / "metrics.json").write_text(written)
    assert read(tmp_path, EARLIER) == 9


@pytest.mark.parametrize("name", ["results.jsonl", "metrics.json"])
@pytest.mark.parametrize("last", ['{"score": 2},', "{'score': 2}", '{\n "score": 2\n'])
def test_nothing_stands_in_for_a_broken_file(tmp_path, name, last):
    (tmp_path / name).write_text('{"score": 1}\n' + last)
    assert "JSON" in refusal(tmp_path, EARLIER)


def test_a_reading_names_its_line_and_the_others_that_could_have_been_meant(tmp_path):
    (tmp_path / "metrics.json").write_text('{"val": {"score": 4}}')
    reading = heard(tmp_path, "score: 9\nepoch 2: score 0.5\ntrain score: 2\nbye").metric("score")
    assert reading.line == "epoch 2: score 0.5"
    assert reading.others == ("train score: 2", "val/score: 4 (in metrics.json)")


def test_a_refusal_gives_the_remedy_and_quotes_nothing_that_is_withheld(tmp_path):
    assert "set `metric: Test score`" in refusal(tmp_path, "Test score: 2")
    for printed in ("secret score: 2", "score: secret", "[secret] score: 1\n[a] score: 2"):
        reader = WholeLabelReader({"score": Form()}, may_quote=False)
        assert "secret" not in refusal(tmp_path, printed, reader=reader)


def test_what_a_trial_says_it_spent_counts_under_any_label(tmp_path):
    reader = WholeLabelReader({}, ["cost_usd", "tokens"])
    heard(tmp_path, "total cost_usd: $0.25\nprompt tokens: 70", reader=reader)
    assert reader.values == {"cost_usd": 0.25, "tokens": 70}


@pytest.mark.parametrize(
    ("printed", "ends"), [("train time: 9", False), ("time: 900 ms", False), ("Time = 2 min", True)]
)
def test_a_kill_rule_holds_the_same_label_and_unit(tmp_path, printed, ends):
    rule = KillRule(metric="time", direction=">=", value=5)
    output = Output(tmp_path, WholeLabelReader({"time": Form("s")}, followed=["time"]), [rule])
    output.add("stdout", printed.encode() + b"\n")
    assert bool(output.kill_reason()) == ends

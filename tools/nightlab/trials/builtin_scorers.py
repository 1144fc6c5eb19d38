"""Scoring predictions against answers. No message here may reveal an answer."""

import io
import itertools
import json
import math
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nightlab.contract.errors import LabError
from nightlab.protocol.data import canonical
from nightlab.protocol.spelling import composed
from nightlab.record import files
from nightlab.record.strict_json import Json
from nightlab.trials.printed import MAX_LINE_BYTES, json_object, number
from nightlab.trials.spec import Inputs

PREDICTIONS = "predictions.jsonl"
MAX_PREDICTION_BYTES = 256 * 2**20

_LONGEST_KEPT = 100
_SPARE_LINES = 1000
_SHAPE = '{"id": …, "prediction": …}'

Pairs = Sequence[tuple[Any, Any]]
"""Each case's prediction and answer."""


def read_pairs(out: Path, inputs: Inputs) -> Pairs:
    """Demands every case exactly once, so an easier subset earns nothing."""
    answers = {row.id: row.values.get(inputs.target) for row in inputs.cases}
    predictions: dict[str, Any] = {}
    for line_number, line in enumerate(_lines(out), 1):
        if line_number > 4 * len(answers) + _SPARE_LINES:
            raise LabError("has far more lines than there are cases", PREDICTIONS)
        if not line.strip():
            continue
        row = _row(line, line_number)
        case = str(row["id"]).strip()
        if case not in answers or case in predictions:
            fault = "repeats an id" if case in answers else "has an id that is not in LAB_CASES"
            raise LabError(fault, PREDICTIONS, line_number)
        predictions[case] = _brief(row["prediction"])
    if len(predictions) < len(answers):
        raise LabError(f"covers {len(predictions)} of {len(answers)} cases", PREDICTIONS)
    return [(predictions[case], _brief(answer)) for case, answer in answers.items()]


def _lines(out: Path) -> Iterator[str]:
    try:
        file = files.open_untrusted(out, PREDICTIONS)
    except FileNotFoundError:
        raise LabError(f"the trial wrote no $LAB_OUT/{PREDICTIONS}") from None
    with io.TextIOWrapper(file, "utf-8-sig") as text:
        if os.fstat(file.fileno()).st_size > MAX_PREDICTION_BYTES:
            raise LabError(f"is larger than {MAX_PREDICTION_BYTES // 2**20} MB", PREDICTIONS)
        try:
            yield from iter(lambda: text.readline(MAX_LINE_BYTES + 1), "")
        except UnicodeDecodeError:
            raise LabError("is not UTF-8 text. Write it as UTF-8", PREDICTIONS) from None


def _row(line: str, line_number: int) -> Json:
    if len(line) > MAX_LINE_BYTES:
        message = f"has a line of over {MAX_LINE_BYTES // 2**20} MB. Write one {_SHAPE} a line"
        raise LabError(message, PREDICTIONS, line_number)
    if (written := json_object(line)) is None:
        message = f"is not one JSON object. Write one {_SHAPE} a line, and nothing else"
        raise LabError(message, PREDICTIONS, line_number)
    row = {key.strip().lower(): value for key, value in written.items()} | written
    if missing := [key for key in ("id", "prediction") if key not in row]:
        raise LabError(f"has no `{missing[0]}`. Write {_SHAPE}", PREDICTIONS, line_number)
    return row


def _brief(value: Any) -> Any:
    """Something small that equals another only where the values do."""
    if isinstance(value, str):
        value = composed(value.strip())
        is_long = len(value) > _LONGEST_KEPT
        return files.sha256(value.encode(errors="replace")) + "…" if is_long else value
    if not isinstance(value, list | dict):
        return value
    try:
        whole = json.loads(json.dumps(value), parse_int=float)
        return files.sha256(json.dumps(whole, sort_keys=True).encode()) + "…"
    except RecursionError:
        raise LabError("has a prediction that is nested too deeply", PREDICTIONS) from None


def _numbers(values: Sequence[Any], what: str) -> list[float]:
    numbers = [found for value in values if (found := number(value)) is not None]
    if len(numbers) < len(values) or not all(map(math.isfinite, numbers)):
        raise LabError(f"this scorer needs every {what} to be a finite number")
    return numbers


def _errors(pairs: Pairs) -> list[float]:
    predictions = _numbers([prediction for prediction, _ in pairs], "prediction")
    answers = _numbers([answer for _, answer in pairs], "answer")
    return [prediction - answer for prediction, answer in zip(predictions, answers, strict=True)]


def _is_right(given: Any, answer: Any) -> bool:
    """3, 3.0 and "3" are one label, as are true and "True". Two texts must be the same text."""
    if isinstance(given, str) and isinstance(answer, str):
        return given == answer
    return canonical(given) == canonical(answer)


def accuracy(pairs: Pairs) -> float:
    return statistics.fmean(itertools.starmap(_is_right, pairs))


def mae(pairs: Pairs) -> float:
    return sum(abs(error) / len(pairs) for error in _errors(pairs))


def rmse(pairs: Pairs) -> float:
    return math.hypot(*_errors(pairs)) / math.sqrt(len(pairs))


def roc_auc(pairs: Pairs) -> float:
    """The chance that a case of the greater label outscores one of the lesser. Ties count half."""
    labels = {canonical(answer) for _, answer in pairs}
    if len(labels) != 2:
        raise LabError("roc_auc needs exactly two labels in every block of rows")
    positive = max(labels, key=lambda label: (number(label) or 0, str(label)))
    scores = _numbers([prediction for prediction, _ in pairs], "prediction")
    truths = (canonical(answer) == positive for _, answer in pairs)
    ranked = sorted(zip(scores, truths, strict=True))
    wins, negatives = 0.0, 0
    for _, group in itertools.groupby(ranked, key=lambda case: case[0]):
        tied = [is_positive for _, is_positive in group]
        tied_negatives = len(tied) - sum(tied)
        wins += sum(tied) * (negatives + tied_negatives / 2)
        negatives += tied_negatives
    return wins / (negatives * (len(pairs) - negatives))


SCORERS: dict[str, Callable[[Pairs], float]] = {
    scorer.__name__: scorer for scorer in (accuracy, mae, rmse, roc_auc)
}

"""Scoring predictions against answers. No message here may reveal an answer."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nightlab.contract.errors import LabError
from nightlab.record import files
from nightlab.trials.output import json_object, number
from nightlab.trials.spec import Inputs

PREDICTIONS = "predictions.jsonl"
MAX_PREDICTION_BYTES = 256 * 2**20

Pairs = Sequence[tuple[Any, Any]]
"""Each case's prediction and answer."""


def read_pairs(out: Path, inputs: Inputs) -> Pairs:
    """Demands every case exactly once, so an easier subset earns nothing."""
    answers = {row.id: row.values.get(inputs.target) for row in inputs.cases}
    predictions: dict[str, Any] = {}
    for line_number, line in enumerate(_lines(out), 1):
        if not line.strip():
            continue
        row = json_object(line) or {}
        if not {"id", "prediction"} <= row.keys():
            raise LabError('is not like {"id": …, "prediction": …}', PREDICTIONS, line_number)
        case = str(row["id"])
        if case not in answers or case in predictions:
            fault = "repeats an id" if case in answers else "has an id that is not in LAB_CASES"
            raise LabError(fault, PREDICTIONS, line_number)
        predictions[case] = row["prediction"]
    if len(predictions) < len(answers):
        raise LabError(f"covers {len(predictions)} of {len(answers)} cases", PREDICTIONS)
    return [(predictions[case], answer) for case, answer in answers.items()]


def _lines(out: Path) -> list[str]:
    try:
        with files.open_untrusted(out, PREDICTIONS) as file:
            content = file.read(MAX_PREDICTION_BYTES + 1)
    except FileNotFoundError:
        raise LabError(f"the trial wrote no $LAB_OUT/{PREDICTIONS}") from None
    if len(content) > MAX_PREDICTION_BYTES:
        raise LabError(f"is larger than {MAX_PREDICTION_BYTES // 2**20} MB", PREDICTIONS)
    return content.decode("utf-8-sig", errors="replace").split("\n")


def _numbers(values: Sequence[Any], what: str) -> list[float]:
    numbers = [found for value in values if (found := number(value)) is not None]
    if len(numbers) < len(values) or not all(map(math.isfinite, numbers)):
        raise LabError(f"this scorer needs every {what} to be a finite number")
    return numbers


def _errors(pairs: Pairs) -> list[float]:
    predictions = _numbers([prediction for prediction, _ in pairs], "prediction")
    answers = _numbers([answer for _, answer in pairs], "answer")
    return [prediction - answer for prediction, answer in zip(predictions, answers, strict=True)]


def _label(value: Any) -> str:
    """A label is the same whether it comes as 3, 3.0 or "3"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def accuracy(pairs: Pairs) -> float:
    hits = (given == answer or _label(given) == _label(answer) for given, answer in pairs)
    return statistics.fmean(hits)


def mae(pairs: Pairs) -> float:
    return sum(abs(error) / len(pairs) for error in _errors(pairs))


def rmse(pairs: Pairs) -> float:
    return math.hypot(*_errors(pairs)) / math.sqrt(len(pairs))


def roc_auc(pairs: Pairs) -> float:
    """The chance that a case of the greater label outscores one of the lesser. Ties count half."""
    labels = {_label(answer): answer for _, answer in pairs}.values()
    if len(labels) != 2:
        raise LabError("roc_auc needs exactly two labels in every block of rows")
    positive = _label(max(labels, key=lambda label: (number(label) or 0, str(label))))
    scores = _numbers([prediction for prediction, _ in pairs], "prediction")
    ranked = sorted(zip(scores, (_label(answer) == positive for _, answer in pairs), strict=True))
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

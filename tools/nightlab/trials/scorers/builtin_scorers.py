"""Scoring predictions against answers. No message here may reveal an answer."""

import bisect
import io
import itertools
import json
import math
import os
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nightlab.contract.errors import LabError
from nightlab.protocol.canonical import canonical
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
    predictions = {case: _brief(row["prediction"]) for case, row, _ in _cases(out, inputs)}
    cases = zip(inputs.cases.ids, inputs.cases.values(inputs.target), strict=True)
    return [(predictions[case], _brief(answer)) for case, answer in cases]


def lines_by_case(out: Path, inputs: Inputs) -> dict[str, str]:
    return {case: f"{line.rstrip()}\n" for case, _, line in _cases(out, inputs, ("id",))}


def _cases(
    out: Path, inputs: Inputs, keys: Sequence[str] = ("id", "prediction")
) -> Iterator[tuple[str, Json, str]]:
    """Demands every case exactly once, so an easier subset earns nothing."""
    wanted, seen = set(inputs.cases.ids), set[str]()
    for line_number, line in enumerate(_lines(out), 1):
        if line_number > 4 * len(wanted) + _SPARE_LINES:
            raise LabError("has far more lines than there are cases", PREDICTIONS)
        if not line.strip():
            continue
        row = _row(line, line_number, keys)
        case = str(row["id"]).strip()
        if case not in wanted or case in seen:
            fault = "repeats an id" if case in wanted else "has an id that is not in LAB_CASES"
            raise LabError(fault, PREDICTIONS, line_number)
        seen.add(case)
        yield case, row, line
    if len(seen) < len(wanted):
        raise LabError(f"covers {len(seen)} of {len(wanted)} cases", PREDICTIONS)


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


def _row(line: str, line_number: int, keys: Sequence[str]) -> Json:
    if len(line) > MAX_LINE_BYTES:
        message = f"has a line of over {MAX_LINE_BYTES // 2**20} MB. Write one {_SHAPE} a line"
        raise LabError(message, PREDICTIONS, line_number)
    if (written := json_object(line)) is None:
        message = f"is not one JSON object. Write one {_SHAPE} a line, and nothing else"
        raise LabError(message, PREDICTIONS, line_number)
    row = {key.strip().lower(): value for key, value in written.items()} | written
    if missing := [key for key in keys if key not in row]:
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


def _placements(pairs: Pairs) -> list[tuple[bool, float]]:
    """Each case's label, and the share of the other label's that it is rightly ranked against."""
    labels = {canonical(answer) for _, answer in pairs}
    if len(labels) != 2:
        raise LabError("roc_auc needs exactly two labels in every block of rows")
    positive = max(labels, key=lambda label: (number(label) or 0, str(label)))
    scores = _numbers([prediction for prediction, _ in pairs], "prediction")
    cases = list(zip((canonical(answer) == positive for _, answer in pairs), scores, strict=True))
    ranked = {label: sorted(s for own, s in cases if own == label) for label in (False, True)}

    def placement(is_positive: bool, score: float) -> float:
        others = ranked[not is_positive]
        below = (bisect.bisect_left(others, score) + bisect.bisect_right(others, score)) / 2
        return (below if is_positive else len(others) - below) / len(others)

    return [(case[0], placement(*case)) for case in cases]


def roc_auc(pairs: Pairs) -> float:
    """The chance that a case of the greater label outscores one of the lesser. Ties count half."""
    return statistics.fmean(share for is_positive, share in _placements(pairs) if is_positive)


def _rmse_by_row(pairs: Pairs) -> list[float]:
    whole = rmse(pairs)
    return [error * (error / whole) / 2 if whole else 0 for error in _errors(pairs)]


def _roc_auc_by_row(pairs: Pairs) -> list[float]:
    """DeLong's."""
    placements, whole = _placements(pairs), roc_auc(pairs)
    sizes = Counter(label for label, _ in placements)
    return [(share - whole) * len(pairs) / sizes[label] for label, share in placements]


SCORERS: dict[str, Callable[[Pairs], float]] = {
    scorer.__name__: scorer for scorer in (accuracy, mae, rmse, roc_auc)
}
BY_ROW: dict[str, Callable[[Pairs], Sequence[float]]] = {
    "accuracy": lambda pairs: list(itertools.starmap(_is_right, pairs)),
    "mae": lambda pairs: list(map(abs, _errors(pairs))),
    "rmse": _rmse_by_row,
    "roc_auc": _roc_auc_by_row,
}
"""Each row's influence: the score varies from one set of rows to the next as their mean does."""

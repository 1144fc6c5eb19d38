"""Predictions beside what then happened. Their data is whatever an agent typed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from nightlab.contract.events import Event
from nightlab.contract.events.logged import Predicted
from nightlab.contract.events.runs import RunSealed
from nightlab.contract.events.sessions import SessionEnded
from nightlab.contract.phases import Verdict
from nightlab.judge import predictions as scoring
from nightlab.judge import verdicts
from nightlab.judge.results import ClaimResult, Results
from nightlab.report.conduct import Run


class Guess(BaseModel):
    exp: str = ""
    arm: str | None = None
    point: FiniteFloat | None = None
    interval: tuple[FiniteFloat, FiniteFloat] | None = None
    verdict_guess: Verdict | None = None
    confidence: Annotated[float, Field(ge=0, le=1)] | None = None
    """The probability that `verdict_guess` is right."""


@dataclass(frozen=True)
class Prediction:
    run: int
    model: str
    words: str
    experiment: str
    point: float | None
    interval: tuple[float, float] | None
    verdict_guess: Verdict | None
    confidence: float | None
    observed: float | None
    verdict: Verdict | None
    unscored: str
    """Why it does not count, if it does not."""


@dataclass(frozen=True)
class Score:
    model: str
    forecasts: int
    brier: float | None
    intervals: int
    coverage: float | None


def of_runs(runs: Iterable[Run]) -> list[Prediction]:
    return [each for run in runs for each in _of_run(run.events, run.results)]


def _of_run(events: Sequence[Event], results: Results | None) -> list[Prediction]:
    """Only a model's first word on a claim counts, and only before the seal."""
    sealed = next((each.seq for each in RunSealed.among(events)), None)
    made, seen = [], set()
    for predicted in Predicted.among(events):
        event, (guess, fault) = predicted.event, _read(predicted)
        model, judged = _model(event, events), _outcome(guess, results)
        if fault or judged is None:
            unscored = fault or "it has no outcome"
        elif sealed is not None and event["seq"] > sealed:
            unscored = "made after the seal"
        else:
            unscored = "not the first" if (model, guess.exp, guess.arm) in seen else ""
            seen.add((model, guess.exp, guess.arm))
        estimate = judged and judged.first.gate.estimate
        made.append(Prediction(
            event["run"], model, event["msg"], f"{guess.exp} {guess.arm or ''}".strip(),
            guess.point, guess.interval and (min(guess.interval), max(guess.interval)),
            guess.verdict_guess, guess.confidence, estimate.value if estimate else None,
            judged.verdict if judged else None, unscored,
        ))  # fmt: skip
    return made


def _read(predicted: Predicted) -> tuple[Guess, str]:
    try:
        return Guess.model_validate(predicted.content), ""
    except ValidationError as error:
        return Guess(), f"its `{error.errors()[0]['loc'][0]}` cannot be read"


def _model(event: Event, events: Sequence[Event]) -> str:
    if event["by"] != "phase":
        return event["by"]
    served = (each.served for each in SessionEnded.among(events) if each.seq > event["seq"])
    return ", ".join(next(served, ())) or "unknown"


def _outcome(guess: Guess, results: Results | None) -> ClaimResult | None:
    claims = (each for h in (results.hypotheses if results else ()) for each in h.claims)
    arms = [
        c for c in claims if c.claim.experiment == guess.exp and guess.arm in (None, c.claim.arm)
    ]
    verdict = verdicts.of_experiment(each.verdict for each in arms)
    return next((each for each in arms if each.verdict == verdict), None)


def scores(predictions: Iterable[Prediction]) -> list[Score]:
    """By served model."""
    counted = [each for each in predictions if not each.unscored]
    models = dict.fromkeys(each.model for each in counted)
    return [_score(model, [each for each in counted if each.model == model]) for model in models]


def _score(model: str, made: Sequence[Prediction]) -> Score:
    forecasts = [
        scoring.ProbabilityForecast(each.confidence, each.verdict_guess == each.verdict)
        for each in made
        if each.confidence is not None and each.verdict_guess
    ]
    intervals = [
        scoring.PredictedInterval(*each.interval, each.observed)
        for each in made
        if each.interval and each.observed is not None
    ]
    brier, coverage = scoring.brier_score(forecasts), scoring.coverage(intervals)
    return Score(model, len(forecasts), brier, len(intervals), coverage)

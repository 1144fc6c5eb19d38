"""The numbers that the record holds, and that prose may therefore type."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal

from nightlab.contract.events import Event
from nightlab.judge import budget
from nightlab.judge.results import HypothesisResult, Results
from nightlab.record.view import View
from nightlab.report import figures, history

DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2}(?!\d))?"
_SETTING = re.compile(rf"(?<![\w.])(?=[\d.]){DIGITS}")
_NOT_SETTINGS = re.compile(r"\d{4}-\d\d-\d\d(?:T[\d:]+)?|https?://\S+")
_LOOSEST_ROUNDING = 0.1


@dataclass(frozen=True)
class Typed:
    """A number as prose gave it."""

    size: Decimal
    sign: int
    """0 if none was typed."""
    percent: bool

    def is_among(self, values: Iterable[float], *, rounded: bool = True) -> bool:
        size, step = float(self.size), 10.0 ** int(self.size.as_tuple().exponent)
        slack = min(step / 2, size * _LOOSEST_ROUNDING) if rounded else 0
        return any(
            math.isclose(abs(value) * factor, size, abs_tol=slack * (1 + 1e-9))
            for value in values
            if value * self.sign >= 0
            for factor in ((1, 100) if self.percent else (1,))
        )


@dataclass(frozen=True)
class Sources:
    by_hypothesis: dict[str, set[float]]
    counts: set[float]
    """Of trials, rows, runs and money: what belongs to no one hypothesis."""
    settings: set[float]
    scores: set[float]
    """Of single trials."""
    predicted: set[float]
    measured: set[str]
    """The names of the metrics and the arms, in lower case."""

    @classmethod
    def of(cls, record: View, runs: Sequence[Results]) -> "Sources":
        events = [event for event in record.events() if "seq" in event]
        hypotheses = [each for results in runs for each in results.hypotheses]
        by_hypothesis: dict[str, set[float]] = {}
        for each in hypotheses:
            by_hypothesis.setdefault(each.id, set()).update(_figures(each))
        trials = [event["data"] for event in events if event["type"] == "trial.done"]
        names = (name for each in trials for name in (each.get("arm", ""), *each.get("scores", ())))
        return cls(
            by_hypothesis,
            counts={*_counts(events, runs), *record.state["lab"]["spend"].values()},
            settings=_settings(record),
            scores=set(_numbers([each.get("scores") for each in trials])),
            predicted=set(_numbers([e["data"] for e in events if e["type"] == "prediction"])),
            measured={name.lower() for name in names},
        )


def _numbers(document: object) -> Iterator[float]:
    if isinstance(document, dict):
        yield from _numbers(list(document.values()))
    elif isinstance(document, list | tuple):
        yield from (number for each in document for number in _numbers(each))
    elif isinstance(document, int | float) and abs(document) < 1e300:
        yield document


def _figures(hypothesis: HypothesisResult) -> Iterator[float]:
    yield from _numbers(asdict(hypothesis))
    for judged in hypothesis.claims:
        stages = figures.stages(judged).values()
        yield sum(stage.units for stage in stages)
        for stage in stages:
            yield 1 - 2 * stage.level
            for ruling in (stage.gate, *stage.guards):
                if (seen := ruling.estimate) and ruling.condition.of == "ratio":
                    # 1.31x is also "31% more".
                    yield from (each - 1 for each in _numbers([seen.value, seen.low, seen.high]))


def _counts(events: Sequence[Event], runs: Sequence[Results]) -> Iterator[float]:
    tally: Counter[object] = Counter()
    for event in events:
        data = event["data"]
        if event["type"] == "trial.done":
            kinds = [(key, data.get(key)) for key in ("exp", "purpose", "status")]
            for kind in (None, *kinds, (data["exp"], data.get("purpose"))):
                tally.update([(None, kind), (event["run"], kind)])
        elif event["type"] == "data.split":
            yield from (data["open"], data["reserved"], data["open"] + data["reserved"])
    yield from tally.values()
    yield from (budget.PROJECT_BUDGET, budget.REPLICATION_LEVEL)
    for results in runs:
        yield from _numbers([results.level, budget.spent(results.slot or 0)])


def _settings(record: View) -> set[float]:
    """Every number in a protocol or a plan, and so in every command."""
    events = [*history.revisions(record), *record.milestones("plan.set")]
    texts = (_NOT_SETTINGS.sub(" ", record.read(event).decode()) for event in events)
    typed = (each for text in texts for each in _SETTING.findall(text))
    return {
        float(part) for each in typed if each for part in (each.replace(",", ""), *each.split(","))
    }

"""The numbers that the record holds, and that prose may therefore type."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from nightlab.contract.events.logged import Predicted
from nightlab.contract.events.runs import DataSplit, PlanSet
from nightlab.contract.events.trials import TrialDone, TrialResult
from nightlab.judge import budget
from nightlab.judge.results import ClaimResult, HypothesisResult, Results
from nightlab.record.view import View
from nightlab.report import figures, history, sections

DIGITS = r"(?=\.?\d)(?:\d{1,3}(?:,\d{3})+(?!\d)|\d*)(?:\.\d+)?(?:[eE][-+]?\d{1,2}(?!\d))?"
PERCENT = r"%|pp\b|pts?\b|(?:percentage\s)?points?\b|per\s?cent\b"

_SETTING = re.compile(rf"(?<![\w.])({DIGITS})\s?({PERCENT})?")
_NOT_SETTINGS = re.compile(r"\d{4}-\d\d-\d\d(?:T[\d:]+)?|https?://\S+")
_NOT_EFFECTS = (
    "level",
    "stage_level",
    "power",
    "units",
    "failed_units",
    "rows",
    "outlook",
    "condition",
    "claim",
)


@dataclass(frozen=True)
class Sources:
    """Kept apart by kind, so that "95% accurate" cannot lean on a 95% interval."""

    effects: dict[str, set[float]]
    """By hypothesis: its estimates, intervals and means."""
    chances: set[float]
    """Levels, powers and the error budget."""
    counts: set[float]
    """Of units, trials and rows."""
    spend: set[float]
    settings: set[float]
    percent_settings: set[float]
    scores: set[float]
    """Of single trials."""
    predicted: set[float]
    measured: set[str]
    """The names of the metrics and the arms, in lower case."""

    @classmethod
    def of(cls, record: View, runs: Sequence[Results]) -> "Sources":
        memory = record.state["lab"]
        hypotheses = [each for results in runs for each in results.hypotheses]
        claims = [judged for each in hypotheses for judged in each.claims]
        effects: dict[str, set[float]] = {}
        for each in hypotheses:
            effects.setdefault(each.id, set()).update(_effects(each))
        trials = _Trials(record.oldest_first(TrialDone))
        settings = list(_settings(record))
        seconds = memory["spend"]["seconds"]
        counts = {*trials.tally.values(), *_rows(record), *_units(claims)}
        counts.update(_numbers([asdict(each.outlook) for each in hypotheses if each.outlook]))
        for account in sections.accounts(record, runs):
            counts.update(account.counts())
            for name, estimates in account.effects().items():
                effects[name].update(_numbers(list(estimates)))
        return cls(
            effects,
            chances=set(_chances(runs, claims)),
            counts=counts,
            spend={*memory["spend"].values(), seconds / 60, seconds / 3600},
            settings={value for value, _ in settings} | {v / 100 for v, share in settings if share},
            percent_settings={v if share else 100 * v for v, share in settings if share or v < 1},
            scores=trials.scores,
            predicted=set(_numbers([each.content for each in record.oldest_first(Predicted)])),
            measured=trials.names,
        )


class _Trials:
    """What prose may say of the trials, gathered without holding them."""

    def __init__(self, done: Iterable[TrialDone]) -> None:
        self.scores: set[float] = set()
        self.names: set[str] = set()
        self.tally: Counter[object] = Counter()
        """In all and by run: of every trial, and of each kind."""
        for trial in done:
            self._add(trial.event["run"], trial)

    def _add(self, run: int, trial: TrialDone) -> None:
        ran = trial if isinstance(trial, TrialResult) else None
        if ran:
            self.scores.update(_numbers(ran.scores))
        self.names.update(name.lower() for name in ((ran.arm, *ran.scores) if ran else ("",)))
        purpose, status = (ran.purpose, ran.status) if ran else (None, None)
        kinds = ("exp", trial.exp), ("purpose", purpose), ("status", status), (trial.exp, purpose)
        for kind in (None, *kinds):
            self.tally.update([(None, kind), (run, kind)])


def _numbers(document: object, skip: Sequence[str] = ()) -> Iterator[float]:
    if isinstance(document, dict):
        yield from _numbers([value for key, value in document.items() if key not in skip], skip)
    elif isinstance(document, list | tuple):
        yield from (number for each in document for number in _numbers(each, skip))
    elif isinstance(document, int | float) and not isinstance(document, bool):
        yield from [document] if abs(document) < 1e300 else []


def _effects(hypothesis: HypothesisResult) -> Iterator[float]:
    yield from _numbers(asdict(hypothesis), _NOT_EFFECTS)
    stages = (stage for judged in hypothesis.claims for stage in figures.stages(judged).values())
    for ruling in (each for stage in stages for each in (stage.gate, *stage.guards)):
        if (seen := ruling.estimate) and ruling.condition.of == "ratio":  # 1.31x is "31% more"
            yield from (each - 1 for each in _numbers([seen.value, seen.low, seen.high]))


def _chances(runs: Sequence[Results], claims: Iterable[ClaimResult]) -> Iterator[float]:
    yield from (budget.PROJECT_BUDGET, budget.REPLICATION_LEVEL, budget.LEAN_REPLICATION_LEVEL)
    for results in runs:
        yield from _numbers([results.level, budget.spent(results.slot or 0)])
    for judged in claims:
        yield from _numbers(judged.sizing.power)
        for stage in figures.stages(judged).values():
            for level in filter(None, (stage.level, stage.stage_level)):
                yield from (level, 1 - 2 * level)


def _units(claims: Iterable[ClaimResult]) -> Iterator[float]:
    for judged in claims:
        stages = figures.stages(judged).values()
        yield from (judged.sizing.units, sum(stage.units for stage in stages))
        yield from (
            count for stage in stages for count in (stage.units, stage.failed_units, stage.rows)
        )


def _rows(record: View) -> Iterator[float]:
    for split in record.milestones(DataSplit):
        yield from (split.open, split.reserved, split.open + split.reserved)


def _settings(record: View) -> Iterator[tuple[float, bool]]:
    """Every number in a protocol or a plan, and so in a command, and whether it is a percentage."""
    for event in (*history.revisions(record), *record.milestones(PlanSet)):
        text = _NOT_SETTINGS.sub(" ", record.read(event).decode())
        for digits, percent in _SETTING.findall(text):
            readings = (digits.replace(",", ""), *digits.split(","))  # 128,256 may be a list
            yield from ((float(each), bool(percent)) for each in readings)

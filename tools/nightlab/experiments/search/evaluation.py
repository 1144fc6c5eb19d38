"""Scoring a candidate on the shared folds, and diagnosing what came of it."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import fmean, stdev

from nightlab.contract import layout
from nightlab.contract.events.trials import TrialResult
from nightlab.experiments.base import SEEDS, Bench, Unit
from nightlab.experiments.search.events import Diagnosis
from nightlab.experiments.search.history import Candidate, Judgement, SearchHistory
from nightlab.experiments.search.spec import SearchSpec
from nightlab.experiments.search.trials import trial_of
from nightlab.protocol.schema import Guard
from nightlab.record import files

NOISE_FOLDS = 3
"""The start is scored on at least this many, which measures the noise."""
STANDARD_ERRORS = 1.96

_OUT_OF_MEMORY = re.compile(
    r"out of memory|MemoryError|Cannot allocate memory|bad_alloc", re.IGNORECASE
)
_ERROR_LINES = 6

Trials = Sequence[TrialResult]


class Evaluator:
    def __init__(self, spec: SearchSpec, history: SearchHistory, bench: Bench) -> None:
        assert history.start
        self._spec, self._history, self._bench = spec, history, bench
        self._seeds = Random(history.start.seed).sample(SEEDS, 2 * max(spec.folds, NOISE_FOLDS))

    def _trials(self, candidate: Candidate, count: int) -> list[TrialResult]:
        """Its results on the first folds, up to its first failure. None is ever run twice."""
        results: list[TrialResult] = []
        for index, seed in enumerate(self._seeds[:count]):
            unit = Unit("search", index, seed, (candidate.id,))
            trial = trial_of(
                self._spec, unit, candidate.id, candidate.source, candidate.proposal.time_factor
            )
            trial = replace(trial, version=candidate.source.digest[:12])
            results.append(self._bench.attempt(self._spec, unit, trial))
            if results[-1].status != "ok" or self._wrong(candidate, results[-1]):
                break
        return results

    def _scores(self, trials: Trials, metric: str | None = None) -> list[float]:
        return [trial.scores[metric or self._spec.metric] for trial in trials]

    def judge(self, candidate: Candidate) -> Judgement:
        spec, history = self._spec, self._history
        is_start = history.baseline is None and candidate.source == history.candidates[0].source
        trials = self._trials(candidate, max(spec.folds, NOISE_FOLDS) if is_start else spec.folds)
        if failure := self._failure(candidate, trials[-1]):
            return failure
        trials = trials[: spec.folds]
        guards = {guard.metric: fmean(self._scores(trials, guard.metric)) for guard in spec.guards}
        measured = Judgement("start", "the starting point", fmean(self._scores(trials)), guards)
        if broken := next((g for g in spec.guards if not self._holds(g, trials)), None):
            seen = self._scores(trials, broken.metric)
            worst = min(seen) if broken.direction == ">=" else max(seen)
            value = worst if broken.of == "each" else fmean(seen)
            detail = f"{broken.metric} was {value:.4g}, against {broken.words()}"
            judgement = replace(measured, diagnosis="broken guard", detail=detail)
        elif history.best is None:
            judgement = replace(measured, valid=True, kept=True)
            if not is_start:
                judgement = replace(judgement, diagnosis="better", detail="the first valid one")
        else:
            judgement = self._against_best(candidate, history.best, replace(measured, valid=True))
        return self._noting_corruption(self._noting_miss(judgement), trials)

    def _failure(self, candidate: Candidate, last: TrialResult) -> Judgement | None:
        if last.status == "ok":
            wrong = self._wrong(candidate, last)
            return Judgement("wrong result", wrong) if wrong else None
        record = self._bench.record
        log = files.read_untrusted(
            record.root, f"{layout.trial(record.state['run'], last.trial)}/console.log"
        )
        end = " / ".join(log.strip().splitlines()[-_ERROR_LINES:])[-400:]
        diagnosis: Diagnosis = "crash"
        if last.ending == "timeout":
            diagnosis = "timeout"
        elif last.ending == "memory" or _OUT_OF_MEMORY.search(end):
            diagnosis = "out of memory"
        return Judgement(diagnosis, f"{last.note}. {end}".strip())

    def _wrong(self, candidate: Candidate, trial: TrialResult) -> str | None:
        """Why a result that looks sound cannot be this candidate's."""
        spec = self._spec
        for name, value in candidate.source.values.items():
            said = trial.claimed.get(name) if spec.parameters[name].echoed else None
            if said is not None and not math.isclose(said, float(value), rel_tol=0.01):
                return f"it reported {name} {said:g}, and was given {value}"
        score = trial.scores[spec.metric]
        if spec.bound is not None and spec.sign * (score - spec.bound) > 0:
            return f"{score:.4g} is beyond the declared bound of {spec.bound:g}"
        if spec.range and not spec.range[0] <= score <= spec.range[1]:
            return f"{score:.4g} is outside the declared range"
        return None

    def _holds(self, guard: Guard, trials: Trials) -> bool:
        def within(value: float) -> bool:
            return value >= guard.value if guard.direction == ">=" else value <= guard.value

        values = self._scores(trials, guard.metric)
        if guard.of == "each":
            return all(map(within, values))
        if len(self._spec.arms) == 1:
            return within(fmean(values))
        baseline = self._history.baseline
        start = (
            baseline.judgement.guards[guard.metric]
            if baseline and baseline.judgement
            else fmean(values)
        )
        if guard.of == "ratio":
            return start > 0 and within(fmean(values) / start)
        return within(fmean(values) - start)

    def _gain(
        self, candidate: Candidate, best: Candidate, count: int
    ) -> tuple[float, float] | None:
        """Its mean gain over the best on the same folds, and the most that noise would explain."""
        ours, theirs = self._trials(candidate, count), self._trials(best, count)
        if self._failure(candidate, ours[-1]):
            return None
        if not all(self._holds(guard, ours) for guard in self._spec.guards if guard.of == "each"):
            return None
        if self._failure(best, theirs[-1]):  # a further fold, which then tells nothing
            count = len(theirs) - 1
            ours, theirs = ours[:count], theirs[:count]
        gains = [
            self._spec.sign * (a - b)
            for a, b in zip(self._scores(ours), self._scores(theirs), strict=True)
        ]
        if count >= NOISE_FOLDS:
            spread = stdev(gains)
        else:
            start = self._trials(self._history.baseline or best, NOISE_FOLDS)
            scores = self._scores([trial for trial in start if trial.status == "ok"])
            spread = math.sqrt(2) * stdev(scores) if len(scores) > 1 else math.inf
        return fmean(gains), STANDARD_ERRORS * spread / math.sqrt(count)

    def _against_best(
        self, candidate: Candidate, best: Candidate, measured: Judgement
    ) -> Judgement:
        spec = self._spec
        compared, count = self._gain(candidate, best, spec.folds), spec.folds
        if compared and 0 < compared[0] <= compared[1] and spec.recovery == "diagnose":
            count *= 2  # the one remedy for noise: as many folds again, once
            compared = self._gain(candidate, best, count)
        if compared is None:
            detail = "on further folds it failed, or broke a guard"
            return replace(measured, diagnosis="noise", detail=detail, valid=False)
        gain, noise = compared
        diagnosis: Diagnosis = (
            "better" if gain > noise else "regression" if gain < -noise else "noise"
        )
        detail = f"{gain:+.3g} on {best.id} over {count} folds, where noise explains {noise:.2g}"
        return replace(measured, diagnosis=diagnosis, detail=detail, kept=gain > noise)

    def _noting_miss(self, judgement: Judgement) -> Judgement:
        missed = self._spec.target is not None and not reaches_target(self._spec, judgement.score)
        if judgement.diagnosis == "better" and missed:
            return replace(
                judgement, diagnosis="plain miss", detail=f"short of the target; {judgement.detail}"
            )
        return judgement

    def _noting_corruption(self, judgement: Judgement, trials: Trials) -> Judgement:
        """The lab's own score always counts. That the trial claimed another is worth knowing."""
        metric = self._spec.metric
        for trial in trials:
            said, scored = trial.claimed.get(metric), trial.scores[metric]
            if said is not None and not math.isclose(said, scored, rel_tol=0.01, abs_tol=0.001):
                detail = f"it claimed {said:.4g}, and scored {scored:.4g}; {judgement.detail}"
                diagnosis: Diagnosis = "corrupt metric" if judgement.valid else judgement.diagnosis
                return replace(judgement, diagnosis=diagnosis, detail=detail)
        return judgement


def reaches_target(spec: SearchSpec, score: float | None) -> bool:
    return spec.target is not None and score is not None and spec.sign * (score - spec.target) >= 0

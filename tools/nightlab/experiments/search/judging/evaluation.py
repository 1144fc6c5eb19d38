"""Scoring a candidate on the shared folds, and diagnosing what came of it."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import fmean, stdev

from nightlab.contract import layout
from nightlab.contract.events.trials import PRUNED, TrialResult
from nightlab.experiments.base import SEEDS, Bench, Unit
from nightlab.experiments.search.events import Diagnosis
from nightlab.experiments.search.history import Candidate, Judgement, SearchHistory
from nightlab.experiments.search.judging import keeping
from nightlab.experiments.search.judging.keeping import NOISE_FOLDS, Margin
from nightlab.experiments.search.spec import SearchSpec
from nightlab.experiments.search.trials import trial_of
from nightlab.protocol.schema import Guard
from nightlab.record import files
from nightlab.trials.curve import Pruner

_OUT_OF_MEMORY = re.compile(
    r"out of memory|MemoryError|Cannot allocate memory|bad_alloc", re.IGNORECASE
)
_ERROR_LINES = 5

Trials = Sequence[TrialResult]


class Evaluator:
    def __init__(self, spec: SearchSpec, history: SearchHistory, bench: Bench) -> None:
        start = history.start
        assert start
        self._spec, self._history, self._bench = spec, history, bench
        self._folds = spec.folds or start.folds
        self._seeds = Random(start.seed).sample(SEEDS, 2 * max(self._folds, NOISE_FOLDS))
        self._smoked = None
        if start.first_seed is not None:
            self._seeds[0] = start.first_seed
            self._smoked = bench.smoked(spec, spec.first_arm)

    def _so_far(self) -> dict[str, dict[int, TrialResult]]:
        return self._history.trials(self._bench.record.this_run(TrialResult))

    def _trial(self, candidate: Candidate, fold: int) -> TrialResult:
        seed, smoked = self._seeds[fold], self._smoked
        if smoked and smoked.seed == seed and candidate is self._history.candidates[0]:
            return smoked
        unit = Unit("search", fold, seed, (candidate.id,))
        trial = trial_of(
            self._spec, unit, candidate.id, candidate.source, candidate.proposal.time_factor
        )
        pruner = self._pruner(candidate) if fold == 0 and candidate.judgement is None else None
        trial = replace(trial, version=candidate.digest[:12], pruner=pruner)
        return self._bench.attempt(self._spec, unit, trial)

    def _pruner(self, candidate: Candidate) -> Pruner | None:
        history, keys = self._history, self._spec.curve
        if keys is None or history.best is None or candidate.proposed.origin == "carried":
            return None
        from nightlab.experiments.search.judging import pruning  # slow to import

        firsts = {name: folds[0] for name, folds in self._so_far().items() if 0 in folds}
        curves = {n: t.curve for n, t in firsts.items() if t.status == "ok" and len(t.curve) > 1}
        best = curves.get(history.best.id)
        return pruning.BehindTheRest(keys, best, list(curves.values())) if best else None

    def _trials(self, candidate: Candidate, count: int) -> list[TrialResult]:
        """Its results on the first folds, up to its first failure. None is ever run twice."""
        results: list[TrialResult] = []
        for fold in range(count):
            results.append(self._trial(candidate, fold))
            if results[-1].status != "ok" or self._wrong(candidate, results[-1]):
                break
        return results

    def _scores(self, trials: Trials, metric: str | None = None) -> list[float]:
        return [trial.scores[metric or self._spec.metric] for trial in trials]

    def _is_start(self, candidate: Candidate) -> bool:
        return self._history.baseline is None and self._history.is_start(candidate)

    def first_trials(self, candidate: Candidate) -> list[TrialResult]:
        """Those that it gets whatever it scores. Two folds cannot measure their own noise."""
        for_noise = self._folds > 1 and self._is_start(candidate)
        return self._trials(candidate, max(self._folds, NOISE_FOLDS * for_noise))

    def judge(self, candidate: Candidate) -> Judgement:
        spec, history = self._spec, self._history
        is_start, trials = self._is_start(candidate), self.first_trials(candidate)
        if failure := self._failure(candidate, trials[-1]):
            return failure
        trials = trials[: self._folds]
        guards = {guard.metric: fmean(self._scores(trials, guard.metric)) for guard in spec.guards}
        measured = Judgement("start", "the starting point", fmean(self._scores(trials)), guards)
        if broken := next((g for g in spec.guards if not self._holds(g, trials)), None):
            seen = self._scores(trials, broken.metric)
            worst = min(seen) if broken.direction == ">=" else max(seen)
            value = worst if broken.of == "each" else fmean(seen)
            detail = f"{broken.metric} was {value:.4g}, against {broken.words()}"
            judgement = replace(measured, diagnosis="broken guard", detail=detail)
        elif candidate.proposed.origin == "carried":
            judgement = replace(measured, detail="where this night begins", valid=True, kept=True)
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
        if last.ending == PRUNED:
            return Judgement("regression", last.note)
        record = self._bench.record
        log = files.read_untrusted(
            record.root, f"{layout.trial(record.state['run'], last.trial)}/console.log"
        )
        end = _last_words(log.replace(f"{record.root}/", ""))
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

    def _compared(self, candidate: Candidate, best: Candidate, count: int) -> Margin | None:
        """None if it fails, or breaks a guard, on any of these folds."""
        ours = self._trials(candidate, count)
        if self._failure(candidate, ours[-1]):
            return None
        if not all(self._holds(guard, ours) for guard in self._spec.guards if guard.of == "each"):
            return None
        theirs = self._trials(best, count)
        if self._failure(best, theirs[-1]):  # a further fold, which then tells nothing
            theirs.pop()
        pairs = zip(self._scores(ours), self._scores(theirs), strict=False)
        gains = [self._spec.sign * (a - b) for a, b in pairs]
        return Margin(gains, stdev(gains) if len(gains) >= NOISE_FOLDS else self._noise(best))

    def _repeats(self) -> list[tuple[float, float]]:
        twice = ([folds[0], folds[1]] for folds in self._so_far().values() if {0, 1} <= {*folds})
        scores = (self._scores(pair) for pair in twice if all(t.status == "ok" for t in pair))
        return [(first, second) for first, second in scores]

    def _noise(self, best: Candidate) -> float | None:
        if self._folds == 1:
            return keeping.noise_in_repeats(self._repeats())
        start = self._trials(self._history.baseline or best, NOISE_FOLDS)
        scores = self._scores([trial for trial in start if trial.status == "ok"])
        return math.sqrt(2) * stdev(scores) if len(scores) > 1 else None

    def _earns_a_repeat(self, candidate: Candidate, found: Margin) -> bool:
        history, folds = self._history, self._folds
        if folds in self._so_far()[candidate.id]:  # a kill came before its judgement
            return True
        if self._spec.recovery != "diagnose":
            return False
        if candidate.proposal.simpler:
            wanted = found.gain < 0 and found.noise is None
        else:
            steps = [gain for each in history.judged if (gain := history.gain(each)) is not None]
            allowed = folds > 1 or len(self._repeats()) < keeping.repeats_allowed(len(history.run))
            wanted = allowed and keeping.is_doubtful(found, folds, steps)
        # The best may need the further folds too, and those that are running need their first.
        needed = folds * (1 + len(history.waiting))
        return wanted and self._bench.spare_trials(self._spec) >= needed

    def _against_best(
        self, candidate: Candidate, best: Candidate, measured: Judgement
    ) -> Judgement:
        found = self._compared(candidate, best, self._folds)
        if found and self._earns_a_repeat(candidate, found):
            found = self._compared(candidate, best, 2 * self._folds)
        if found is None:
            detail = "on further folds it failed, or broke a guard"
            return replace(measured, diagnosis="noise", detail=detail, valid=False)
        diagnosis, detail, kept = keeping.rule(found, best.id, self._folds)
        top = self._history.top(self._history.kept) or best
        lead = abs((top.score or 0) - (best.score or 0))
        if not kept and candidate.proposal.simpler and keeping.is_a_tie(found, lead):
            diagnosis, detail, kept = "noise", f"as good, and simpler: {detail}", True
        return replace(measured, diagnosis=diagnosis, detail=detail, kept=kept)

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


def _last_words(log: str) -> str:
    """The last line comes first, since it names the fault and a table has room for little more."""
    *before, last = [line.strip() for line in log.splitlines() if line.strip(" \t^~")] or [""]
    context = " / ".join(before[-_ERROR_LINES:])[-250:]
    return f"{last[:200]} (after: {context})" if context else last[:400]


def reaches_target(spec: SearchSpec, score: float | None) -> bool:
    return spec.target is not None and score is not None and spec.sign * (score - spec.target) >= 0

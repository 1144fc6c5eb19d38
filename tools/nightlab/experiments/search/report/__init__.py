"""A search as its readers see it: what it found, and how much of that was certified."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.events import Event
from nightlab.experiments.search.events import SEARCH_KINDS, SearchStarted
from nightlab.experiments.search.history import Candidate, SearchHistory
from nightlab.experiments.search.report import plot
from nightlab.judge.results import ClaimResult, Results
from nightlab.record.view import View
from nightlab.report import figures
from nightlab.report.sections import ExperimentSummary, Section


@dataclass(frozen=True)
class SearchAccount(ExperimentSummary):
    run: int
    history: SearchHistory
    start: SearchStarted
    certificate: ClaimResult | None

    @property
    def id(self) -> str:
        return self.history.experiment

    @property
    def plot_file(self) -> str:
        """In its run's folder."""
        return f"search-{self.id}.svg"

    @property
    def diff_file(self) -> str:
        assert self.history.best
        return f"{layout.run(self.run)}/candidates/{self.id}/{self.history.best.id}.diff"

    @property
    def gain(self) -> float | None:
        """On the search's own folds, and in the certificate's terms."""
        best, baseline = self.history.best, self.history.baseline
        if best is None or best.score is None:
            return None
        if self._scale == "mean":
            return best.score
        if baseline is None or baseline.score is None:
            return None
        if self._scale == "difference":
            return best.score - baseline.score
        return best.score / baseline.score if baseline.score else None

    @property
    def _scale(self) -> str:
        claim = self.certificate.claim if self.certificate else None
        return figures.scale(claim, claim.gate) if claim else "difference"

    @property
    def gain_words(self) -> str:
        if (gain := self.gain) is None:
            return "none"
        text = f"{gain:.3g}" if self._scale == "difference" else figures.number(gain)
        plus = "+" if self._scale == "difference" and gain > 0 else ""
        return f"{text}x" if self._scale == "ratio" else f"{plus}{text}"

    @property
    def recoveries(self) -> list[tuple[Candidate, Candidate]]:
        """Each failure that called for another candidate, and that candidate."""
        history = self.history
        return [
            (history.get(each.proposal.parent), each)
            for each in history.candidates
            if each.proposal.mends and each.proposal.parent
        ]

    @property
    def models(self) -> list[str]:
        asked = (each.proposal.usage for each in self.history.candidates)
        return sorted({usage["served"] or "unknown" for usage in asked if usage})

    @property
    def corrupt(self) -> list[Candidate]:
        judged = self.history.candidates
        return [c for c in judged if c.judgement and c.judgement.diagnosis == "corrupt metric"]

    @property
    def changes(self) -> str:
        """The values in which the winner differs from the start."""
        assert self.history.best
        was, now = self.history.candidates[0].source.values, self.history.best.source.values
        return ", ".join(
            f"{name} {was[name]} → {now[name]}" for name in was if was[name] != now[name]
        )

    def plots(self) -> Mapping[str, str]:
        return {self.plot_file: plot.progress(self.start, self.history.candidates)}

    def effects(self) -> Mapping[str, Sequence[float | None]]:
        past, judged = self.history, self.certificate
        named = filter(None, (past.baseline, past.best, past.best_observed))
        scores = [self.gain, *(candidate.score for candidate in named)]
        return {judged.claim.hypothesis: scores} if judged else {}

    def counts(self) -> Sequence[int]:
        return len(self.history.run), self.history.recoveries

    def state(self) -> str:
        history = self.history
        best, baseline, metric = history.best, history.baseline, self.start.metric
        found = (
            f"{best.id} is the best, with {metric} {best.score:.4g}" if best else "none is valid"
        )
        began = f" (the start had {baseline.score:.4g})" if baseline else ""
        ended = f" It ended as {history.close.reason}." if history.close else ""
        done = f"{len(history.run)} of {self.start.most} candidates"
        return f"Search {self.id}: {done}; {found}{began}.{ended}"


class Searches(Section):
    key = "searches"
    events = SEARCH_KINDS
    template = Path(__file__).with_name("section.md.jinja")

    def states(self, record: View) -> list[str]:
        started, run = record.this_run(SearchStarted), record.state["run"]
        return [SearchAccount(run, SearchHistory(record, e.exp), e, None).state() for e in started]

    def accounts(
        self, record: View, events: Sequence[Event], results: Results | None
    ) -> Iterator[SearchAccount]:
        hypotheses = results.hypotheses if results else ()
        claims = {judged.claim.experiment: judged for each in hypotheses for judged in each.claims}
        for start in SearchStarted.among(events):
            history = SearchHistory(record, start.exp, events)
            yield SearchAccount(start.event["run"], history, start, claims.get(start.exp))


SECTION = Searches()

"""A search as its readers see it: what it found, and how much of that was certified."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nightlab.contract import layout
from nightlab.contract.events import Event
from nightlab.contract.events.base import types_of
from nightlab.experiments.search.events import SEARCH_KINDS, SearchStarted
from nightlab.experiments.search.history import Candidate, History
from nightlab.judge.results import ClaimResult, Results
from nightlab.record.view import View
from nightlab.report import figures


@dataclass(frozen=True)
class Search:
    run: int
    history: History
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


def of_run(record: View, events: Sequence[Event], results: Results | None) -> Iterator[Search]:
    hypotheses = results.hypotheses if results else ()
    claims = {judged.claim.experiment: judged for each in hypotheses for judged in each.claims}
    for start in SearchStarted.among(events):
        history = History(record, start.exp, events)
        yield Search(start.event["run"], history, start, claims.get(start.exp))


def of_runs(record: View, runs: Iterable[Results]) -> Iterator[Search]:
    events = list(record.events(types=types_of(*SEARCH_KINDS)))
    for results in runs:
        yield from of_run(record, [each for each in events if each["run"] == results.run], results)


def states(record: View) -> list[str]:
    """A line for each search of the run in hand."""
    started, run = record.this_run(SearchStarted), record.state["run"]
    return [Search(run, History(record, each.exp), each, None).state() for each in started]

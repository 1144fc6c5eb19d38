"""A search as its readers see it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from nightlab.contract.errors import LabError, suggest
from nightlab.contract.events import Event
from nightlab.contract.events.base import types_of
from nightlab.contract.events.project import PhaseEntered
from nightlab.experiments.search.events import SEARCH_KINDS, SearchClosed, SearchStarted
from nightlab.experiments.search.history import SearchHistory
from nightlab.experiments.search.report import morning, results_tsv
from nightlab.experiments.search.report.account import SearchAccount
from nightlab.judge.results import Results
from nightlab.record.view import View
from nightlab.report import history
from nightlab.report.sections import Section


class Searches(Section):
    key = "searches"
    label = "Search"
    events = SEARCH_KINDS
    template = Path(__file__).with_name("section.md.jinja")
    exports = ("autoresearch",)

    def states(self, record: View) -> list[str]:
        events = record.events_in_run(types_of(*SEARCH_KINDS))
        return [each.state() for each in self.accounts(record, events, None)]

    def accounts(
        self, record: View, events: Sequence[Event], results: Results | None
    ) -> Iterator[SearchAccount]:
        for start in SearchStarted.among(events):
            yield SearchAccount(record, SearchHistory(record, start.exp, events), start, results)

    def latest_run(self, record: View) -> int | None:
        if record.this_run(SearchStarted):
            return record.state["run"]
        closed = record.latest(SearchClosed)
        return closed.event["run"] if closed else None

    def of_run(self, record: View, run: int | None) -> list[SearchAccount]:
        if run is None:
            return []
        events = history.events_of(record, run, types_of(*SEARCH_KINDS, PhaseEntered))
        results = next((each for each in history.all_results(record) if each.run == run), None)
        return list(self.accounts(record, events, results))

    def details(self, record: View) -> list[str]:
        latest = self.of_run(record, self.latest_run(record))
        return [line for each in latest for line in morning.lines(each)]

    def one(self, record: View, experiment: str | None, run: int | None) -> SearchAccount:
        """By default, the latest."""
        found = {each.id: each for each in self.of_run(record, run or self.latest_run(record))}
        if not found:
            raise LabError(f"Run {run} has no search." if run else "No search has started.")
        if experiment is None and len(found) > 1:
            raise LabError(f"Name a search with --exp: {', '.join(found)}.")
        if (name := experiment or next(iter(found))) not in found:
            raise LabError(f"`{name}` is not a search. {suggest(name, found)}")
        return found[name]

    def export(self, record: View, experiment: str | None, run: int | None) -> list[list[str]]:
        return results_tsv.table(record, self.one(record, experiment, run).history)


SECTION = Searches()

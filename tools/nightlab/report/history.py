"""What each run found, read back from its results."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from pydantic import TypeAdapter

from nightlab.contract.events import Event
from nightlab.experiments.registry import spec_for
from nightlab.judge.results import HypothesisResult, Results
from nightlab.protocol import document
from nightlab.record.view import View

_RESULTS = TypeAdapter(Results)


@dataclass(frozen=True)
class Edition:
    """A run's results as one event gave them. The owner's approval of code can add a later one."""

    event: Event
    results: Results


@dataclass(frozen=True)
class Entry:
    """One finding, as it was once given."""

    edition: Edition
    hypothesis: HypothesisResult
    superseded: bool


def editions(record: View) -> list[Edition]:
    """By run, and within a run oldest first."""
    events = record.milestones("run.done", "findings.revised")
    every = (Edition(event, _RESULTS.validate_json(record.read(event))) for event in events)
    return sorted(every, key=lambda edition: edition.results.run)


def entries(record: View) -> list[Entry]:
    every = editions(record)
    stands = {each.id: each for each in latest(edition.results for edition in every)}
    return [
        Entry(edition, each, stands[each.id] is not each)
        for edition in every
        for each in edition.results.hypotheses
    ]


def all_results(record: View) -> list[Results]:
    """Every analysed run, oldest first, each as its findings now stand."""
    return list({each.results.run: each.results for each in editions(record)}.values())


def results_of(record: View, run: int) -> Results:
    return next(results for results in all_results(record) if results.run == run)


def latest(runs: Iterable[Results]) -> list[HypothesisResult]:
    """A run that ended before its seal tested nothing, so it replaces no run that did."""
    found: dict[str, HypothesisResult] = {}
    for results in runs:
        for each in results.hypotheses:
            if each.claims or not (each.id in found and found[each.id].claims):
                found[each.id] = each
    return list(found.values())


def standing(record: View) -> list[HypothesisResult]:
    """Each hypothesis that was ever judged, as its latest run left it."""
    return latest(all_results(record))


def events_of(record: View, run: int) -> list[Event]:
    """One run's events. What an adopted project had logged before is left out."""
    earlier = record.latest("run.done", run=run - 1)
    onward = record.events(record.offset_of(earlier) if earlier else record.state["lab"]["origin"])
    return [e for e in takewhile(lambda event: event["run"] <= run, onward) if e["run"] == run]


def revisions(record: View) -> list[Event]:
    return record.milestones("project.created", "project.adopted", "protocol.revised")


def protocol(record: View) -> document.Protocol:
    event = revisions(record)[-1]
    return document.parse(record.read(event).decode(), spec_for, event["data"]["file"])

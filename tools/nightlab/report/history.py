"""What each run found, read back from its results."""

from pydantic import TypeAdapter

from nightlab.judge.results import HypothesisResult, Results
from nightlab.record.view import View

_RESULTS = TypeAdapter(Results)


def all_results(record: View) -> list[Results]:
    """Every analysed run, oldest first, each as its findings now stand."""
    events = record.milestones("run.done", "findings.revised")
    latest = {event["data"].get("for_run", event["run"]): event for event in events}
    return [_RESULTS.validate_json(record.read(latest[run])) for run in sorted(latest)]


def results_of(record: View, run: int) -> Results:
    return next(results for results in all_results(record) if results.run == run)


def standing(record: View) -> list[HypothesisResult]:
    """Each hypothesis that was ever judged, as its latest run left it."""
    latest = {each.id: each for results in all_results(record) for each in results.hypotheses}
    return list(latest.values())

"""A search as karpathy/autoresearch logs one."""

from collections.abc import Iterator

from nightlab.contract.events.base import types_of
from nightlab.contract.events.project import PhaseEntered
from nightlab.contract.events.trials import TrialResult
from nightlab.experiments.search import rows
from nightlab.experiments.search.history import SearchHistory
from nightlab.experiments.search.trials import PEAK_MEMORY
from nightlab.record.view import View
from nightlab.report import history


def table(record: View, search: SearchHistory) -> list[list[str]]:
    """Of every night that led to it. A candidate that is on no branch has its id for a commit."""
    assert search.start
    header = ["commit", search.start.metric, "memory_gb", "status", "description"]
    commits = search.commits
    return [header, *(row for night in search.nights for row in _rows(record, night, commits))]


def _rows(record: View, night: SearchHistory, commits: dict[str, str]) -> Iterator[list[str]]:
    assert night.start
    events = history.events_of(
        record, night.start.event["run"], types_of(TrialResult, PhaseEntered)
    )
    trials = night.trials(TrialResult.among(events))
    for each in night.judged:
        is_known = night.earlier and (night.is_start(each) or each.proposed.origin == "carried")
        if each.void or is_known:
            continue
        row, first = rows.row(night, each), trials[each.id].get(0)
        megabytes = {**first.claimed, **first.scores}.get(PEAK_MEMORY, 0) if first else 0
        commit = night.start.commit if night.is_start(each) else commits.get(each.digest, each.id)
        status, score = "keep" if each.kept else "discard", f"{each.score or 0:.6f}"
        if row.outcome == rows.STOPPED:
            score = ""  # a 0 would read as a score
        elif each.score is None:
            status = "crash"
        idea = "baseline" if each is night.baseline else row.words
        yield [commit[:7], score, f"{megabytes / 1024:.1f}", status, idea]

"""A search that goes on from the winner of an earlier night."""

from dataclasses import replace
from typing import NamedTuple

from nightlab.contract.errors import LabError
from nightlab.experiments.search import values
from nightlab.experiments.search.events import SearchClosed, SearchContinued
from nightlab.experiments.search.history import Proposal, SearchHistory
from nightlab.experiments.search.spec import SearchSpec
from nightlab.record import code
from nightlab.record.store import Record


class Earlier(NamedTuple):
    run: int
    winner: Proposal


def last_night(spec: SearchSpec, record: Record) -> SearchHistory | None:
    """The experiment's latest search that has ended."""
    runs = [each.event["run"] for each in record.milestones(SearchClosed) if each.exp == spec.id]
    return SearchHistory.of_run(record, spec.id, runs[-1]) if runs else None


def why_afresh(spec: SearchSpec, last: SearchHistory, record: Record) -> str | None:
    """Why the next search cannot take up this one's winner."""
    assert last.start
    if changed := code.differing(record, last.start.commit, last.start.edit):
        return f"{changed[0]} has changed"
    if last.best is None or last.is_start(last.best):
        return "nothing beat the start"
    try:
        values.validated(spec, last.best.source.values)
    except LabError:
        return "its parameters have changed"
    return None if last.candidates[0].source.values == spec.defaults else "its start has changed"


def to_follow(spec: SearchSpec, record: Record) -> Earlier | None:
    asked = any(each.exp == spec.id for each in record.this_run(SearchContinued))
    if not (asked and (last := last_night(spec, record))) or why_afresh(spec, last, record):
        return None
    assert last.start
    assert last.best
    run, won = last.start.event["run"], last.best.proposal
    carried = Proposal(won.source, f"The winner of run {run}.", "carried", "c000")
    return Earlier(run, replace(carried, time_factor=won.time_factor))


def is_new(history: SearchHistory) -> bool:
    """Whether its winner is one that no seal has tested. A second try would be a second chance."""
    tested = (night.best for night in history.nights[:-1] if night.was_sealed)
    return not any(each and history.best and each.digest == history.best.digest for each in tested)

"""One bounded strategy for each failure that calls for another candidate.

The rest need none. After a plain miss or a regression the search goes on from its best, a corrupt
metric gives way to the lab's own score, and noise has had its further folds.
"""

from dataclasses import dataclass

from nightlab.experiments.search import values
from nightlab.experiments.search.events import Diagnosis
from nightlab.experiments.search.history import Candidate, Proposal, SearchHistory, Variant
from nightlab.experiments.search.spec import SearchSpec

MOST_IN_A_ROW = 3
MORE_TIME = 1.5

_FAILURES = ("broken guard", "timeout", "out of memory", "crash", "wrong result", "schema error")


@dataclass(frozen=True)
class FixRequest:
    """Ask the proposer to fix this candidate."""

    candidate: Candidate
    diagnosis: Diagnosis


def next_step(spec: SearchSpec, history: SearchHistory, among: int) -> Proposal | FixRequest | None:
    """What a failure among the last few judged calls for. Those that need no proposer go first."""
    mended = {each.proposed.parent for each in history.candidates if each.proposed.mends}
    steps = [
        step
        for each in history.judged[-among:]
        if each.id not in mended and (step := _step(spec, history, each))
    ]
    return min(steps, key=lambda step: isinstance(step, FixRequest), default=None)


def _step(
    spec: SearchSpec, history: SearchHistory, last: Candidate
) -> Proposal | FixRequest | None:
    diagnosis = last.judgement.diagnosis if last.judgement else None
    if diagnosis is None or diagnosis not in _FAILURES or history.recoveries >= spec.recoveries:
        return None
    if spec.recovery == "none" or history.recoveries_behind(last) >= MOST_IN_A_ROW:
        return None
    if diagnosis == "schema error":
        return None if last.proposed.origin == "queue" else FixRequest(last, diagnosis)
    if spec.recovery == "retry":
        return _again(last, diagnosis, last.source, "The same again.")
    return _strategy(spec, history, last, diagnosis)


def _again(
    last: Candidate, diagnosis: Diagnosis, source: Variant, why: str, more_time: float = 1
) -> Proposal:
    return Proposal(
        source, why, "recovery", last.id, diagnosis, last.proposal.time_factor * more_time
    )


def _strategy(
    spec: SearchSpec, history: SearchHistory, last: Candidate, diagnosis: Diagnosis
) -> Proposal | FixRequest | None:
    is_code, retried = not spec.parameters, last.proposal.mends == diagnosis
    unedited = history.is_start(last)
    if diagnosis == "wrong result" or (diagnosis == "crash" and (unedited or not is_code)):
        again = _again(last, diagnosis, last.source, "Once more, in a fresh process.")
        return None if retried else again
    return FixRequest(last, diagnosis) if is_code else _scaled_down(spec, history, last, diagnosis)


def _scaled_down(
    spec: SearchSpec, history: SearchHistory, last: Candidate, diagnosis: Diagnosis
) -> Proposal | None:
    was = last.source.values
    if diagnosis == "timeout":
        shorter = Variant(values.halved(spec, was, "timeout"))
        return _again(last, diagnosis, shorter, "Less work, and more time for it.", MORE_TIME)
    if diagnosis == "out of memory":
        smaller = Variant(values.halved(spec, was, "memory"))
        in_vain = last.proposal.mends == diagnosis and smaller == last.source
        return None if in_vain else _again(last, diagnosis, smaller, "Less at once.")
    lighter = values.halved(spec, was, "guard")
    if lighter == was and history.best:
        lighter = values.halfway(spec, was, history.best.source.values)
    if lighter == was:
        return None
    return _again(last, diagnosis, Variant(lighter), "Back towards the guard.")

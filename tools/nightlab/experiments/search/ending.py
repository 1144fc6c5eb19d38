"""When a search stops, and what it leaves behind."""

import math
from itertools import takewhile

from nightlab.contract import layout
from nightlab.experiments.base import Bench
from nightlab.experiments.search import staging
from nightlab.experiments.search.events import CandidateScore, SearchClosed
from nightlab.experiments.search.history import Candidate, SearchHistory
from nightlab.experiments.search.judging.evaluation import reaches_target
from nightlab.experiments.search.spec import MOST_CANDIDATES, WITHOUT_A_BUDGET, SearchSpec
from nightlab.record import code, strict_json
from nightlab.record.store import Record
from nightlab.record.transaction import shorten

_VOID_IN_A_ROW = 5


def most_candidates(spec: SearchSpec, spare: float) -> int:
    usual = WITHOUT_A_BUDGET["candidates"] if spare == math.inf else MOST_CANDIDATES
    return spec.candidates or usual


def reason(spec: SearchSpec, history: SearchHistory, bench: Bench) -> str | None:
    """Why no further candidate may start."""
    assert history.start
    spare = bench.spare_trials(spec)
    patience = spec.patience or (WITHOUT_A_BUDGET["patience"] if spare == math.inf else None)
    if history.best and reaches_target(spec, history.best.score):
        return "it reached its target"
    if len(history.run) >= most_candidates(spec, spare):
        return "it ran all its candidates"
    if patience and history.since_progress >= patience:
        return f"{patience} candidates in a row brought no gain"
    # These cost no trials, so no budget would end them.
    void = takewhile(lambda each: each.void, reversed(history.candidates))
    if not patience and sum(each.proposed.origin != "queue" for each in void) >= _VOID_IN_A_ROW:
        return "the proposer had nothing new"
    if spare < (spec.folds or history.start.folds) * (len(history.waiting) + 1):
        return f"the rest of budgets.{bench.scarcest_budget(spec)} is kept for the certificate"
    return None


def close(spec: SearchSpec, history: SearchHistory, record: Record, why: str) -> None:
    winner, run, branch, file = history.best, record.state["run"], None, ""
    outcome = f"{winner.id} is the best" if winner else "no candidate was valid"
    with record.transaction() as tx:
        if winner and winner.source.files:
            branch, steps = staging.branch_name(record, f"r{run:03d}-{spec.id}"), history.lineage
            changes = [
                (each.source.files, _message(spec, each), each.proposed.event["ts"])
                for each in steps
            ]
            commits = staging.put_on_branch(record, _fork(history, record), changes, branch)
            named = {each.digest: commit for each, commit in zip(steps, commits, strict=True)}
            file = f"{layout.run(run)}/candidates/{spec.id}/commits.json"
            tx.write_verbatim(file, strict_json.pretty(named))
        tx.emit(f"{spec.id}: {outcome}; it ended as {why}", SearchClosed(
            exp=spec.id, reason=why, reached=bool(winner and reaches_target(spec, winner.score)),
            candidates=len(history.run), recoveries=history.recoveries, joint=len(spec.axes) > 1,
            branch=branch, start=_score(history.baseline), winner=_score(winner),
            best_observed=_score(history.best_observed), file=file,
        ))  # fmt: skip


def _fork(history: SearchHistory, record: Record) -> str:
    """The earliest night's start that has the same code, so that its commits keep their ids."""
    starts = [night.start.commit for night in history.nights if night.start]
    return next(each for each in starts if code.tree(record, each) == code.tree(record, starts[-1]))


def _message(spec: SearchSpec, kept: Candidate) -> str:
    idea, run = kept.proposal.hypothesis.strip(), kept.proposed.event["run"]
    subject = shorten(idea, 70)
    scored = f"{kept.id} of {spec.id} in run {run}: {spec.metric} {kept.score:.6g} in the search."
    return "\n\n".join(dict.fromkeys((subject, idea, scored))).replace("\0", "")


def _score(candidate: Candidate | None) -> CandidateScore | None:
    return {"id": candidate.id, "score": candidate.score} if candidate else None

"""The search: propose, score, diagnose, and go on until the goal or a budget says to stop."""

from dataclasses import asdict, replace
from typing import cast

from nightlab.contract import chance, layout
from nightlab.contract.errors import LabError
from nightlab.experiments.base import Bench
from nightlab.experiments.search import recovery, staging
from nightlab.experiments.search.evaluation import Evaluator, reaches_target
from nightlab.experiments.search.events import (
    CandidateJudged,
    CandidateProposed,
    CandidateScore,
    JudgementData,
    SearchClosed,
    SearchStarted,
)
from nightlab.experiments.search.history import (
    Candidate,
    Judgement,
    Proposal,
    SearchHistory,
    Variant,
)
from nightlab.experiments.search.proposers import Proposer, editable
from nightlab.experiments.search.spec import SearchSpec
from nightlab.judge.design import FEWEST_SIZED
from nightlab.record import code, files, strict_json
from nightlab.record.store import Record
from nightlab.record.transaction import shorten
from nightlab.sessions import session_changes


def goal_digest(spec: SearchSpec) -> str:
    """Of all but what concerns the certificate alone."""
    goal = spec.model_dump(mode="json", exclude={"units", "expect", "worst", "looks", "smoke"})
    # Keys that later releases added count only where set, so that an earlier digest holds.
    for keys in (goal, *goal["guards"]):
        for unset in [key for key in ("unit", "pattern") if keys.get(key, "") is None]:
            del keys[unset]
    return files.sha256(strict_json.line(goal))


def stale(spec: SearchSpec, history: SearchHistory, record: Record) -> str | None:
    """Why a search that has started no longer speaks for the plan and the code."""
    if (start := history.start) is None:
        return None
    remedy = 'Put it back, or run `lab run abandon --reason "…"`.'
    if start.goal != goal_digest(spec):
        return f"The plan has changed the goal of {spec.id}, which its search had frozen. {remedy}"
    if changed := code.differing(record, start.commit, start.edit):
        return f"{changed[0]} has changed since the search of {spec.id} started from it. {remedy}"
    return None


def search(spec: SearchSpec, bench: Bench, pilot_units: int) -> None:
    record = bench.record
    if fault := stale(spec, SearchHistory(record, spec.id), record):
        raise LabError(fault)
    while (history := SearchHistory(record, spec.id)).close is None:
        if history.start is None:
            _start(spec, bench)
        elif (last := history.candidates[-1]).judgement is None:
            _judge(spec, record, last.id, Evaluator(spec, history, bench).judge(last))
        elif reason := _reason_to_stop(spec, history, bench, pilot_units):
            _close(spec, history, record, reason)
        else:
            _add(spec, history, record, _next_proposal(spec, history, bench))


def _next_proposal(spec: SearchSpec, history: SearchHistory, bench: Bench) -> Proposal:
    step = recovery.next_step(spec, history)
    return step if isinstance(step, Proposal) else Proposer(spec, history, bench, step).propose()


def _start(spec: SearchSpec, bench: Bench) -> None:
    record = bench.record
    named = editable(spec, bench.edit)
    if outside := [path for path in named if not layout.within(path, bench.edit)]:
        raise LabError(f"An axis of {spec.id} names {outside[0]}, which is not under `edit`.")
    with record.transaction() as tx:
        tx.emit(f"{spec.id}: a search of up to {spec.candidates} candidates", SearchStarted(
            exp=spec.id, goal=goal_digest(spec), commit=record.git.head() or "", edit=bench.edit,
            seed=chance.fresh_seed() if spec.seed is None else spec.seed, metric=spec.metric,
            direction=spec.gate.direction, target=spec.target, most=spec.candidates,
        ))  # fmt: skip
        start = Proposal(Variant(spec.defaults), "The code as it stands.", "start")
        _add(spec, SearchHistory(record, spec.id), record, start)


def _voided_if_a_repeat(proposal: Proposal, history: SearchHistory) -> Proposal:
    """A recovery may run its parent again on purpose."""
    source, parent = proposal.source, proposal.parent
    on_purpose = proposal.origin == "recovery" and parent and history.get(parent).source == source
    twin = next((c for c in history.run if c.source.digest == source.digest), None)
    if twin is None or on_purpose or proposal.void:
        return proposal
    return replace(proposal, void="repeat", fault=f"the same as {twin.id}")


def _add(spec: SearchSpec, history: SearchHistory, record: Record, proposal: Proposal) -> None:
    """The lab gives the id. A candidate that is void, or a repeat, is judged without a trial."""
    assert history.start
    name, source = f"c{len(history.candidates):03d}", proposal.source
    proposal = _voided_if_a_repeat(proposal, history)
    folder = f"{layout.run(record.state['run'])}/candidates/{spec.id}/{name}"
    with record.transaction(batched=True) as tx:
        if source.files and not proposal.void:
            session_changes.record_code(tx, list(source.files), name)
        if source.files:
            tx.write(f"{folder}.diff", staging.diff(record, history.start.commit, source.files))
        proposal = replace(proposal, fault=record.redactor.text(proposal.fault))
        tx.write_verbatim(f"{folder}.json", strict_json.pretty(asdict(proposal)))
        tx.emit(f"{spec.id} {name}: {proposal.hypothesis}", CandidateProposed(
            exp=spec.id, id=name, parent=proposal.parent, origin=proposal.origin,
            mends=proposal.mends, digest=source.digest, **proposal.usage, file=f"{folder}.json",
        ))  # fmt: skip
        if proposal.void:
            _judge(spec, record, name, Judgement(proposal.void, proposal.fault))


def _judge(spec: SearchSpec, record: Record, name: str, judgement: Judgement) -> None:
    judgement = replace(judgement, detail=shorten(record.redactor.text(judgement.detail), 500))
    score = "" if judgement.score is None else f"{spec.metric} {judgement.score:.4g}, "
    msg = f"{spec.id} {name}: {score}{judgement.diagnosis} ({judgement.detail})"
    with record.transaction(batched=True) as tx:
        data = cast(JudgementData, asdict(judgement))
        tx.emit(msg, CandidateJudged(exp=spec.id, id=name, judgement=data))


def _reason_to_stop(
    spec: SearchSpec, history: SearchHistory, bench: Bench, pilot_units: int
) -> str | None:
    units = 2 * spec.units if spec.units else 2 * FEWEST_SIZED + pilot_units
    if history.best and reaches_target(spec, history.best.score):
        return "it reached its target"
    if len(history.run) >= spec.candidates:
        return "it ran all its candidates"
    if history.since_progress >= spec.patience:
        return f"{spec.patience} candidates in a row brought no gain"
    # One more candidate may need its folds twice over, and the best its further ones.
    if not bench.affords(spec, 3 * spec.folds + units * len(spec.arms)):
        return "the rest of the budget is kept for the certificate"
    return None


def _close(spec: SearchSpec, history: SearchHistory, record: Record, reason: str) -> None:
    assert history.start
    winner = history.best
    branch = None
    if winner and winner.source.files:
        branch = f"nightlab/r{record.state['run']:03d}-{spec.id}"
        subject = shorten(winner.proposal.hypothesis, 70)
        message = f"{subject}\n\nThe winner, {winner.id}, of {spec.id}."
        staging.put_on_branch(record, history.start.commit, winner.source.files, branch, message)
    outcome = f"{winner.id} is the best" if winner else "no candidate was valid"
    with record.transaction() as tx:
        tx.emit(f"{spec.id}: {outcome}; it ended as {reason}", SearchClosed(
            exp=spec.id, reason=reason, reached=bool(winner and reaches_target(spec, winner.score)),
            candidates=len(history.run), recoveries=history.recoveries, joint=len(spec.axes) > 1,
            branch=branch, start=_score(history.baseline), winner=_score(winner),
            best_observed=_score(history.best_observed),
        ))  # fmt: skip


def _score(candidate: Candidate | None) -> CandidateScore | None:
    return {"id": candidate.id, "score": candidate.score} if candidate else None

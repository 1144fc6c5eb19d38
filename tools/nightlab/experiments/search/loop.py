"""The search: propose, score, diagnose, and go on until the goal or a budget says to stop."""

import math
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict, replace
from typing import cast

from nightlab.contract import chance, layout
from nightlab.contract.errors import LabError
from nightlab.experiments.base import Bench
from nightlab.experiments.search import ending, goal, nights, staging
from nightlab.experiments.search.events import (
    CandidateJudged,
    CandidateProposed,
    JudgementData,
    SearchStarted,
)
from nightlab.experiments.search.history import Judgement, Proposal, SearchHistory, Variant
from nightlab.experiments.search.judging.evaluation import Evaluator
from nightlab.experiments.search.proposing import ideas, merging, recovery
from nightlab.experiments.search.proposing.proposers import Proposer, editable
from nightlab.experiments.search.spec import WITHOUT_A_BUDGET, SearchSpec
from nightlab.record import strict_json
from nightlab.record.store import Record
from nightlab.record.transaction import shorten
from nightlab.sessions import session_changes

_MOST_CHANGE_CHARS = 20_000


def search(spec: SearchSpec, bench: Bench) -> None:
    history = SearchHistory(bench.record, spec.id)
    if fault := goal.stale(spec, history, bench.record):
        raise LabError(fault)
    if history.start is None:
        _start(spec, bench)
    with ThreadPoolExecutor(bench.slots) as pool:
        running: dict[str, Future[object]] = {}
        while (history := SearchHistory(bench.record, spec.id)).close is None:
            why = ending.reason(spec, history, bench)
            if not why and _propose(spec, history, bench, may_ask=not running):
                continue
            if history.waiting:
                _judge_next(spec, history, bench, pool, running)
            else:
                assert why, "with nothing in hand, a proposer always answers or asks"
                ending.close(spec, history, bench.record, why)


def _judge_next(
    spec: SearchSpec,
    history: SearchHistory,
    bench: Bench,
    pool: ThreadPoolExecutor,
    running: dict[str, Future[object]],
) -> None:
    """Start all that wait, and judge the first to finish. Only this thread decides anything."""
    evaluator = Evaluator(spec, history, bench)
    for candidate in history.waiting:
        if candidate.id not in running:
            running[candidate.id] = pool.submit(evaluator.first_trials, candidate)
    done = wait(running.values(), return_when=FIRST_COMPLETED).done
    name = min(name for name, future in running.items() if future in done)
    running.pop(name).result()
    _judge(spec, bench.record, name, evaluator.judge(history.get(name)))


def _propose(spec: SearchSpec, history: SearchHistory, bench: Bench, *, may_ask: bool) -> bool:
    """Add a candidate, if a slot is free. A session ends the job, so it waits for those running."""
    assert history.start
    record, waiting = bench.record, history.waiting
    is_starting = any(each.proposed.origin in ("start", "carried") for each in waiting)
    if is_starting or len(waiting) >= bench.slots:
        return False
    committed = staging.committed(record, history.start.commit)
    step = recovery.next_step(spec, history, bench.slots)
    if isinstance(step, Proposal):
        _add(spec, history, record, step)
    elif merge := merging.next_merge(history, bench.slots, committed):
        _add(spec, history, record, merge)
    elif answer := Proposer(spec, history, bench, step).propose(may_ask=may_ask):
        with record.transaction(batched=True):
            _add(spec, history, record, answer.proposal)
            if answer.queue:
                ideas.enqueue(record, history, answer.parent, answer.queue)
    else:
        return False
    return True


def _start(spec: SearchSpec, bench: Bench) -> None:
    record = bench.record
    named = editable(spec, bench.edit)
    if outside := [path for path in named if not layout.within(path, bench.edit)]:
        raise LabError(f"An axis of {spec.id} names {outside[0]}, which is not under `edit`.")
    if not (spec.parameters or any((record.root / path).exists() for path in bench.edit)):
        raise LabError(
            f"{spec.id} searches {', '.join(bench.edit)}, which is missing. Mend `edit`."
        )
    spare, earlier = bench.spare_trials(spec), nights.to_follow(spec, record)
    is_dear = spare < math.inf or bench.design(spec).name == "lean"
    smoked = None if spec.smoke else bench.smoked(spec, spec.first_arm)
    with record.transaction() as tx:
        tx.emit(f"{spec.id}: a search for a better {spec.metric}", SearchStarted(
            exp=spec.id, goal=goal.digest(spec), commit=record.git.head() or "", edit=bench.edit,
            seed=chance.fresh_seed() if spec.seed is None else spec.seed, metric=spec.metric,
            direction=spec.gate.direction, target=spec.target,
            most=ending.most_candidates(spec, spare),
            folds=spec.folds or (1 if is_dear else WITHOUT_A_BUDGET["folds"]),
            first_seed=smoked.seed if smoked else None, follows=earlier.run if earlier else None,
        ))  # fmt: skip
        start = Proposal(Variant(spec.defaults), "The code as it stands.", "start")
        for proposal in (start, *([earlier.winner] if earlier else [])):
            _add(spec, SearchHistory(record, spec.id), record, proposal)


def _voided_if_a_repeat(proposal: Proposal, history: SearchHistory) -> Proposal:
    """A recovery may run its parent again on purpose."""
    digest, parent = proposal.source.digest, proposal.parent
    on_purpose = proposal.origin == "recovery" and parent and history.get(parent).digest == digest
    twin = next((each for each in history.run if each.digest == digest), None)
    if twin is None or on_purpose or proposal.void:
        return proposal
    return replace(proposal, void="repeat", fault=f"the same as {twin.id}")


def _with_its_change(proposal: Proposal, history: SearchHistory, record: Record) -> Proposal:
    """Code that has grown is not simpler, whatever its proposer says."""
    assert history.start
    if proposal.parent is None or proposal.source.values or proposal.void == "schema error":
        return proposal
    committed = staging.committed(record, history.start.commit)
    before, after = history.base_of(proposal.parent).source.files, proposal.source.files
    return replace(
        proposal,
        change=staging.diff(before, after, committed)[:_MOST_CHANGE_CHARS],
        simpler=proposal.simpler and staging.growth(before, after, committed) <= 0,
    )


def _add(spec: SearchSpec, history: SearchHistory, record: Record, proposal: Proposal) -> None:
    """The lab gives the id. A candidate that is void, or a repeat, is judged without a trial."""
    assert history.start
    name, source = f"c{len(history.candidates):03d}", proposal.source
    proposal = _with_its_change(_voided_if_a_repeat(proposal, history), history, record)
    folder = f"{layout.run(record.state['run'])}/candidates/{spec.id}/{name}"
    with record.transaction(batched=True) as tx:
        if source.files and not proposal.void:
            session_changes.record_code(tx, list(source.files), name)
        if source.files:
            committed = staging.committed(record, history.start.commit)
            tx.write(f"{folder}.diff", staging.diff({}, source.files, committed))
        hidden = record.redactor.text
        proposal = replace(proposal, fault=hidden(proposal.fault), change=hidden(proposal.change))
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

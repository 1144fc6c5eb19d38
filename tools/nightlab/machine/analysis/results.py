"""Computing a run's verdicts and findings: a pure function of the record up to some event."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from nightlab.contract.events import Event
from nightlab.contract.events.runs import (
    CodeApproved,
    GateOverridden,
    PlanSet,
    RunAbandoned,
    RunDone,
    RunSealed,
)
from nightlab.experiments import registry
from nightlab.judge import extension, verdicts
from nightlab.judge.results import (
    ClaimResult,
    EarlierGate,
    HypothesisResult,
    Outlook,
    ReportTable,
    Results,
)
from nightlab.judge.sealing import SealedClaim
from nightlab.judge.types import Check, Claim, Condition
from nightlab.machine.analysis import checks
from nightlab.machine.analysis.checks.evidence import Evidence, isolation, isolation_levels, weakest
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.machine.study import current
from nightlab.protocol.document import Hypothesis, Protocol
from nightlab.protocol.schema import Experiment
from nightlab.record.view import View
from nightlab.report import history

_BEARING = (PlanSet, CodeApproved, GateOverridden, RunSealed, RunDone)


def compute(
    record: View,
    events: Sequence[Event],
    as_of: int,
    recast: Callable[[Confirmation], Confirmation] = lambda sealed: sealed,
) -> Results:
    """`events` are one run's, up to its analysis. Approvals count up to the event `as_of`."""
    last = events[-1]
    milestones = [e.event for e in record.milestones(*_BEARING) if e.seq <= last["seq"]]
    milestones += [e.event for e in record.milestones(CodeApproved) if last["seq"] < e.seq <= as_of]
    protocol = history.protocol_of(
        record, [e for e in history.revisions(record) if e.seq <= last["seq"]][-1]
    )
    ends = reversed(RunAbandoned.among(events))
    abandoned = next((each.reason for each in ends if not each.out_of_trials), None)
    events = history.from_the_seal(record, events, history.WITHOUT_CHATTER)
    if (confirmation := Confirmation.of(record, events)) is None:
        return _unsealed(record, events, protocol, abandoned)
    confirmation, tested = recast(confirmation), confirmation.hypotheses
    if confirmation.extensions:
        protocol = history.protocol_of(record, history.revision(record, confirmation.seal.revision))
    evidence = Evidence(record, confirmation, events, protocol, milestones)
    return Results(
        run=last["run"],
        revision=protocol.front.revision,
        hypotheses=tuple(_hypothesis(evidence, protocol.hypotheses[name]) for name in tested),
        slot=confirmation.seal.slot,
        level=confirmation.seal.level,
        isolation=isolation(evidence),
        waived=protocol.front.accept,
        abandoned=abandoned,
        extends=confirmation.seal.run if confirmation.extensions else None,
    )


def _unsealed(
    record: View, events: Sequence[Event], protocol: Protocol, abandoned: str | None
) -> Results:
    """A run that tested nothing takes nothing away from what earlier runs have settled."""
    run = events[-1]["run"]
    settled = current.settled(record, before=events[0]["seq"])
    untested = [each for each in protocol.hypotheses.values() if each.id not in settled]
    reason = "The run ended before its seal, so nothing was tested."
    return Results(
        run=run,
        revision=protocol.front.revision,
        hypotheses=tuple(
            HypothesisResult(
                h.id, h.statement, h.criterion, "INCONCLUSIVE", "UNCERTAIN", reason, ""
            )
            for h in untested
        ),
        isolation=weakest(isolation_levels(events)),
        abandoned=abandoned,
    )


def _hypothesis(evidence: Evidence, hypothesis: Hypothesis) -> HypothesisResult:
    confirmation = evidence.confirmation
    sealed = _claims_of(confirmation, hypothesis.id)
    experiments = [confirmation.plan.get(name) for name in sealed]
    shown = [[_claim(evidence, each) for each in own] for own in sealed.values()]
    by_experiment = [[each for each in own if each.claim.decides] for own in shown]
    outcomes = [verdicts.of_experiment(claim.verdict for claim in arms) for arms in by_experiment]
    verdict = verdicts.of_hypothesis(outcomes)
    deciding = by_experiment[outcomes.index(verdict)]
    reason = next(claim.reason for claim in deciding if claim.verdict == verdict)
    found: list[Check] = []
    for experiment, arms, outcome in zip(experiments, by_experiment, outcomes, strict=True):
        # What the verdict does not rest on cannot undermine it: a losing arm, say, beside a GO.
        if verdict in (outcome, "INCONCLUSIVE"):
            label = f"{experiment.id}: " if len(experiments) > 1 else ""
            resting = [claim for claim in arms if outcome != "GO" or claim.verdict == "GO"]
            made = checks.of_experiment(evidence, experiment, resting)
            found += (replace(each, detail=label + each.detail) for each in made)
    finding, reason = verdicts.finding(verdict, reason, found)
    claims = tuple(claim for arms in shown for claim in arms)
    return HypothesisResult(
        hypothesis.id, hypothesis.statement, hypothesis.criterion, verdict, finding, reason,
        _scope(evidence, experiments), claims, tuple(found), tuple(_tables(evidence, experiments)),
        outlook(confirmation, hypothesis.id) if verdict == "INCONCLUSIVE" else None,
    )  # fmt: skip


def _claims_of(confirmation: Confirmation, hypothesis: str) -> dict[str, list[SealedClaim]]:
    """By experiment."""
    found = {
        experiment.id: [
            each for each in confirmation.seal.experiments[experiment.id].claims
            if each.claim.hypothesis == hypothesis
        ]
        for experiment in confirmation.plan.experiments
    }  # fmt: skip
    return {name: claims for name, claims in found.items() if claims}


def outlook(confirmation: Confirmation, hypothesis: str) -> Outlook | None:
    """What `lab extend` could do for it. An experiment's arms share their units."""
    found = []
    for name, sealed in _claims_of(confirmation, hypothesis).items():
        experiment, claims = confirmation.plan.get(name), [s for s in sealed if s.claim.decides]
        if any(confirmation.judged(each).verdict == "GO" for each in claims):
            continue
        observe = partial(confirmation.observations, experiment)
        each_unit = registry.trials_per_unit(experiment)
        if arms := [o for each in claims if (o := extension.outlook(each, observe, each_unit))]:
            found.append(min(arms, key=lambda arm: arm.likely or math.inf))
    if not found:
        return None
    likely = sum(each.likely or 0 for each in found) if all(e.likely for e in found) else None
    return Outlook(sum(each.most for each in found), likely, any(e.is_guess for e in found))


def _scope(evidence: Evidence, experiments: Sequence[Experiment]) -> str:
    confirmation = evidence.confirmation
    seal, units = confirmation.seal, "on this data, over fresh seeds"
    if seal.data:
        fixed = all(each.unit == "row" for each in experiments)
        units = (
            "for fixed systems, on reserved rows" if fixed else "on fresh seeds and reserved rows"
        )
    elif all(map(confirmation.has_tasks, experiments)):
        units = "on fresh tasks"
    setting = "in a simulation" if evidence.protocol.front.simulated else ""
    limits = (seal.experiments[each.id].scope for each in experiments)
    return ", ".join(dict.fromkeys(filter(None, [setting, units, *limits])))


def _tables(evidence: Evidence, experiments: Sequence[Experiment]) -> Iterator[ReportTable]:
    for each in experiments:
        kind, trials = registry.named(each.type), evidence.confirmation.trials(each)
        for table in kind.tables(each, evidence.units(each), trials):
            yield replace(table, title=f"{each.id}: {table.title}")


def _claim(evidence: Evidence, sealed: SealedClaim) -> ClaimResult:
    result = evidence.confirmation.judged(sealed)
    return replace(result, earlier_gates=tuple(_earlier_gates(evidence, sealed)))


def _earlier_gates(evidence: Evidence, sealed: SealedClaim) -> Iterator[EarlierGate]:
    claim = sealed.claim
    overrides = evidence.in_project(GateOverridden)
    old = (Condition(**each.old) for each in overrides if each.hypothesis == claim.hypothesis)
    for gate in dict.fromkeys(gate for gate in old if gate != claim.gate):
        if gate.metric not in {each.metric for each in (claim.gate, *claim.guards)}:
            yield EarlierGate(gate, "INCONCLUSIVE", f"This run did not measure {gate.metric}.")
            continue
        result = evidence.confirmation.judged(replace(sealed, claim=_under(gate, claim)))
        yield EarlierGate(gate, result.verdict, result.reason)


def _under(gate: Condition, claim: Claim) -> Claim:
    """`worst`, `range` and `scale` describe the present gate's metric, and no other."""
    if gate.metric == claim.gate.metric:
        return replace(claim, gate=gate)
    return replace(claim, gate=gate, worst=None, range=None, scale="continuous")

"""Computing a run's verdicts and findings: a pure function of the record up to some event."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nightlab.contract.events import MILESTONES, Event
from nightlab.judge import verdicts
from nightlab.judge.results import ClaimResult, EarlierGate, HypothesisResult, Results
from nightlab.judge.types import Check, Condition
from nightlab.machine import checks, current
from nightlab.machine.checks import Evidence
from nightlab.machine.confirmation import Confirmation
from nightlab.machine.sealed import SealedClaim
from nightlab.protocol.document import Hypothesis, Protocol
from nightlab.record.view import View


def compute(record: View, events: Sequence[Event], as_of: int) -> Results:
    """`events` are one run's, up to its analysis. Approvals count up to the event `as_of`."""
    last = events[-1]
    milestones = [e for e in record.milestones(*MILESTONES) if e["seq"] <= last["seq"]]
    milestones += [e for e in record.milestones("code.approved") if last["seq"] < e["seq"] <= as_of]
    protocol = current.protocol_of(
        record, [e for e in milestones if e["type"] in current.REVISIONS][-1]
    )
    latest = {event["type"]: event for event in events}
    abandoned = latest["run.abandoned"]["data"]["reason"] if "run.abandoned" in latest else None
    if (confirmation := Confirmation.of(record, events)) is None:
        return _unsealed(record, events, protocol, abandoned)
    evidence = Evidence(confirmation, protocol, milestones)
    tested = dict.fromkeys(each.hypothesis for each in confirmation.plan.experiments)
    return Results(
        run=last["run"],
        revision=protocol.front.revision,
        hypotheses=tuple(_hypothesis(evidence, protocol.hypotheses[name]) for name in tested),
        slot=confirmation.seal.slot,
        level=confirmation.seal.level,
        isolation=checks.isolation(evidence),
        waived=protocol.front.accept,
        abandoned=abandoned,
    )


def _unsealed(
    record: View, events: Sequence[Event], protocol: Protocol, abandoned: str | None
) -> Results:
    """A run that tested nothing takes nothing away from what earlier runs have settled."""
    run = events[-1]["run"]
    settled = current.settled(record, before=events[0]["seq"])
    untested = [each for each in protocol.hypotheses.values() if each.id not in settled]
    reason = "The run ended before its seal, so nothing was tested."
    levels = {event["data"].get("isolation") for event in events if event["type"] in checks.STAMPED}
    return Results(
        run=run,
        revision=protocol.front.revision,
        hypotheses=tuple(
            HypothesisResult(
                h.id, h.statement, h.criterion, "INCONCLUSIVE", "UNCERTAIN", reason, ""
            )
            for h in untested
        ),
        isolation=next((level for level in ("audited", "enforced") if level in levels), None),
        abandoned=abandoned,
    )


def _hypothesis(evidence: Evidence, hypothesis: Hypothesis) -> HypothesisResult:
    confirmation = evidence.confirmation
    experiments = [e for e in confirmation.plan.experiments if e.hypothesis == hypothesis.id]
    by_experiment = [
        [_claim(evidence, sealed) for sealed in confirmation.seal.experiments[each.id].claims]
        for each in experiments
    ]
    outcomes = [verdicts.of_experiment(claim.verdict for claim in arms) for arms in by_experiment]
    verdict = verdicts.of_hypothesis(outcomes)
    deciding = by_experiment[outcomes.index(verdict)]
    reason = next(claim.reason for claim in deciding if claim.verdict == verdict)
    found: list[Check] = []
    for experiment in experiments:
        label = f"{experiment.id}: " if len(experiments) > 1 else ""
        results = (check(evidence, experiment) for check in checks.CHECKS)
        found += (replace(each, detail=label + each.detail) for each in results)
    finding, reason = verdicts.finding(verdict, reason, found)
    scope = (
        "on fresh seeds and reserved rows"
        if confirmation.seal.data
        else "on this data, over fresh seeds"
    )
    claims = tuple(claim for arms in by_experiment for claim in arms)
    return HypothesisResult(
        hypothesis.id, hypothesis.statement, hypothesis.criterion, verdict, finding, reason, scope,
        claims, tuple(found),
    )  # fmt: skip


def _claim(evidence: Evidence, sealed: SealedClaim) -> ClaimResult:
    result = _judged(evidence.confirmation, sealed)
    return replace(result, earlier_gates=tuple(_earlier_gates(evidence, sealed)))


def _judged(confirmation: Confirmation, sealed: SealedClaim) -> ClaimResult:
    first = confirmation.assessment(sealed, "first")
    replication = confirmation.assessment(sealed, "replication") if first.verdict == "GO" else None
    verdict, reason = verdicts.published(first, replication)
    return ClaimResult(sealed.claim, sealed.sizing, first, replication, verdict, reason)


def _earlier_gates(evidence: Evidence, sealed: SealedClaim) -> Iterator[EarlierGate]:
    claim = sealed.claim
    overrides = (event["data"] for event in evidence.of_type("gate.overridden"))
    old = (Condition(**each["old"]) for each in overrides if each["hypothesis"] == claim.hypothesis)
    for gate in dict.fromkeys(gate for gate in old if gate != claim.gate):
        if gate.metric not in {each.metric for each in (claim.gate, *claim.guards)}:
            yield EarlierGate(gate, "INCONCLUSIVE", f"This run did not measure {gate.metric}.")
            continue
        as_it_was = sealed.model_copy(update={"claim": replace(claim, gate=gate)})
        result = _judged(evidence.confirmation, as_it_was)
        yield EarlierGate(gate, result.verdict, result.reason)

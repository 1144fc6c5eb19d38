"""Putting a run's results on the record, and the owner's approval of self-reported code."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TypedDict

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import CodeApproved, FindingsRevised, Headline, RunDone
from nightlab.contract.phases import Finding, Verdict
from nightlab.judge.results import HypothesisResult, Results
from nightlab.machine.analysis import documents, results
from nightlab.machine.analysis.checks.evidence import extra_code_digest, sealed_digest
from nightlab.machine.running import jobs
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.machine.sealing.exploration import Explored
from nightlab.machine.study.lab import Lab
from nightlab.record import state as states
from nightlab.record.strict_json import Json
from nightlab.report import figures, history

_HEADLINES = 12  # as many as an event has room for


class Outcomes(TypedDict):
    verdicts: Mapping[str, Verdict]
    findings: Mapping[str, Finding]


def outcomes(computed: Results) -> Outcomes:
    return {
        "verdicts": {each.id: each.verdict for each in computed.hypotheses},
        "findings": {each.id: each.finding for each in computed.hypotheses},
    }


def _headline(hypothesis: HypothesisResult) -> Headline | None:
    claim = figures.deciding(hypothesis)
    if claim is None or (estimate := claim.first.gate.estimate) is None:
        return None
    gate = claim.claim.gate
    unit = f"{gate.metric} {gate.of}" if claim.claim.control else gate.metric
    interval = [estimate.low, estimate.high]
    return {"observed": estimate.value, "interval": interval, "gate": gate.value, "unit": unit}


def _models(lab: Lab) -> Json:
    """The run's models, counting what has served the session that is running now."""
    session = lab.host.session
    live = [{**session.agent_record, "phase": session.phase}] if session else []
    return states.roll_up([*lab.memory["agents"], *live])


def analyze(lab: Lab, prose: str | None = None, name: str = "") -> Results:
    """Write `run.done`, once, and the run's summary. Called again, it rewrites only the summary."""
    record, run = lab.record, lab.state["run"]
    with lab.transaction() as tx:
        lab.require_phase("analyze", "analyze")
        if record.latest(RunDone, run=run) is None:
            computed = results.compute(
                record, record.events_in_run(history.WITHOUT_CHATTER), lab.state["seq"]
            )
            path = f"{layout.run(run)}/results.json"
            tx.write_json(path, asdict(computed))
            headlines = {each.id: _headline(each) for each in computed.hypotheses[:_HEADLINES]}
            words = ", ".join(f"{h.id} {h.verdict} ({h.finding})" for h in computed.hypotheses)
            tx.emit(f"Run {run}: {words or 'nothing was tested'}", RunDone(
                **outcomes(computed), headline={k: each for k, each in headlines.items() if each},
                models=_models(lab), isolation=computed.isolation, file=path,
            ))  # fmt: skip
        documents.write_summary(lab, run, prose, name)
        return history.results_of(record, run)


def approve(lab: Lab, run: int | None) -> CodeApproved:
    """Approve a run's sealed code, or the code as it stands if the run has no seal yet."""
    record = lab.record
    lab.require_owner("approve code")
    run = run or lab.state["run"]
    done = record.latest(RunDone, run=run)
    events = (
        history.events_before(record, done)
        if done
        else record.events_in_run(history.WITHOUT_CHATTER)
    )
    if confirmation := Confirmation.of(record, events) if done or run == lab.state["run"] else None:
        tree, beside = confirmation.seal.tree, sealed_digest(confirmation)
    elif done or run != lab.state["run"]:
        raise LabError(f"Run {run} has no sealed code to approve.")
    elif problems := jobs.commit_code(lab):
        raise LabError(" ".join(problems))
    else:
        explored = Explored(record)
        choices = {each.id: explored.frozen(each).choice for each in explored.plan.experiments}
        tree, beside = explored.tree, extra_code_digest(explored.plan, choices, explored.untracked)
    with lab.transaction() as tx:
        approved = CodeApproved(tree=tree, beside=beside, for_run=run)
        approval = tx.emit(f"The owner approved the code in tree {tree[:12]}", approved)
        if done:
            _revise(lab, run, results.compute(record, events, approval.seq))
    return approval


def _revise(lab: Lab, run: int, computed: Results) -> None:
    """New findings go beside the old ones, which are never overwritten."""
    if computed == history.results_of(lab.record, run):
        return
    with lab.transaction() as tx:
        path = f"{layout.run(run)}/results-{lab.state['seq']}.json"
        tx.write_json(path, asdict(computed))
        words = ", ".join(f"{each.id} {each.finding}" for each in computed.hypotheses)
        revised = FindingsRevised(**outcomes(computed), for_run=run, file=path)
        tx.emit(f"Run {run}, with its code approved: {words}", revised)
        documents.write_summary(lab, run, None)
        if lab.state["status"] == "concluded":
            documents.write_report(lab)

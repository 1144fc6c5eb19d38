"""An open gate, as the owner needs to see it in order to answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import Event
from nightlab.contract.events.logged import ErrorLogged, Noted, Surprised
from nightlab.contract.events.project import PhaseHeld
from nightlab.contract.events.runs import GateOverridden, RunSealed
from nightlab.contract.events.sessions import AuditFound
from nightlab.contract.events.trials import TrialKilled, TrialResult
from nightlab.judge.budget import PROJECT_BUDGET, spent
from nightlab.judge.results import HypothesisResult
from nightlab.machine.budget import budgets
from nightlab.machine.study.lab import Lab
from nightlab.machine.workflow import decisions
from nightlab.record import files
from nightlab.record.pending import OpenGate
from nightlab.report import history

_SUBJECTS = {
    "revision_approval": "another run needs your approval",
    "conclude_approval": "ready to conclude",
    "blocked": "blocked",
    "stalled": "stalled",
}
_TELLING = (ErrorLogged, Surprised, TrialKilled, PhaseHeld, AuditFound, GateOverridden, Noted)
_LATEST = 5


@dataclass(frozen=True)
class GateSummary:
    project: str
    place: str
    subject: str
    question: str
    diff: str
    findings: Sequence[HypothesisResult]
    latest: Sequence[Event]
    handoff: str
    cost: str


def subject(gate: OpenGate) -> str:
    if "budget" in (gate.about or {}):
        return "budget spent"
    return _SUBJECTS.get(gate.gate_type, "a question for you")


def cost(lab: Lab) -> str:
    share = spent(len(lab.record.milestones(RunSealed)))
    return f"{budgets.spent_words(lab)}; {share:.1%} of the {PROJECT_BUDGET:.0%} error budget"


def summary(lab: Lab, gate: OpenGate) -> GateSummary:
    record, state = lab.record, lab.state
    proposal = decisions.latest(record)
    proposed = proposal is not None and proposal.digest == gate.digest
    troubles = [
        each.event
        for each in record.this_run(*_TELLING, TrialResult)
        if not isinstance(each, TrialResult) or each.status == "failed"
    ]
    return GateSummary(
        project=state["project"],
        place=f"{state['phase']}, run {state['run']}, revision {state['revision']}",
        subject=subject(gate),
        question=gate.question,
        diff=decisions.diff(record, proposal) if proposal and proposed else "",
        findings=history.standing(record),
        latest=troubles[-_LATEST:],
        handoff=_handoff(lab),
        cost=cost(lab),
    )


def _handoff(lab: Lab) -> str:
    """A session's broken file must not keep the owner from answering."""
    try:
        return lab.record.redactor.text(files.read_untrusted(lab.root, layout.HANDOFF))
    except LabError as error:
        return str(error)

"""What could keep a verdict from becoming a finding. Each check reads the record alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nightlab.contract.events import Event
from nightlab.judge.types import Check
from nightlab.machine import gates
from nightlab.machine.confirmation import Confirmation
from nightlab.protocol.document import Protocol
from nightlab.protocol.plan import Plan
from nightlab.protocol.schema import Experiment

STAMPED = ("session.start", "trial.launch")
"""The events that say under which isolation something ran."""


@dataclass(frozen=True)
class Evidence:
    """One sealed run, and the project as it stood when the run was judged."""

    confirmation: Confirmation
    protocol: Protocol
    milestones: Sequence[Event]

    def of_type(self, name: str) -> list[Event]:
        return [event for event in self.milestones if event["type"] == name]


def commands_digest(plan: Plan) -> str:
    """An agent can put code in a command too, so the owner's approval covers those with the tree."""
    return gates.digest_of([(each.id, each.arms, each.scorer) for each in plan.experiments])


def _interval(_evidence: Evidence, experiment: Experiment) -> Check:
    if experiment.test == "point":
        return Check(
            "interval test", "failed", "`test: point` judges the estimate, and not its noise"
        )
    return Check("interval test", "passed", "the whole interval was held against the gate")


def _independent_metric(evidence: Evidence, experiment: Experiment) -> Check:
    name, confirmation = "independent metric", evidence.confirmation
    sealed = confirmation.seal.experiments[experiment.id]
    printed = sorted(
        {metric for trial in confirmation.trials(experiment) for metric in trial.printed}
    )
    if sealed.agents_scorer:
        fault = "an agent wrote or changed the scorer"
    elif sealed.agents_output and printed:
        fault = f"an agent wrote the code that reports {', '.join(printed)}"
    else:
        return Check(name, "passed", "no agent changed the code that computes it")
    approved = {
        (e["data"]["tree"], e["data"]["commands"]) for e in evidence.of_type("code.approved")
    }
    if (confirmation.seal.tree, commands_digest(confirmation.plan)) in approved:
        return Check(name, "passed", f"{fault}, and the owner approved that code")
    if "self-reported" in evidence.protocol.front.accept:
        return Check(name, "unchecked", f"self-reported, which the protocol accepts: {fault}")
    return Check(name, "failed", f"self-reported: {fault}. Read the code, then run `lab approve`")


def _fresh_rows(evidence: Evidence, _experiment: Experiment) -> Check:
    if (data := evidence.confirmation.seal.data) is None:
        return Check("fresh rows", "not applicable", "the protocol has no `data`")
    if data.reused:
        return Check("fresh rows", "failed", "it was scored on reserved rows that a seal had used")
    return Check("fresh rows", "passed", f"no earlier trial had seen its {data.rows} rows")


def _hidden_answers(evidence: Evidence, _experiment: Experiment) -> Check:
    name, confirmation = "hidden answers", evidence.confirmation
    if confirmation.seal.data is None:
        return Check(name, "not applicable", "the protocol has no `data`")
    if isolation(evidence) == "enforced":
        return Check(name, "passed", "no session or trial could reach the reserved rows")
    fault = "isolation was `audited`, so a session or trial could have read the reserved rows"
    if "audited" in evidence.protocol.front.accept:
        return Check(name, "unchecked", f"{fault}, which the protocol accepts")
    return Check(name, "failed", f"{fault}. Run under `enforced`, or add `accept: [audited]`")


def isolation(evidence: Evidence) -> str:
    """The weakest level so far. What was readable in an earlier run may be remembered in this one."""
    seals = [event["data"]["isolation"] for event in evidence.of_type("run.sealed")]
    done = [event["data"]["isolation"] for event in evidence.of_type("run.done")]
    ran = (e["data"] for e in evidence.confirmation.events if e["type"] in STAMPED)
    levels = [*seals, *done, *(data.get("isolation") for data in ran)]
    return "audited" if "audited" in levels else "enforced"


CHECKS: tuple[Callable[[Evidence, Experiment], Check], ...] = (
    _interval,
    _independent_metric,
    _fresh_rows,
    _hidden_answers,
)

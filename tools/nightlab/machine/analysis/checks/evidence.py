"""What the checks are given."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from nightlab.contract.events import Event
from nightlab.judge.types import Observation
from nightlab.machine.sealing import exposure
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.machine.study import gates
from nightlab.protocol.document import Protocol
from nightlab.protocol.plan import Plan
from nightlab.protocol.schema import Experiment
from nightlab.record.strict_json import Json
from nightlab.record.view import View
from nightlab.trials.spec import STAGES


@dataclass(frozen=True)
class Evidence:
    """One sealed run, and the project as it stood when the run was judged."""

    record: View
    """Only for what came before the run's analysis, or a recomputed finding could differ."""
    confirmation: Confirmation
    events: Sequence[Event]
    """The run's, up to its analysis."""
    protocol: Protocol
    milestones: Sequence[Event]

    def of_type(self, name: str) -> list[Event]:
        return [event for event in self.milestones if event["type"] == name]

    def in_run(self, *types: str) -> list[Event]:
        return [event for event in self.events if event["type"] in types]

    @cached_property
    def drawn_at(self) -> int:
        return self.in_run("units.drawn")[-1]["seq"]

    def since_draw(self, *types: str) -> list[Event]:
        return [event for event in self.in_run(*types) if event["seq"] > self.drawn_at]

    @cached_property
    def seen(self) -> exposure.Seen:
        """By any trial before the draw."""
        earlier = [event for event in self.events if event["seq"] < self.drawn_at]
        return exposure.seen(self.record, self.confirmation.seal.run, earlier)

    def units(self, experiment: Experiment) -> list[Observation]:
        return [u for stage in STAGES for u in self.confirmation.observations(experiment, stage)]

    @property
    def approved(self) -> bool:
        """Whether the owner has vouched for the sealed code."""
        return self.approved_after(0)

    def approved_after(self, seq: int) -> bool:
        sealed = self.confirmation.seal.tree, sealed_digest(self.confirmation)
        approvals = (event["data"] for event in self.of_type("code.approved") if event["seq"] > seq)
        return any((each["tree"], each["beside"]) == sealed for each in approvals)


def beside_digest(plan: Plan, choices: Mapping[str, Json], untracked: str) -> str:
    """An approval covers the tree, and this: all else in which an agent can put code."""
    commands = [(each.id, each.arms, each.scorer, choices[each.id]) for each in plan.experiments]
    return gates.digest_of(commands, untracked)


def sealed_digest(confirmation: Confirmation) -> str:
    untracked = confirmation.seal.environment["untracked"]
    return beside_digest(confirmation.plan, confirmation.choices, untracked)


def stamps(events: Iterable[Event]) -> list[str | None]:
    """The isolation of each session, and of each trial that the lab ran."""
    return [
        event["data"].get("isolation")
        for event in events
        if event["type"] == "session.start"
        or (event["type"] == "trial.launch" and "purpose" in event["data"])
    ]


def weakest(levels: Sequence[str | None]) -> str | None:
    """Whatever is not known to have been enforced was not."""
    if not levels:
        return None
    return "enforced" if set(levels) == {"enforced"} else "audited"


def isolation(evidence: Evidence) -> str | None:
    """The weakest level so far. What was readable in an earlier run may be remembered now."""
    earlier = (*evidence.of_type("run.sealed"), *evidence.of_type("run.done"))
    levels = filter(None, (event["data"].get("isolation") for event in earlier))
    return weakest([*levels, *stamps(evidence.events)])

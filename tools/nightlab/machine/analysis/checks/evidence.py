"""What the checks are given."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from nightlab.contract.events import Event
from nightlab.contract.events.base import Kind, picked
from nightlab.contract.events.runs import CodeApproved, RunDone, RunSealed, UnitsDrawn
from nightlab.contract.phases import IsolationLevel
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

    def in_project(self, *kinds: type[Kind]) -> list[Kind]:
        return list(picked(self.milestones, *kinds))

    def in_run(self, *kinds: type[Kind]) -> list[Kind]:
        return list(picked(self.events, *kinds))

    @cached_property
    def drawn_at(self) -> int:
        return self.in_run(UnitsDrawn)[-1].seq

    def since_draw(self, *kinds: type[Kind]) -> list[Kind]:
        return [each for each in self.in_run(*kinds) if each.seq > self.drawn_at]

    @cached_property
    def seen(self) -> exposure.SeenUnits:
        """By any trial before the draw."""
        earlier = [event for event in self.events if event["seq"] < self.drawn_at]
        return exposure.seen(self.record, self.confirmation.seal.run, earlier)

    def units(self, experiment: Experiment) -> list[Observation]:
        return [u for stage in STAGES for u in self.confirmation.observations(experiment, stage)]

    @property
    def approved(self) -> bool:
        """Whether the owner has approved the sealed code."""
        return self.approved_after(0)

    def approved_after(self, seq: int) -> bool:
        sealed = self.confirmation.seal.tree, sealed_digest(self.confirmation)
        approvals = (each for each in self.in_project(CodeApproved) if each.seq > seq)
        return any((each.tree, each.beside) == sealed for each in approvals)


def extra_code_digest(plan: Plan, choices: Mapping[str, Json], untracked: str) -> str:
    """An approval covers the tree, and this: all else in which an agent can put code."""
    commands = [(each.id, each.arms, each.scorer, choices[each.id]) for each in plan.experiments]
    return gates.digest_of(commands, untracked)


def sealed_digest(confirmation: Confirmation) -> str:
    untracked = confirmation.seal.environment["untracked"]
    return extra_code_digest(confirmation.plan, confirmation.choices, untracked)


def isolation_levels(events: Iterable[Event]) -> list[IsolationLevel | None]:
    """The isolation of each session, and of each trial that the lab ran."""
    return [each.isolation for each in picked(events, *gates.ISOLATED)]


def weakest(levels: Sequence[IsolationLevel | None]) -> IsolationLevel | None:
    """Whatever is not known to have been enforced was not."""
    if not levels:
        return None
    return "enforced" if set(levels) == {"enforced"} else "audited"


def isolation(evidence: Evidence) -> IsolationLevel | None:
    """The weakest level so far. What was readable in an earlier run may be remembered now."""
    earlier: list[RunSealed | RunDone] = evidence.in_project(RunSealed, RunDone)
    levels = filter(None, (each.isolation for each in earlier))
    return weakest([*levels, *isolation_levels(evidence.events)])

"""Whether the next session may start, with which agent, and with how much to spend."""

import time
from dataclasses import dataclass, replace

from nightlab.agents.base import FINISHED
from nightlab.contract.events.gates import GateRequested
from nightlab.contract.events.project import (
    DecisionProposed,
    DocumentWritten,
    PhaseEntered,
    ProjectAdopted,
    ProjectCreated,
    ProtocolRevised,
)
from nightlab.contract.events.runs import PlanSet, RunDone
from nightlab.contract.events.sessions import CodeChanged, SessionEnded, SessionStarted
from nightlab.contract.events.trials import TrialDone
from nightlab.experiments import registry
from nightlab.machine.budget import budgets
from nightlab.machine.budget.pacing import Pacer, Pause
from nightlab.machine.study import gates
from nightlab.machine.study.lab import Lab
from nightlab.protocol.conf import Conf
from nightlab.trials import watches

# Talk is not progress, and neither is a commit, nor a request that leads to no trial.
_MOVES = (
    ProjectCreated, ProjectAdopted, PhaseEntered, PlanSet, CodeChanged, TrialDone, RunDone,
    GateRequested, DecisionProposed, ProtocolRevised, DocumentWritten,
)  # fmt: skip


@dataclass(frozen=True)
class SessionSettings:
    conf: Conf
    max_cost_usd: float | None = None


def idle_sessions(lab: Lab) -> int:
    """How many sessions have had their chance since the record last moved."""
    count, had_its_chance = 0, False
    began_a_watch = {watch.session for watch in watches.every(lab.root) if watch.session}
    moves = (*_MOVES, *registry.progress_kinds())
    for event in lab.record.newest_first(*moves, SessionStarted, SessionEnded):
        if isinstance(event, SessionStarted):
            count += had_its_chance
        elif isinstance(event, SessionEnded) and event.session not in began_a_watch:
            had_its_chance = event.status in FINISHED
        else:
            break
    return count


def usage_limit(lab: Lab, phase: str) -> Pause | None:
    """The limit that the agent of a phase or an errand last met, if it still holds."""
    agent = lab.host.conf.agent_for(phase)
    ended = reversed(lab.record.milestones(SessionEnded))
    resets_at = next((each.resets_at for each in ended if each.agent == agent), None)
    if resets_at and resets_at > time.time():
        return Pause("usage_limit", f"{agent} has reached its usage limit", resets_at)
    return None


def terms(lab: Lab, pacer: Pacer, phase: str) -> SessionSettings | Pause:
    """Raises if a budget is spent, except after the seal: the builtin agent can finish for free."""
    conf = lab.host.conf
    if conf.agent_for(phase) == "builtin":
        return pacer.pause_before(0) or SessionSettings(conf)
    cost, kept = budgets.session_cost(lab, phase), budgets.kept_from_sessions(lab)
    try:
        budgets.admit(lab, budgets.total((1, cost), (1, kept)), f"the {phase} session")
        budgets.admit_to_rolling_caps(lab, cost["cost_usd"], f"the {phase} session")
    except (gates.NeedsOwner, budgets.BudgetExhausted):
        if phase not in budgets.WRAP_UP_PHASES:
            raise
        return pacer.pause_before(0) or SessionSettings(replace(conf, agents={phase: "builtin"}))
    free = {key: left - kept.get(key, 0) for key, left in budgets.remaining(lab).items()}
    money = {"cost_usd", "billed_usd"} if budgets.is_billed(lab, phase) else {"cost_usd"}
    dollars = [*pacer.headroom(), *(free[key] for key in money & free.keys())]
    seconds = min(conf.session_timeout_sec, free.get("seconds", conf.session_timeout_sec))
    return pacer.pause_before(cost["cost_usd"]) or SessionSettings(
        replace(conf, session_timeout_sec=seconds), min(dollars, default=None)
    )

"""What has been spent. Where nobody can say, a stated rule gives a figure, so nothing is free."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import takewhile

from nightlab.contract.clock import epoch
from nightlab.contract.events.base import types_of
from nightlab.contract.events.project import PhaseEntered
from nightlab.contract.events.runs import BudgetRenewed, RunExtended
from nightlab.contract.events.sessions import SessionEnded
from nightlab.contract.events.trials import TrialResult
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.record.view import View
from nightlab.report import history

UNPRICED_TOKENS_PER_USD = 1_000_000
METERED_AGENTS = ("claude", "codex")
Spending = SessionEnded | TrialResult
_SPENDING: tuple[type[Spending], ...] = (SessionEnded, TrialResult)


def caps_tokens(lab: Lab) -> bool:
    return bool(current.protocol(lab.record).front.budgets.tokens)


def for_tokens(lab: Lab, tokens: float) -> float:
    """With no `tokens` budget of their own, tokens that have no price count as money."""
    return tokens / UNPRICED_TOKENS_PER_USD if tokens and not caps_tokens(lab) else 0


def _for_a_kill(ended: SessionEnded) -> float:
    """A session that was cut off before it gave its cost is charged what was set aside for it."""
    cut_off = ended.status in ("failed", "interrupted") and ended.cost_usd is None
    return (ended.reserve_usd or 0) if cut_off and ended.agent in METERED_AGENTS else 0


def assumed_usd(lab: Lab, spent: Spending) -> float:
    """What the budgets charge for a session or a trial, beyond the cost that it reported."""
    kill = _for_a_kill(spent) if isinstance(spent, SessionEnded) else 0
    return for_tokens(lab, spent.unpriced_tokens) + kill


def of_session(lab: Lab, ended: SessionEnded) -> dict[str, float]:
    usd = (ended.cost_usd or 0) + assumed_usd(lab, ended)
    return {
        "cost_usd": usd,
        "billed_usd": usd * ended.billed,
        "seconds": ended.seconds,
        "unpriced_tokens": ended.unpriced_tokens,
    }


def totals(lab: Lab) -> dict[str, float]:
    spent = dict(lab.memory["spend"])
    kills = map(_for_a_kill, lab.record.milestones(SessionEnded))
    spent["cost_usd"] += for_tokens(lab, spent["unpriced_tokens"]) + sum(kills)
    covered = (each for each in lab.record.milestones(SessionEnded) if not each.billed)
    spent["billed_usd"] = spent["cost_usd"] - sum(of_session(lab, e)["cost_usd"] for e in covered)
    return {**spent, "trials": count_trials(lab) if _limits_trials(lab) else 0}


def _limits_trials(lab: Lab) -> bool:
    extends = lab.record.latest(RunExtended, run=lab.state["run"])
    return bool(
        extends
        or lab.record.latest(BudgetRenewed)
        or current.protocol(lab.record).front.budgets.trials
    )


def count_trials(lab: Lab) -> int:
    """The machine's faults are free."""
    earlier = (_trials_in_run(lab.record, run) for run in range(1, lab.state["run"]))
    return sum(earlier) + _counted(lab.record.this_run(TrialResult))


@history.once_for_each_run
def _trials_in_run(record: View, run: int) -> int:
    events = history.events_of(record, run, types_of(TrialResult, PhaseEntered))
    return _counted(TrialResult.among(events))


def _counted(trials: Iterable[TrialResult]) -> int:
    return sum(each.status != "infra" for each in trials)


class RecentSpend:
    """Each charge of the last while. It reads back that far once, and then only what is new."""

    def __init__(self, lab: Lab, seconds: float) -> None:
        self._lab, self._seconds = lab, seconds
        self._charges: deque[tuple[float, float]] = deque()
        self._read_to: int | None = None

    def charges(self) -> list[tuple[float, float]]:
        """When, and how many dollars, oldest first."""
        record, horizon = self._lab.record, time.time() - self._seconds
        with record.mutex:
            if self._read_to is None:
                spending = record.newest_first(*_SPENDING)
                recent = takewhile(lambda each: epoch(each.event["ts"]) > horizon, spending)
                self._charges.extendleft(self._of(recent))
            else:
                self._charges.extend(self._of(record.oldest_first(*_SPENDING, start=self._read_to)))
            self._read_to = record.state["offset"]
            while self._charges and self._charges[0][0] <= horizon:
                self._charges.popleft()
            return list(self._charges)

    def _of(self, spending: Iterable[Spending]) -> Iterator[tuple[float, float]]:
        for each in spending:
            if usd := (each.cost_usd or 0) + assumed_usd(self._lab, each):
                yield epoch(each.event["ts"]), usd

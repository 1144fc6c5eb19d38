"""What has been spent. Where nobody can say, a stated rule gives a figure, so nothing is free."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import takewhile

from nightlab.contract.clock import epoch
from nightlab.contract.events import Event
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.record.strict_json import Json

UNPRICED_TOKENS_PER_USD = 1_000_000
METERED_AGENTS = ("claude", "codex")
SPENDING_EVENTS = ("session.end", "trial.done")


def caps_tokens(lab: Lab) -> bool:
    return bool(current.protocol(lab.record).front.budgets.tokens)


def for_tokens(lab: Lab, figures: Json) -> float:
    """With no `tokens` budget of their own, tokens that have no price count as money."""
    tokens: float = figures.get("unpriced_tokens") or 0
    return tokens / UNPRICED_TOKENS_PER_USD if tokens and not caps_tokens(lab) else 0


def _for_a_kill(ended: Json) -> float:
    """A session that was cut off before it gave its cost is charged what was set aside for it."""
    cut_off = ended.get("status") in ("failed", "interrupted") and ended.get("cost_usd") is None
    metered = ended.get("agent") in METERED_AGENTS
    return (ended.get("reserve_usd") or 0) if cut_off and metered else 0


def assumed_usd(lab: Lab, event: Event) -> float:
    """What the budgets charge for a session or a trial, beyond the cost that it reported."""
    data = event["data"]
    return for_tokens(lab, data) + (_for_a_kill(data) if event["type"] == "session.end" else 0)


def totals(lab: Lab) -> dict[str, float]:
    spent = dict(lab.memory["spend"])
    kills = (_for_a_kill(event["data"]) for event in lab.record.milestones("session.end"))
    spent["cost_usd"] += for_tokens(lab, spent) + sum(kills)
    return spent


class Recent:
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
                spending = record.newest_first(*SPENDING_EVENTS)
                recent = takewhile(lambda event: epoch(event["ts"]) > horizon, spending)
                self._charges.extendleft(self._of(recent))
            else:
                self._charges.extend(self._of(record.events(self._read_to, SPENDING_EVENTS)))
            self._read_to = record.state["offset"]
            while self._charges and self._charges[0][0] <= horizon:
                self._charges.popleft()
            return list(self._charges)

    def _of(self, events: Iterable[Event]) -> Iterator[tuple[float, float]]:
        for event in events:
            if usd := (event["data"].get("cost_usd") or 0) + assumed_usd(self._lab, event):
                yield epoch(event["ts"]), usd

"""How the loop takes account of watches."""

import math
from collections.abc import Callable

from nightlab.contract.clock import duration
from nightlab.contract.errors import LabError
from nightlab.contract.events.project import PhaseHeld
from nightlab.contract.events.sessions import SessionEnded
from nightlab.machine.budget import budgets
from nightlab.machine.study.lab import Lab
from nightlab.trials import watches

_MOST_TOLD = 3


def wait_for_owner(lab: Lab, say: Callable[[str], None]) -> bool:
    """Between sessions, a running watch is the owner's. Returns whether there was one."""
    if not (running := watches.running(lab.root)):
        return False
    say(f"{running[0].words()}. The loop waits for it.")
    while watches.running(lab.root) and not lab.host.stopping.wait(lab.host.conf.watch_poll_sec):
        pass
    return True


def admit(lab: Lab, watch: watches.Watch) -> None:
    """A session's watch holds the night up, so it gets no more time than a session could."""
    longest = min(
        lab.host.conf.session_timeout_sec, budgets.remaining(lab).get("seconds", math.inf)
    )
    if watches.seconds_left(watch) > math.ceil(longest):
        raise LabError(
            f"A session's watch may run for {duration(max(longest, 0))} at most, by the budget and "
            "loop.conf's `session_timeout_sec`. Lower `--budget-min`, or raise a `blocked` gate."
        )


def left_by_last_session(lab: Lab) -> list[watches.Watch]:
    """The watches that the last session started, and that nobody has closed."""
    if (ended := lab.record.latest(SessionEnded, run=lab.state["run"])) is None:
        return []
    unclosed = (watch for watch in watches.every(lab.root) if not watch.closed)
    return [watch for watch in unclosed if watch.session == ended.session]


def hand_back(lab: Lab) -> bool:
    """A session that left a watch behind had not finished, so a fresh one comes next."""
    reasons = [
        f"{watch.words()}. Read {watch.log}, run `lab watch close {watch.id}`, and carry on."
        for watch in left_by_last_session(lab)[-_MOST_TOLD:]
    ]
    if reasons:
        with lab.transaction() as tx:
            tx.emit(reasons[0], PhaseHeld(reasons=reasons))
    return bool(reasons)

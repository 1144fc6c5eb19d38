"""Pauses that end by themselves: a rolling cap on money, a usage limit, or the machine's lack."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from nightlab.contract.clock import timestamp
from nightlab.contract.events.logged import Noted
from nightlab.machine.budget import budgets, room, spend
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.trials import evidence

POLL_SECONDS = 2


@dataclass(frozen=True)
class Pause:
    cause: str
    """The key of the protocol or of loop.conf that it comes from, or `usage_limit`."""
    why: str
    until: float | None = None
    """By the wall clock. None if nobody can tell."""


def shortages(lab: Lab) -> Iterator[Pause]:
    if lack := room.shortage(lab):
        yield Pause("min_free_disk_mb", lack)
    free, least = psutil.virtual_memory().available // room.MB, lab.host.conf.min_free_memory_mb
    if free < least:
        why = f"{free} MB of memory is free, and `min_free_memory_mb` is {least}"
        yield Pause("min_free_memory_mb", why)
    uses_gpus = lab.host.conf.executor == "local" and current.protocol(lab.record).front.trial.gpus
    if uses_gpus and (lost := evidence.lost_gpus()):
        yield Pause("gpus", f"{lost}. See `nvidia-smi`")


class Pacer:
    """Says whether a step may start now, and waits in short naps while it may not."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._recent = {
            name: spend.RecentSpend(lab, seconds)
            for name, seconds in budgets.ROLLING_SECONDS.items()
        }
        self._announced: str | None = None

    def headroom(self) -> list[float]:
        """The dollars that each rolling cap would admit now."""
        return [
            cap - sum(usd for _, usd in self._recent[name].charges())
            for name, cap in budgets.rolling_caps(self._lab).items()
        ]

    def pause_before(self, usd: float) -> Pause | None:
        rolling = budgets.rolling_caps(self._lab).items() if usd else ()
        pauses = [pause for name, cap in rolling if (pause := self._rolling(name, cap, usd))]
        longest = max(pauses, key=lambda pause: pause.until or 0, default=None)
        if (pause := longest or next(shortages(self._lab), None)) is None:
            self._announced = None
        return pause

    def _rolling(self, name: str, cap: float, usd: float) -> Pause | None:
        charges = self._recent[name].charges()
        excess, until = sum(charge for _, charge in charges) + usd - cap, None
        for at, charge in charges:
            if round(excess, 9) <= 0:
                break
            excess, until = excess - charge, at + budgets.ROLLING_SECONDS[name]
        return (
            Pause(name, f"the next step would pass `{name}` (${cap:.2f})", until) if until else None
        )

    def nap(self, pause: Pause) -> None:
        """Short, since a sleep's clock stands still while the machine is suspended."""
        with self._lab.record.mutex:
            if self._announced != pause.cause:
                self._announced = pause.cause
                self._announce(pause)
        left = POLL_SECONDS if pause.until is None else pause.until - time.time()
        self._lab.host.stopping.wait(min(left, POLL_SECONDS))

    def _announce(self, pause: Pause) -> None:
        until = timestamp(pause.until) if pause.until else None
        with self._lab.transaction() as tx:
            msg = f"Paused{f' until {until}' if until else ''}: {pause.why}"
            tx.emit(msg, Noted.from_json({"paused": pause.cause, "until": until}))

"""Which sandboxes this machine gives to sessions and trials, and what that amounts to."""

from dataclasses import dataclass
from typing import Literal

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.protocol.conf import Conf
from nightlab.sandbox import backends
from nightlab.sandbox.base import Sandbox


@dataclass(frozen=True)
class Isolation:
    sessions: Sandbox
    trials: Sandbox
    why_audited: str | None

    @property
    def level(self) -> Literal["enforced", "audited"]:
        return "audited" if self.why_audited else "enforced"

    def describe(self) -> str:
        places = f"sessions in {self.sessions.name}, trials in {self.trials.name}"
        reason = (
            f" Changes are undone, not prevented: {self.why_audited}" if self.why_audited else ""
        )
        return f"{self.level} ({places}).{reason}"


def choose(conf: Conf, image: str | None) -> Isolation:
    trials = backends.choose(conf.sandbox, image=image)
    if conf.isolation == "audited":
        obstacle: str | None = "loop.conf has isolation=audited."
    elif conf.sandbox == "process":
        obstacle = "loop.conf has sandbox=process."
    else:
        # An agent needs this machine's own programs, which no container image holds.
        obstacle = backends.why_not("bubblewrap")
    if obstacle and conf.isolation == "enforced":
        raise LabError(f"isolation=enforced cannot be had: {obstacle}", layout.CONF)
    return Isolation(backends.choose("process" if obstacle else "bubblewrap"), trials, obstacle)

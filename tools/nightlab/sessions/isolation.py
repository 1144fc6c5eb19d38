"""Which sandboxes this machine gives to sessions and trials, and what that amounts to."""

from dataclasses import dataclass

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.phases import IsolationLevel
from nightlab.protocol.conf import Conf
from nightlab.sandbox import backends
from nightlab.sandbox.base import Sandbox


@dataclass(frozen=True)
class Isolation:
    sessions: Sandbox
    trials: Sandbox
    why_audited: str | None
    fallback: str | None = None
    """Why `sandbox=auto` did not give trials its first choice."""

    @property
    def level(self) -> IsolationLevel:
        return "audited" if self.why_audited else "enforced"

    def describe(self) -> str:
        said = [f"{self.level} (sessions in {self.sessions.name}, trials in {self.trials.name})."]
        if self.why_audited:
            said.append(f"Changes are undone, not prevented: {self.why_audited}")
        if self.fallback:
            said.append(self.fallback)
        return " ".join(said)


def choose(conf: Conf, image: str | None) -> Isolation:
    trials = backends.choose(conf.sandbox, image=image)
    obstacle = _obstacle(conf, trials)
    if obstacle and conf.isolation == "enforced":
        raise LabError(f"isolation=enforced cannot be had: {obstacle}", layout.CONF)
    name = "process" if obstacle else "bubblewrap"
    sessions = trials if trials.name == name else backends.choose(name)
    return Isolation(sessions, trials, obstacle, _fallback(conf, trials, image))


def _obstacle(conf: Conf, trials: Sandbox) -> str | None:
    if conf.isolation == "audited":
        return "loop.conf has isolation=audited."
    if conf.sandbox == "process":
        return "loop.conf has sandbox=process."
    # An agent needs this machine's own programs, which no container image holds.
    return None if trials.name == "bubblewrap" else backends.why_not("bubblewrap")


def _fallback(conf: Conf, trials: Sandbox, image: str | None) -> str | None:
    """What `auto` passed over, unless the obstacle to `enforced` already says so."""
    if conf.sandbox != "auto":
        return None
    passed_over = ["docker"] if image and trials.name != "docker" else []
    if conf.isolation == "audited" and not trials.isolates:
        passed_over.append("bubblewrap")
    reasons = (f"Trials are not in {n}: {backends.why_not(n, image)}" for n in passed_over)
    return " ".join(reasons) or None

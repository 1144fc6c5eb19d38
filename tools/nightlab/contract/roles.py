"""Who may run which command. A verb that needs no known right is denied to every role."""

from typing import Literal

from nightlab.contract.errors import LabError
from nightlab.contract.events import Role

Right = Literal["reading", "working", "relaying", "owning"]

_READING = frozenset({
    "conf", "events tail", "format show", "format version", "hook", "model", "power", "state get",
    "status", "trial list", "trial show", "usage", "validate", "verify",
    "watch check", "watch list", "digest", "findings", "replay", "export",
})  # fmt: skip

_WORKING = frozenset({
    "analyze", "decide conclude", "decide rerun", "decide revise", "decide set-aside",
    "gate request", "log",
    "plan set", "protocol activate", "protocol freeze", "report", "run abandon", "run pilot",
    "run sealed", "run smoke", "state set", "trial done", "trial log", "trial new",
    "trial verdict", "watch close", "watch kill", "watch start",
})  # fmt: skip

_RELAYING = frozenset({"check", "gate resolve", "loop", "stop"})
_OWNING = frozenset({
    "approve", "clean", "demo", "extend", "format sync", "init", "new", "serve", "site",
    "completion", "upgrade", "judge", "compare", "reopen",
})  # fmt: skip

VERBS: dict[Right, frozenset[str]] = {
    "reading": _READING,
    "working": _WORKING,
    "relaying": _RELAYING,
    "owning": _OWNING,
}
"""The lab's own. A type of experiment names the right that each of its verbs needs."""

RIGHTS: dict[Role, tuple[Right, ...]] = {
    "phase": ("reading", "working"),
    "orchestrator": ("reading", "relaying"),
    "owner": tuple(VERBS),
}


def right_for(verb: str) -> Right | None:
    return next((right for right, verbs in VERBS.items() if verb in verbs), None)


def may(role: Role, verb: str, right: Right | None) -> bool:
    return right in RIGHTS.get(role, ()) or (verb == "log" and role in RIGHTS)


def claimed(variable: str) -> Role:
    """The role of a caller outside any session, by its LAB_ROLE. That only takes rights away."""
    return next((role for role in RIGHTS if role == variable), "owner")


def permit(role: Role, verb: str, right: Right | None, *, on_errand: bool = False) -> None:
    """A session on an errand serves a job that is under way, so it may not steer the run."""
    if on_errand and right != "reading" and verb != "log":
        raise LabError(f"`lab {verb}` is not open to a session that proposes a candidate.")
    if not may(role, verb, right):
        remedy = (
            'Ask for it: `lab gate request --type question --question "…"`, then end the session.'
            if role == "phase"
            else "The owner runs it from a terminal of their own."
        )
        raise LabError(f"`lab {verb}` is not open to the {role} role. {remedy}")

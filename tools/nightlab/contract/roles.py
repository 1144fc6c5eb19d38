"""Who may run which command. A verb that is not listed for a role is denied to it."""

from nightlab.contract.errors import LabError
from nightlab.contract.events import Role

_READING = frozenset({
    "conf", "events tail", "format show", "format version", "hook", "model", "power", "state get",
    "status", "trial list", "trial show", "usage", "validate", "verify",
    "watch check", "watch list", "digest", "findings", "replay", "tasks list",
})  # fmt: skip

_WORKING = frozenset({
    "analyze", "certify", "decide conclude", "decide rerun", "decide revise", "gate request", "log",
    "plan set", "protocol activate", "protocol freeze", "report", "run abandon", "run pilot",
    "run sealed", "run smoke", "state set", "trial done", "trial log", "trial new",
    "trial verdict", "watch close", "watch kill", "watch start",
})  # fmt: skip

_RELAYING = frozenset({"check", "gate resolve", "loop", "stop"})
_OWNING = frozenset({
    "approve", "demo", "format sync", "init", "new", "serve", "site", "tasks generate",
    "tasks calibrate", "completion", "upgrade",
})  # fmt: skip

VERBS: dict[Role, frozenset[str]] = {
    "phase": _READING | _WORKING,
    "orchestrator": _READING | _RELAYING | {"log"},
    "owner": _READING | _WORKING | _RELAYING | _OWNING,
}


def claimed(variable: str) -> Role:
    """The role of a caller outside any session, by its LAB_ROLE. That only takes rights away."""
    return (
        "phase"
        if variable == "phase"
        else "orchestrator"
        if variable == "orchestrator"
        else "owner"
    )


def permit(role: Role, verb: str, *, on_errand: bool = False) -> None:
    """A session on an errand serves a job that is under way, so it may not steer the run."""
    if on_errand and verb not in _READING | {"log"}:
        raise LabError(f"`lab {verb}` is not open to a session that proposes a candidate.")
    if verb not in VERBS.get(role, ()):
        remedy = (
            'Ask for it: `lab gate request --type question --question "…"`, then end the session.'
            if role == "phase"
            else "The owner runs it from a terminal of their own."
        )
        raise LabError(f"`lab {verb}` is not open to the {role} role. {remedy}")

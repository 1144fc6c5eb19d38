"""Agents' sessions, and what they changed."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from nightlab.contract.events.base import EventData
from nightlab.contract.phases import IsolationLevel

RequestedSource = Literal["env", "conf", "none"]
ServedSource = Literal["transcript", "none"]
SessionStatus = Literal[
    "ok",
    "out_of_room",  # turns, context or the session's own budget: a fresh session carries on
    "usage_limit",  # no failure: wait until `resets_at`
    "overloaded",  # back off, then try again
    "unusable",  # a bad key, no credit, an unknown model, hooks that did not run: no use retrying
    "failed",
    "interrupted",  # the lab itself was stopped
]


class AgentRecord(TypedDict):
    requested: str
    requested_source: RequestedSource
    served: Sequence[str]
    served_source: ServedSource


class SessionEvent(EventData):
    requested: str
    """The model that was asked for."""
    requested_source: RequestedSource
    session: str
    agent: str
    isolation: IsolationLevel
    reserve_usd: float | None = None


class SessionStarted(SessionEvent, type="session.start"):
    """A session starts."""

    commit: str
    at: float


class SessionEnded(SessionEvent, type="session.end"):
    """A session has ended. A null figure is one that its agent cannot give."""

    served: Sequence[str]
    """The models that answered."""
    served_source: ServedSource
    phase_ran: str
    run_ran: int
    status: SessionStatus
    seconds: float
    handoff: bool = False
    errand: str | None = None
    cost_usd: float | None = None
    billed: bool = True
    """False if a subscription covered it."""
    unpriced_tokens: int = 0
    tokens: Mapping[str, Mapping[str, int]] = {}
    """By model, and by kind of token."""
    subagent_tokens: Mapping[str, int] = {}
    turns: int | None = None
    subagent_turns: int | None = None
    resets_at: float | None = None
    """When its usage limit ends."""


class CodeChanged(EventData, type="code.changed"):
    """An agent changed code."""

    session: str
    paths: Sequence[str]
    """The first few."""
    count: int
    outside: bool
    """Beyond the `edit` paths, and not undone."""
    after_seal: bool = False


class AuditFound(EventData, type="audit.found"):
    """Something changed outside a session's paths."""

    session: str
    isolation: IsolationLevel | None = None
    changed: Sequence[str]
    """Put back."""
    added: Sequence[str]
    """Taken away."""
    left: Sequence[str]
    count: int
    commit: str | None
    """Taken off the branch."""

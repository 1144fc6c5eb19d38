"""The one interface behind which every agent sits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from nightlab.contract.events.sessions import SessionStatus

Status = SessionStatus

FINISHED: tuple[Status, ...] = ("ok", "out_of_room")
"""Of a session that had its chance to do the work."""

UNKNOWN_MODEL = "unknown"


@dataclass(frozen=True)
class Request:
    """One session, as the agent needs to know it."""

    session_id: str
    project: Path
    home: Path
    """A fresh folder that the session may write, and that the lab deletes afterwards."""
    env: Mapping[str, str]
    """The session's environment. `lab` is on its PATH."""
    prompt: str
    briefing: str
    model: str | None = None
    permission_mode: str = "dontAsk"
    max_turns: int | None = None
    max_cost_usd: float | None = None
    command: str | None = None
    """loop.conf's `agent_command`."""
    overage: bool = False
    """Whether it may go on, for money, past a subscription's limit."""
    isolated: bool = False
    """Whether the owner's home, and so any interactive sign-in, is out of sight."""


@dataclass(frozen=True)
class Invocation:
    argv: Sequence[str]
    stdin: str
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the request's."""
    reads: Sequence[Path] = ()
    """What the program needs to see, beyond the project and the installations on its PATH."""


@dataclass(frozen=True)
class Tokens:
    input: int = 0
    output: int = 0
    cache_write: int = 0
    cache_read: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input + other.input,
            self.output + other.output,
            self.cache_write + other.cache_write,
            self.cache_read + other.cache_read,
        )


@dataclass(frozen=True)
class Outcome:
    """How a session went, read from structured output. None means that the agent cannot say."""

    status: Status
    detail: str = ""
    resets_at: float | None = None
    cost_usd: float | None = None
    billed: bool = True
    """False if a subscription covers it, so that its cost is only a list price."""
    tokens: Mapping[str, Tokens] = field(default_factory=dict)
    """By served model, subagents included. Under UNKNOWN_MODEL if the agent cannot name it."""
    subagent_tokens: Tokens = field(default_factory=Tokens)
    turns: int | None = None
    subagent_turns: int | None = None


class Conversation(Protocol):
    """One session: how to start it, and what its output has shown so far."""

    invocation: Invocation
    served: list[str]
    """The models that have answered, subagents' too, in the order first seen."""

    def read(self, line: str) -> str | None:
        """Take one line of standard output. Returns a reason if the session must end now."""

    def finish(self, exit_code: int | None) -> Outcome:
        """Called once the program has ended. The code is None if the lab ended it."""


class SignIn(NamedTuple):
    method: str
    """Briefly, with how it is billed."""
    warning: str = ""


class Agent(Protocol):
    name: str

    def check(self, request: Request) -> SignIn:
        """Say how it will sign in, or raise LabError. Asks no model."""

    def start(self, request: Request) -> Conversation: ...

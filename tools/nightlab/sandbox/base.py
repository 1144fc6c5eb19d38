"""What every back end is asked to run, and what it reports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

Stream = Literal["stdout", "stderr"]


@dataclass(frozen=True)
class Mount:
    """Shows `source` at `target`. With no source, it hides whatever is at `target`."""

    source: Path | None
    target: Path
    writable: bool = False

    @classmethod
    def read(cls, path: Path) -> "Mount":
        return cls(path, path)

    @classmethod
    def write(cls, path: Path) -> "Mount":
        return cls(path, path, writable=True)

    @classmethod
    def hide(cls, path: Path) -> "Mount":
        return cls(None, path)


@dataclass(frozen=True)
class Limits:
    """None means unlimited."""

    seconds: float | None = None
    memory_bytes: int | None = None
    processes: int | None = None


@dataclass(frozen=True)
class Launch:
    """One command and everything that it may reach.

    It sees, read-only, the system's folders and the installations that its PATH and the lab's
    interpreter come from, and it has a private /tmp. `mounts` go on top of that, in order.
    """

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    mounts: Sequence[Mount] = ()
    stdin: bytes = b""
    network: bool = False
    gpus: int = 0
    image: str | None = None
    limits: Limits = field(default_factory=Limits)
    grace_seconds: float = 0
    """How long the command has between SIGTERM and SIGKILL, when the lab ends it."""
    project: str = ""
    """A label by which `Sandbox.sweep` finds what a killed lab left behind."""


class Halt(StrEnum):
    """The reasons to stop a command that are no fault of its own."""

    INTERRUPTED = "the lab was stopped while it ran"
    LEASE_EXPIRED = "the node heard nothing from the lab"


@dataclass(frozen=True)
class Exit:
    """How a command ended. `broken` is the sandbox's failure, and never the command's.

    Only `exited` has a code. It is a shell's: 127 if not found, and 128 plus a fatal signal.
    """

    how: Literal["exited", "timeout", "memory", "processes", "stopped", "broken"]
    code: int | None
    seconds: float
    detail: str = ""
    halt: Halt | None = None
    paused: float = 0
    """Seconds in which the lab was stopped or asleep. `seconds` leaves them out."""


@dataclass(frozen=True)
class Usage:
    """What a running command has used so far, over its whole process tree."""

    seconds: float
    cpu_seconds: float


OnOutput = Callable[[Stream, bytes], None]
ShouldStop = Callable[[Usage], str | None]


class Sandbox(Protocol):
    name: str
    isolates: bool
    """False if mounts and `network` are not enforced. Then `cwd` is mapped to its source."""

    def run(self, launch: Launch, on_output: OnOutput, should_stop: ShouldStop) -> Exit:
        """Run to the end, and leave no process behind, even if the lab itself is killed.

        Both callbacks are called on the calling thread. `should_stop` is asked several times a
        second, and a reason from it ends the command as `stopped`, with that reason as detail.
        """

    def sweep(self, project: str) -> None:
        """Remove what earlier launches with this label left behind. Call it before the first."""

"""Watches a running command and decides how it ended, in the same way for every back end."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from nightlab.contract.clock import Stopwatch
from nightlab.sandbox.base import (
    Exit,
    Halt,
    Launch,
    Limits,
    OnOutput,
    Sandbox,
    ShouldStop,
    Stream,
    Usage,
)

CHUNK_BYTES = 65536
_TICK = 0.2
TEARDOWN_SECONDS = 10
"""How long to wait for killed processes, which a dead disk can hold up for ever."""


class SandboxFailure(Exception):
    """The sandbox failed, through no fault of the command."""


@contextmanager
def os_errors_as_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SandboxFailure(str(error)) from error


@dataclass(frozen=True)
class UsageSample:
    """A process tree's use. The last two may be too high, but never falsely past a limit."""

    cpu_seconds: float = 0
    memory_bytes: int = 0
    processes: int = 0


class Running(Protocol):
    """A command that a back end has started."""

    def read(self, timeout: float) -> list[tuple[Stream, bytes]] | None:
        """The output that comes within `timeout`, or None once the command is over."""

    def measure(self, limits: Limits) -> UsageSample: ...

    def terminate(self) -> None:
        """Send SIGTERM to every process of the command."""

    def kill(self) -> None: ...

    def result(self) -> Exit:
        """How the command ended by itself. The supervisor fills in the time."""


class Supervised(Sandbox):
    """What the back ends share: each only says how to start a command."""

    @abstractmethod
    def start(self, launch: Launch) -> AbstractContextManager[Running]:
        """Leaving the context, in any way, leaves no process of the command."""

    def run(self, launch: Launch, on_output: OnOutput, should_stop: ShouldStop) -> Exit:
        began = time.monotonic()
        try:
            _check(launch)
            with self.start(launch) as running:
                return _Watch(running, launch, on_output, should_stop).to_the_end()
        except SandboxFailure as failure:
            return Exit("broken", None, time.monotonic() - began, str(failure))

    def sweep(self, project: str) -> None:
        """Nothing on this machine outlives the lab."""


def out_of_memory(limits: Limits) -> Exit:
    if limits.memory_bytes is None:
        return Exit("memory", None, 0, "the machine ran out of memory")
    return Exit("memory", None, 0, f"passed its limit of {limits.memory_bytes / 2**20:.0f} MiB")


def _check(launch: Launch) -> None:
    paths = [str(path) for mount in launch.mounts for path in (mount.source, mount.target)]
    words = [*launch.argv, *launch.env, *launch.env.values(), str(launch.cwd), *paths]
    if any("\0" in word for word in words):
        raise SandboxFailure("the command, its environment or a path holds a NUL character")
    for mount in launch.mounts:
        if mount.source is None:
            continue
        with os_errors_as_failure():
            if mount.writable and mount.source.is_symlink():
                raise SandboxFailure(
                    f"{mount.source} is a symbolic link, so it cannot be made writable. "
                    "Name the file or folder that it points to."
                )
            if not mount.source.exists():
                raise SandboxFailure(f"{mount.source} does not exist, so it cannot be mounted.")


class _Watch:
    def __init__(
        self, running: Running, launch: Launch, on_output: OnOutput, should_stop: ShouldStop
    ) -> None:
        self._running, self._launch = running, launch
        self._on_output, self._should_stop = on_output, should_stop
        self._clock = Stopwatch()
        self._cpu_seconds = 0.0

    def to_the_end(self) -> Exit:
        ending = self._await_reason_to_end()
        if ending is not None:
            self._end(0 if ending.how == "memory" else self._launch.grace_seconds)
        seconds = self._seconds()
        return replace(ending or self._running.result(), seconds=seconds, paused=self._clock.paused)

    def _seconds(self) -> float:
        return self._clock.seconds()

    def _await_reason_to_end(self) -> Exit | None:
        limits = self._launch.limits
        allowed = math.inf if limits.seconds is None else limits.seconds
        # A reading costs milliseconds, and only memory and processes can run away between two.
        interval = 0.2 if limits.memory_bytes is None and limits.processes is None else 0.1
        while self._relay(min(interval, allowed - self._seconds())):
            if self._seconds() >= allowed:
                return Exit("timeout", None, 0, f"passed its limit of {allowed:g} s")
            if ending := self._inspect(limits):
                return ending
        return None

    def _inspect(self, limits: Limits) -> Exit | None:
        reading = self._running.measure(limits)
        if limits.memory_bytes is not None and reading.memory_bytes > limits.memory_bytes:
            return out_of_memory(limits)
        if limits.processes is not None and reading.processes > limits.processes:
            return Exit("processes", None, 0, f"passed its limit of {limits.processes} processes")
        # A process that has just ended is missed until its parent collects it.
        self._cpu_seconds = max(self._cpu_seconds, reading.cpu_seconds)
        reason = self._should_stop(Usage(self._seconds(), self._cpu_seconds))
        halt = reason if isinstance(reason, Halt) else None
        return None if reason is None else Exit("stopped", None, 0, str(reason), halt)

    def _end(self, grace_seconds: float) -> None:
        if grace_seconds:
            self._running.terminate()
            if not self._relay(grace_seconds):
                return
        self._running.kill()
        self._relay(TEARDOWN_SECONDS)

    def _relay(self, seconds: float) -> bool:
        """Pass output on for that long, and say whether the command is still running."""
        until = self._seconds() + seconds
        while (
            chunks := self._running.read(min(max(0, until - self._seconds()), _TICK))
        ) is not None:
            for stream, chunk in chunks:
                self._on_output(stream, chunk)
            if self._seconds() >= until:
                return True
        return False

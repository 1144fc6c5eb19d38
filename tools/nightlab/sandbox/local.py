"""A command that runs on this machine beneath a wrapper: bubblewrap, or the keeper.

Both wrappers keep one contract. They kill the command's whole tree when their standard input
closes, which the kernel sees to if the lab dies. And they write bubblewrap's status lines to a
file: `child-pid`, the process that all of the command's descend from, and then `exit-code`.
"""

import json
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

import psutil

from nightlab.sandbox.base import Exit, Limits, Stream
from nightlab.sandbox.supervisor import CHUNK_BYTES, TEARDOWN_SECONDS, SandboxFailure, UsageSample


class Wrapped(ExitStack):
    """Make its files with `attach`, then `start` it. Leaving the context ends it."""

    def __init__(self) -> None:
        super().__init__()
        self._attached: list[int] = []
        self._members: list[psutil.Process] = []
        self._last_words = b""
        self.status_fd = self.attach(b"")

    def attach(self, content: bytes) -> int:
        """A descriptor that the wrapper inherits, of a nameless file with this content."""
        file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the stack closes it
        file.write(content)
        file.seek(0)
        self._attached.append(file.fileno())
        return file.fileno()

    def start(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        self._wrapper = subprocess.Popen(
            argv,
            env=env,
            cwd="/",
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            pass_fds=self._attached,
            start_new_session=True,
        )
        self.enter_context(self._wrapper)
        self.callback(self._tear_down)
        assert self._wrapper.stdout
        assert self._wrapper.stderr
        self._pipes = self.enter_context(selectors.DefaultSelector())
        self._pipes.register(self._wrapper.stdout, selectors.EVENT_READ, "stdout")
        self._pipes.register(self._wrapper.stderr, selectors.EVENT_READ, "stderr")

    def read(self, timeout: float) -> list[tuple[Stream, bytes]] | None:
        # The wrapper holds the pipes to its end. If it is killed, a stray may hold them longer.
        over = self._wrapper.poll() is not None
        ready = self._pipes.select(0 if over else timeout)
        chunks = [(key.data, chunk) for key, _ in ready if (chunk := self._take(key))]
        return None if not chunks and (over or not self._pipes.get_map()) else chunks

    def _take(self, pipe: selectors.SelectorKey) -> bytes:
        chunk = os.read(pipe.fd, CHUNK_BYTES)
        if not chunk:
            self._pipes.unregister(pipe.fileobj)
        elif pipe.data == "stderr":
            self._last_words = (self._last_words + chunk)[-1000:]
        return chunk

    def measure(self, limits: Limits) -> UsageSample:
        cpu_seconds, resident, processes = self._survey(), 0, 0
        for member in self._members:
            with suppress(psutil.Error), member.oneshot():
                cpu_seconds += sum(member.cpu_times()[:4])
                resident += member.memory_info().rss
                processes += member.status() != psutil.STATUS_ZOMBIE
        if limits.memory_bytes is not None and resident > limits.memory_bytes:
            resident = sum(map(_fair_share, self._members))
        return UsageSample(cpu_seconds, resident, processes)

    def terminate(self) -> None:
        self._survey()
        self._signal(signal.SIGTERM)

    def kill(self) -> None:
        assert self._wrapper.stdin
        self._wrapper.stdin.close()

    def result(self) -> Exit:
        if (code := self._status().get("exit-code")) is not None:
            return Exit("exited", code, 0)
        if "child-pid" in self._status() and self._wrapper.wait() < 0:
            raise SandboxFailure(f"the sandbox was killed by signal {-self._wrapper.returncode}")
        last_line = self._last_words.decode(errors="replace").strip().rpartition("\n")[2]
        raise SandboxFailure(last_line or "the sandbox ended without the command's exit code")

    def _status(self) -> dict[str, int]:
        lines = os.pread(self.status_fd, CHUNK_BYTES, 0).split(b"\n")[:-1]
        return {key: value for line in lines for key, value in json.loads(line).items()}

    def _survey(self) -> float:
        """List the command's processes anew. Gives the CPU time of those the wrapper collected."""
        with suppress(KeyError, psutil.Error):
            root = psutil.Process(self._status()["child-pid"])
            if root.status() != psutil.STATUS_ZOMBIE:
                self._members = root.children(recursive=True)
            return sum(root.cpu_times()[2:4])
        return 0

    def _signal(self, number: signal.Signals) -> None:
        for member in self._members:
            with suppress(psutil.Error):
                member.send_signal(number)

    def _tear_down(self) -> None:
        self.kill()
        self._signal(signal.SIGKILL)  # the wrapper cannot, if it was itself killed
        deadline = time.monotonic() + TEARDOWN_SECONDS
        root = self._status().get("child-pid", self._wrapper.pid)
        while _is_alive(root) and time.monotonic() < deadline:
            time.sleep(0.0005)
        self._wrapper.kill()


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _fair_share(process: psutil.Process) -> int:
    """Resident size counts a shared page once for each fork. This is slower, and does not."""
    with suppress(psutil.Error):
        with suppress(psutil.AccessDenied):
            memory = process.memory_full_info()
            return getattr(memory, "pss", memory.uss)  # macOS has no PSS
        return process.memory_info().rss
    return 0

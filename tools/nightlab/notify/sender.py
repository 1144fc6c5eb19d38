"""Handing payloads to a process that outlives the command, so that no command waits on a network.

A payload travels through a pipe and touches no disk, since it may hold a gate's link.
"""

import fcntl
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from nightlab.record import strict_json


class Sender:
    """Delivers to one address, in order. Its process starts with the first payload."""

    def __init__(
        self, route: str, address: list[str], turn: Path, on_loss: Callable[[], None] | None = None
    ) -> None:
        self._route, self._address, self._turn, self._on_loss = route, address, turn, on_loss
        self._process: subprocess.Popen[bytes] | None = None
        self._mutex = threading.Lock()

    def send(self, *payload: str) -> None:
        with self._mutex:
            try:
                if self._process is None or self._process.poll() is not None:
                    self._process = self._start()
                    self._write(self._address)
                self._write(payload)
            except OSError:
                self._lost()

    def close(self) -> None:
        """Returns at once. The process delivers what it holds, and ends."""
        with self._mutex, suppress(OSError):
            self._on_loss = None
            if self._process and self._process.stdin:
                self._process.stdin.close()

    def _write(self, strings: object) -> None:
        assert self._process
        assert self._process.stdin
        self._process.stdin.write(strict_json.line(strings) + b"\n")
        self._process.stdin.flush()

    def _start(self) -> "subprocess.Popen[bytes]":
        """Couriers form a queue: each holds a lock for life, and waits for the one before's."""
        self._turn.parent.mkdir(parents=True, exist_ok=True)
        with self._turn.open("a") as before:
            self._turn.unlink()
            with self._turn.open("x") as own:
                fcntl.flock(own, fcntl.LOCK_EX)
                module = [sys.executable, "-I", "-m", "nightlab.notify.delivery"]
                process = subprocess.Popen(
                    [*module, self._route, str(before.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[before.fileno(), own.fileno()],
                    cwd="/",
                    start_new_session=True,
                )
        threading.Thread(target=self._hear, args=[process, process.stdout], daemon=True).start()
        return process

    def _hear(self, process: "subprocess.Popen[bytes]", losses: IO[bytes]) -> None:
        with losses:
            for _ in losses:
                self._lost()
        process.wait()

    def _lost(self) -> None:
        if on_loss := self._on_loss:
            on_loss()

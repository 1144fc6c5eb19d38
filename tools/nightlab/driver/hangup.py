"""A night outlives its terminal. Once that is gone, what the loop says goes to its log."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nightlab.driver.detach import LOG

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Stream(io.FileIO):
    """A hang-up may come without its signal, or after the first write that fails."""

    def __init__(self, descriptor: int, log: Path) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._log = log

    def write(self, content: "ReadableBuffer") -> int:
        with suppress(OSError):
            return super().write(content)
        with suppress(OSError):  # on a full disk, the words are lost and the night is not
            self._log.parent.mkdir(exist_ok=True)
            with self._log.open("ab") as log:
                os.dup2(log.fileno(), self.fileno())
            return super().write(content)
        return memoryview(content).nbytes


@contextmanager
def outlived(root: Path) -> Iterator[None]:
    """Standard output and error stay so afterwards, for the loop's last words."""
    for name in ("stdout", "stderr"):
        with suppress(io.UnsupportedOperation):  # a caller has put its own stream there
            old = getattr(sys, name)
            old.flush()
            raw = io.BufferedWriter(_Stream(old.fileno(), root / LOG))
            setattr(sys, name, io.TextIOWrapper(raw, old.encoding, old.errors, line_buffering=True))
    with ExitStack() as stack:
        # A handler and not SIG_IGN, which trials would inherit.
        stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, lambda *_: None))
        yield

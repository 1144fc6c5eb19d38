"""One writer at a time."""

import fcntl
import os
from pathlib import Path


class Lock:
    """An flock on git's own folder: it leaves no file, survives `rm -r .lab` and dies with us."""

    def __init__(self, git_folder: Path) -> None:
        self._folder = git_folder
        self._descriptor: int | None = None

    def try_acquire(self) -> bool:
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

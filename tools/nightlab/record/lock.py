"""One writer at a time, on any host that shares the project's folder."""

import errno
import fcntl
import os
from pathlib import Path

from nightlab.record.git import Git, RecordError


class Lock:
    """Flocks, which survive `rm -r .lab` and die with us.

    On NFS only a file's reaches other hosts. The first release takes that of git's folder alone.
    """

    def __init__(self, folder: Path, file: Path | None = None) -> None:
        self._places = {folder: os.O_RDONLY, **({file: os.O_RDWR | os.O_CREAT} if file else {})}
        self._descriptors: list[int] = []

    @classmethod
    def of_project(cls, git: Git) -> "Lock":
        return cls(git.folder, git.folder / "nightlab.flock")

    def try_acquire(self) -> bool:
        if all(self._take(path, flags) for path, flags in self._places.items()):
            return True
        self.release()
        return False

    def _take(self, path: Path, flags: int) -> bool:
        self._descriptors.append(os.open(path, flags, 0o666))
        try:
            fcntl.flock(self._descriptors[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK):
                raise
            raise RecordError(
                "This file system has no locks, so two labs could write at once. Move the "
                "project to another, or have it mounted with `flock`."
            ) from None
        return True

    def release(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

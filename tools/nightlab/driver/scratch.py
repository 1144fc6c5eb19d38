"""A driver's temporary files, all in one folder that the next driver can find."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nightlab.record import files
from nightlab.record.git import Git


def _prefix(git: Git) -> str:
    """Short, since sockets go inside. A copy of the project has another."""
    return f"lab{files.sha256(bytes(git.folder))[:7]}-"


def sweep(git: Git) -> None:
    """Remove what killed drivers left. The caller holds the lock, so none of it is in use."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_prefix(git)}*"):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def own_folder(git: Git) -> Iterator[None]:
    sweep(git)
    usual = tempfile.tempdir
    with tempfile.TemporaryDirectory(prefix=_prefix(git), ignore_cleanup_errors=True) as folder:
        tempfile.tempdir = folder
        try:
            yield
        finally:
            tempfile.tempdir = usual

"""Files that the lab has set out to commit, beside those that events name.

A commit can die after staging them. This list lets the next one finish the work, and tells what
the lab staged from what the owner did.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from nightlab.record import files


class PendingFiles:
    def __init__(self, root: Path, note: Path) -> None:
        self._root, self._note = root, note

    def _digest(self, path: str) -> str | None:
        file = self._root / path
        if file.is_symlink():
            return files.sha256(os.fsencode(file.readlink()))
        return files.sha256_of(file) if file.is_file() else None

    def read(self) -> dict[str, str | None]:
        """Each file's digest when it was promised, or None for a removal."""
        return dict(json.loads(self._note.read_bytes())) if self._note.exists() else {}

    def add(self, paths: Sequence[str]) -> None:
        if paths:
            promised = self.read() | {path: self._digest(path) for path in paths}
            files.replace(self._note, json.dumps(promised).encode())

    def unchanged(self) -> list[str]:
        """A file that has changed since was never checked, and so is no longer promised."""
        return [path for path, digest in self.read().items() if self._digest(path) == digest]

    def clear(self) -> None:
        self._note.unlink(missing_ok=True)

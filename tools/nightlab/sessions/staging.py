"""Letting a sandboxed session save a single file as editors and `sed -i` do: by renaming.

That takes a folder that can be written, and a file that is no mount point. So each folder that
holds such a file is staged: the session gets a private one in its place, with a copy of that file,
and everything else mounted into it read-only. Only those copies ever come back.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import Event
from nightlab.record import code, files
from nightlab.sandbox.base import Mount

MOST_ENTRIES = 500
"""Each is a mount. A fuller folder is not staged, and its files can be written only in place."""

# The lab replaces these while a session runs, and a mount would go on showing the old file.
_REWRITTEN = {*layout.RECORD, layout.PROTOCOL} - {layout.EVENTS, layout.REVISIONS, layout.RUNS}


class StagedFolders:
    def __init__(self, root: Path, writable: Sequence[str], place: Path, aside: Path) -> None:
        """`place` is out of the session's sight, and on the project's disk, as git expects.

        What would be lost goes to `aside`.
        """
        self._root, self._place, self._aside = root, place, aside
        self.saved_over: set[str] = set()
        """Files that somebody else changed before the session saved its own."""
        self.remove()
        folders = [name for name in writable if (root / name).is_dir()]
        single = [Path(name) for name in writable if not layout.within(name, folders)]
        parents = sorted({each.parent for each in single})
        self._stand_ins = {
            parent: place / str(number)
            for number, parent in enumerate(parents)
            if len(os.listdir(root / parent)) <= MOST_ENTRIES
        }
        self.files = [each for each in single if each.parent in self._stand_ins]
        self.mounts = [mount for parent in self._stand_ins for mount in self._stage(parent)]
        self._stamps = {each: files.stamp(self._copy(each)) for each in self.files}
        self._real_stamps = {each: files.stamp(root / each) for each in self.files}

    def _copy(self, path: Path) -> Path:
        return self._stand_ins[path.parent] / path.name

    def _stage(self, parent: Path) -> Iterator[Mount]:
        self._stand_ins[parent].mkdir(parents=True)
        yield Mount(self._stand_ins[parent], self._root / parent, writable=True)
        for real in (self._root / parent).iterdir():
            path = parent / real.name
            if real.is_symlink() or path in self.files:
                shutil.copy2(real, self._copy(path), follow_symlinks=False)
            elif str(path) in _REWRITTEN:
                yield Mount(Path(shutil.copy2(real, self._copy(path))), real)
            else:
                yield Mount.read(real)

    def show(self, _events: Sequence[Event], paths: Sequence[str]) -> None:
        """Pass on what the lab has just written."""
        for name in _REWRITTEN.intersection(paths) if Path() in self._stand_ins else ():
            with suppress(LabError, OSError):  # a stale copy harms no record
                content = (self._root / name).read_bytes()
                files.overwrite_untrusted(self._stand_ins[Path()], name, content)

    def take_changes(self) -> None:
        """A copy that is gone or is no plain file, if only for a moment, leaves the original."""
        for path in self.files:
            if (now := files.stamp(self._copy(path))) == self._stamps[path]:
                continue
            with (
                suppress(LabError, FileNotFoundError, PermissionError),
                files.open_untrusted(self._stand_ins[path.parent], path.name) as copy,
            ):
                real, mode = self._root / path, os.fstat(copy.fileno()).st_mode & 0o777
                if files.stamp(real) not in (None, self._real_stamps[path]):
                    shutil.copy2(real, self._set_aside(path), follow_symlinks=False)
                    self.saved_over.add(str(path))
                files.replace_all({real: copy.read()}, durable=False, modes={real: mode | 0o600})
                self._stamps[path], self._real_stamps[path] = now, files.stamp(real)

    def _set_aside(self, path: Path) -> Path:
        """A place that holds no earlier copy."""
        first = self._aside / path
        first.parent.mkdir(parents=True, exist_ok=True)
        places = chain([first], (Path(f"{first}.{number}") for number in count(2)))
        return next(each for each in places if not os.path.lexists(each))

    def strays(self) -> list[str]:
        """What the session made beside its own files."""
        made = (parent / e.name for parent, own in self._stand_ins.items() for e in own.iterdir())
        new = (each for each in made if not os.path.lexists(self._root / each))
        return sorted(str(each) for each in new if each.name not in code.NOISE)

    def set_strays_aside(self) -> list[str]:
        strays = self.strays()
        for path in map(Path, strays):
            with suppress(OSError):
                self._copy(path).rename(self._set_aside(path))
        return strays

    def remove(self) -> None:
        shutil.rmtree(self._place, ignore_errors=True)

"""After a session: whatever changed outside its paths is set aside, restored and logged.

Hooks fail open, and a machine may have no sandbox, so this holds whatever the agent was told.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISREG

from nightlab.contract import layout
from nightlab.contract.events import Event
from nightlab.record import code
from nightlab.record.files import Stamp, stamp
from nightlab.record.git import GitError
from nightlab.record.store import Record

_UNWATCHED = (".git", layout.SCRATCH)
_GIT_SETTINGS = (".git/config", ".git/hooks", ".git/info/attributes", ".git/info/exclude")
_CACHES = code.NOISE - {layout.DOTENV}
_READ_BY_COMMANDS = (layout.EVENTS, layout.STATE, layout.LEDGER)


@dataclass
class StrayChanges:
    changed: list[str] = field(default_factory=list)
    """Edited or removed, and put back."""
    added: list[str] = field(default_factory=list)
    """New, and taken away."""
    left: list[str] = field(default_factory=list)
    """Changed and left so: git holds no copy, or only the owner can have done it."""
    commit: str | None = None
    """A commit of the session's own that was taken off the branch."""

    def __bool__(self) -> bool:
        return bool(self.changed or self.added or self.left or self.commit)


def _stamps(path: Path) -> dict[Path, Stamp]:
    """Of a file, or of every file in a folder."""
    inside = path.rglob("*") if path.is_dir() else [path]
    plain = (file for file in inside if _CACHES.isdisjoint(file.parts) and not file.is_dir())
    return {file: found for file in plain if (found := stamp(file))}


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def _extend(source: Path, target: Path) -> None:
    """Copy only what a file that never changes its old bytes has gained."""
    if not target.exists() or target.stat().st_size > source.stat().st_size:
        return _copy(source, target)
    with source.open("rb") as grown, target.open("ab") as backup:
        grown.seek(backup.tell())
        return shutil.copyfileobj(grown, backup)


class Audit:
    def __init__(
        self,
        record: Record,
        may_write: Callable[[str], bool],
        *,
        enforced: bool,
        backups: Path,
        evidence: Path,
        outside: Sequence[Path] = (),
    ) -> None:
        """`outside` names what results rest on beyond the project: the data, and scorers."""
        self._record, self._root = record, record.root
        self._may_write = may_write
        self._enforced = enforced
        self._backups, self._evidence = backups, evidence
        self._found = StrayChanges()
        self._branch = record.git.branch()
        self._start = self._head = record.git.head() or ""
        self._ignored = record.git.ignored()
        self._staged = set(record.git.staged())
        self._outside = {} if enforced else {path: _stamps(path) for path in outside}
        self._known = dict(self._present())
        settings = [path for path in self._known if layout.within(path, _GIT_SETTINGS)]
        unsaved = [*code.differing(record, self._start, ()), *settings]
        self._back_up(path for path in unsaved if path in self._known and self._is_small(path))
        self._unrestorable = {path for path in unsaved if not os.path.lexists(backups / path)}

    def _is_small(self, path: str) -> bool:
        return path == layout.EVENTS or self._known[path][1] <= code.MAX_FILE_BYTES

    def _present(self) -> Iterator[tuple[str, Stamp]]:
        yield from self._scan("")
        for name in () if self._enforced else _GIT_SETTINGS:
            for file, found in _stamps(self._root / name).items():
                yield file.relative_to(self._root).as_posix(), found

    def _differing(self) -> dict[str, Stamp | None]:
        """Only these are kept, since every trial adds files to the project."""
        unseen = dict(self._known)
        changed = {path: now for path, now in self._present() if unseen.pop(path, None) != now}
        return {**changed, **dict.fromkeys(unseen)}

    def _scan(self, folder: str) -> Iterator[tuple[str, Stamp]]:
        with os.scandir(self._root / folder) as entries:
            for entry in entries:
                path = folder + entry.name
                if path in _UNWATCHED or entry.name in _CACHES or self._may_write(path):
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    if found := stamp(entry.path):
                        yield path, found
                elif not (self._enforced and path in self._ignored):
                    yield from self._scan(f"{path}/")

    def _back_up(self, paths: Iterable[str]) -> None:
        for path in paths:
            _copy(self._root / path, self._backups / path)

    def accept(self, _events: Sequence[Event], paths: Sequence[str]) -> None:
        """Take note of what the lab itself has just written."""
        for path in paths:
            if path == ".git":
                self._head = self._record.git.head() or ""
            elif found := stamp(self._root / path):
                self._known[path] = found
                copy = _extend if path == layout.EVENTS else _copy
                copy(self._root / path, self._backups / path)

    def before_command(self, *, writes: bool) -> None:
        """A command must not build on a forged record, nor commit on top of one."""
        if writes:
            self._check_commits()
        for path in _READ_BY_COMMANDS:
            self._check(path, stamp(self._root / path))

    def check_all(self) -> StrayChanges:
        """Everything found since the last such check."""
        self._check_commits()
        differing = self._differing()
        self._ignored = [*self._ignored, *self._record.git.ignored()]
        # Additions first: one may stand where a removed file or folder belongs.
        for path in sorted(differing, key=lambda p: (p in self._known, p)):
            if not self._may_write(path):
                self._check(path, differing[path])
        self._check_index()
        self._check_outside()
        found, self._found = self._found, StrayChanges()
        return found

    def _original(self, path: str) -> bytes | None:
        backup = self._backups / path
        if backup.is_symlink():
            return os.fsencode(backup.readlink())
        if backup.exists():
            return backup.read_bytes()
        return None if path in self._unrestorable else self._record.git.read(self._start, path)

    def _check(self, path: str, now: Stamp | None) -> None:
        before, file = self._known.get(path), self._root / path
        if now == before:
            return
        original = self._original(path) if before else None
        alike = before and now and now[:2] == before[:2] and S_ISREG(now[0])
        if alike and file.read_bytes() == original:
            return
        beyond_undoing = original is None and (before or layout.within(path, self._ignored))
        # Under `enforced`, a session could not have done it, so the owner did.
        if (self._enforced or beyond_undoing) and not layout.within(path, layout.RECORD):
            self._found.left.append(path)
            self._take_as_known(path, now)
            return
        if now:
            (self._evidence / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, self._evidence / path)
        if before:
            self._restore(path)
        (self._found.changed if before else self._found.added).append(path)

    def _take_as_known(self, path: str, now: Stamp | None) -> None:
        if now:
            self._known[path] = now
        else:
            del self._known[path]

    def _restore(self, path: str) -> None:
        file = self._root / path
        if file.is_dir() and not file.is_symlink():
            shutil.rmtree(file)  # its files have been set aside
        if os.path.lexists(self._backups / path):
            _copy(self._backups / path, file)
        elif (content := self._record.git.read(self._start, path)) is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            file.chmod(self._known[path][0] & 0o777)
        if found := stamp(file):
            self._known[path] = found

    def _check_outside(self) -> None:
        for path, before in self._outside.items():
            self._outside[path] = _stamps(path)
            if self._outside[path] != before:
                self._found.left.append(f"{path.name}, outside the project")

    def _check_index(self) -> None:
        """What a session staged beyond its paths would go into the owner's next commit."""
        git = self._record.git
        fresh = () if self._enforced else sorted(set(git.staged()) - self._staged)
        if foreign := [path for path in fresh if not self._may_write(path)]:
            with suppress(GitError):  # a locked index is reported by the commit that follows
                git.run("reset", "--quiet", "--", *foreign)

    def _check_commits(self) -> None:
        """Trials run what is committed, so a session's own commit may hold only its own paths."""
        if self._enforced:
            return
        git = self._record.git
        self._quit_unfinished_work()
        head, on_branch = git.head(), git.current_branch() == self._branch
        if on_branch and head == self._head:
            return
        touched = git.paths("diff", "--name-only", "--no-renames", self._head, head) if head else []
        if on_branch and head and self._may_stand(head, touched):
            self._head = head
            return
        if head:
            git.run("update-ref", f"refs/nightlab/set-aside/{head[:12]}", head)
        git.run("update-ref", self._branch, self._head)
        git.run("symbolic-ref", "HEAD", self._branch)
        if touched:
            git.run("reset", "--quiet", self._head, "--", *touched)
        self._found.commit = head

    def _may_stand(self, head: str, touched: Sequence[str]) -> bool:
        git = self._record.git
        if git.text("rev-list", "--max-count=1", f"{head}..{self._head}"):
            return False  # it has dropped some of the lab's commits
        added = git.text("log", "--patch", "--text", "--no-ext-diff", f"{self._head}..{head}")
        return all(map(self._may_write, touched)) and not self._record.redactor.find(added)

    def _quit_unfinished_work(self) -> None:
        """The lab commits nothing while a merge or a rebase is under way."""
        git = self._record.git
        if (git.folder / "MERGE_HEAD").exists():
            git.run("merge", "--quit")
        if any(git.folder.glob("rebase-*")):
            git.run("rebase", "--quit")

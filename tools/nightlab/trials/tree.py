"""The committed code as a trial sees it: read-only, at the project's own path."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record import code, files
from nightlab.record.git import Git, GitError
from nightlab.record.store import Record
from nightlab.sandbox.base import Mount
from nightlab.trials import git_stub

_HASHED_BYTES = 64 * 2**20


class Export:
    """One tree, checked out into `folder`, without the paths in `omit`."""

    def __init__(
        self,
        record: Record,
        tree: str,
        folder: Path,
        *,
        commit: str | None,
        edit: Sequence[str],
        omit: Sequence[str],
        isolates: bool,
        overlay: Mapping[str, str | None],
        root: Path,
    ) -> None:
        """`root` is where a trial sees it: the project's folder, or the protocol's `workdir`."""
        self._root, self.folder = root, folder
        check_out(record.git, tree, folder)
        apply_overlay(folder, overlay)
        for path in (*omit, layout.DOTENV):
            if not files.behind_link(folder, path):
                _remove(folder / path)
        if commit:
            git_stub.add(folder, commit)
        (folder / layout.SCRATCH).mkdir(exist_ok=True)
        self.mounts = [Mount(folder, self._root)]
        self.shown: dict[str, Path] = {}
        """What git ignores and a trial sees, with where each really is."""
        there = Git(root)
        if root != record.root and not there.exists:
            self.mounts = [Mount.read(root), Mount.hide(root / layout.DOTENV)]
            return
        for path in code.shown_through(record) if root == record.root else code.untracked(there):
            if not layout.within(path, omit):
                self._show(path, agents_own=layout.within(path, edit), isolates=isolates)

    def _show(self, path: str, *, agents_own: bool, isolates: bool) -> None:
        live, place = self._root / path, self.folder / path
        if os.path.lexists(place) or files.behind_link(self.folder, path):
            return
        place.parent.mkdir(parents=True, exist_ok=True)
        # Mounting such a link would follow it out here. Left so, it leads only to what trials see.
        stays_a_link = live.is_symlink() and (agents_own or not self._leads_out(live))
        self.shown[path] = live if stays_a_link else live.resolve()
        if not isolates:
            place.symlink_to(live)
        elif stays_a_link:
            place.symlink_to(live.readlink())
        elif live.is_dir() or live.is_file():
            place.mkdir() if live.is_dir() else place.touch()
            self.mounts.append(Mount(self.shown[path], live))

    def staying(self) -> dict[str, Path]:
        """Of those, what a copy cannot stand for: installations, and what lies outside."""
        return {
            path: source
            for path, source in self.shown.items()
            if not source.is_symlink()
            and (not source.is_relative_to(self._root.resolve()) or _is_installation(source))
        }

    def _leads_out(self, link: Path) -> bool:
        return link.exists() and not link.resolve().is_relative_to(self._root.resolve())


def check_out(git: Git, tree: str, folder: Path) -> None:
    git.export(tree, folder)
    _add_submodules(git, tree, folder)


def _add_submodules(git: Git, tree: str, folder: Path) -> None:
    """Each at the commit that the tree names, and never as it is in the working folder."""
    for entry in git.paths("ls-tree", "-r", "-d", tree):
        (_, kind, commit), path = entry.partition("\t")[0].split(), entry.partition("\t")[2]
        if kind == "commit" and (inner := Git(git.root / path)).exists:
            try:
                inner.export(commit, folder / path)
            except GitError:
                raise LabError("lacks its commit. Run `git submodule update`.", path) from None
            _add_submodules(inner, commit, folder / path)


def apply_overlay(folder: Path, overlay: Mapping[str, str | None]) -> None:
    """Put these texts in place of an exported tree's files, and remove those that are None."""
    for path, text in overlay.items():
        if files.behind_link(folder, path):
            raise LabError("lies behind a link, so a candidate cannot change it.", path)
        place = folder / path
        if text is None or place.is_symlink() or place.is_dir():
            _remove(place)
        if text is not None:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_text(text, encoding="utf-8")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_installation(path: Path) -> bool:
    return (path / "pyvenv.cfg").exists() or bool(installed(path))


def installed(environment: Path) -> list[str]:
    return sorted(info.stem for info in environment.glob("lib/python*/site-packages/*.dist-info"))


def _contents(path: Path) -> Iterator[object]:
    if path.is_symlink():
        yield path.name, str(path.readlink())
    elif (path / "pyvenv.cfg").exists():
        yield installed(path)  # its scripts hold its own path, so they differ in every clone
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            yield from () if child.name in code.NOISE else _contents(child)
    elif path.is_file():
        size = path.stat().st_size
        yield path.name, files.sha256_of(path) if size <= _HASHED_BYTES else size


def untracked_digest(record: Record, edit: Sequence[str]) -> str:
    """A digest of what agents can change and trials can see, yet git does not hold."""
    paths = [path for path in code.shown_through(record) if layout.within(path, edit)]
    return files.sha256(json.dumps([list(_contents(record.root / p)) for p in paths]).encode())


def virtualenvs(record: Record) -> dict[str, list[str]]:
    """The packages, with versions, of each virtualenv that shows through."""
    folders = (path for path in code.shown_through(record) if path not in layout.CONTROLS)
    return {path: found for path in folders if (found := installed(record.root / path))}

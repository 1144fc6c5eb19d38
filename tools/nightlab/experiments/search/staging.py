"""Code candidates as files: the copy that an agent edits, its changes, and the winner's branch."""

import difflib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.experiments.search.history import Variant
from nightlab.record import code, files
from nightlab.record.git import COMMITTER
from nightlab.record.store import Record
from nightlab.trials.tree import apply_overlay

MAX_CHANGED_BYTES = 2**20

_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".venv"}


def stage(record: Record, commit: str, parent: Variant | None) -> None:
    """Clear the last proposal away and, for code, lay the parent out to be edited."""
    for name in (layout.CANDIDATE, layout.CANDIDATE_NOTE):
        path = record.root / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    if parent is not None:
        record.git.export(code.tree(record, commit), record.root / layout.CANDIDATE)
        apply_overlay(record.root / layout.CANDIDATE, parent.files)


def _contents(root: Path, folder: str) -> dict[str, bytes]:
    """A link stands for where it points, and is never followed."""
    found = {}
    for place, folders, names in os.walk(root / folder):
        folders[:] = [name for name in folders if name not in _CACHES]
        for path in (Path(place, name) for name in (*folders, *names)):
            relative = path.relative_to(root / folder).as_posix()
            if path.is_symlink():
                found[relative] = b"\0link to " + os.fsencode(path.readlink())
            elif not path.is_dir():
                with files.open_untrusted(root, path.relative_to(root)) as file:
                    found[relative] = file.read(code.MAX_FILE_BYTES + 1)
    return found


def _committed(record: Record, commit: str) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        record.git.export(code.tree(record, commit), Path(scratch, "tree"))
        return _contents(Path(scratch), "tree")


def collect(record: Record, commit: str) -> Variant:
    """How the staged copy now differs from the code that the search started on."""
    if (record.root / layout.CANDIDATE).is_symlink():
        raise LabError("is a link, which the lab does not follow.", layout.CANDIDATE)
    before, after = _committed(record, commit), _contents(record.root, layout.CANDIDATE)
    changed = {
        path: after.get(path)
        for path in sorted({*before, *after})
        if before.get(path) != after.get(path)
    }
    if sum(len(content or b"") for content in changed.values()) > MAX_CHANGED_BYTES:
        raise LabError(f"The changed files hold more than {MAX_CHANGED_BYTES // 2**20} MB.")
    texts = {
        path: None if content is None else files.decode(content, path)
        for path, content in changed.items()
    }
    for path, text in texts.items():
        if text and "\0" in text:
            raise LabError("is a link or a binary file. A candidate changes text.", path)
        if text and (secret := record.redactor.find(text)):
            raise LabError(f"holds {secret[1]}.", path, secret[0])
    return Variant(files=texts)


def diff(record: Record, commit: str, changed: Mapping[str, str | None]) -> str:
    def lines(text: str | None) -> list[str]:
        return [f"{line}\n" for line in (text or "").splitlines()]

    parts: list[str] = []
    for path, text in changed.items():
        old = (record.git.read(commit, path) or b"").decode(errors="replace")
        parts += difflib.unified_diff(lines(old), lines(text), f"a/{path}", f"b/{path}")
    return "".join(parts)


def put_on_branch(
    record: Record, commit: str, changed: Mapping[str, str | None], branch: str, message: str
) -> None:
    """One commit, on top of the code that the search started on. No working file changes."""
    git = record.git
    name, _, address = COMMITTER.removesuffix(">").partition(" <")
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": f"{scratch}/tree"}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": address}
        git.export(code.tree(record, commit), Path(scratch, "tree"))
        apply_overlay(Path(scratch, "tree"), changed)
        git.run("read-tree", commit, env=env)
        git.run("update-index", "--add", "--remove", "--replace", "--", *changed, env=env)
        tree = git.run("write-tree", env=env).decode().strip()
        made = git.run("commit-tree", "--no-gpg-sign", "-p", commit, "-m", message, tree, env=env)
    git.run("update-ref", f"refs/heads/{branch}", made.decode().strip())

"""Code candidates as files: the copy that an agent edits, its changes, and the winner's branch."""

import difflib
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.experiments.search.history import Committed, Variant
from nightlab.record import code, files
from nightlab.record.git import COMMITTER
from nightlab.record.store import Record
from nightlab.trials.tree import apply_overlay

MAX_CHANGED_BYTES = 2**20

Files = Mapping[str, str | None]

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


def _exported(record: Record, commit: str) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        record.git.export(code.tree(record, commit), Path(scratch, "tree"))
        return _contents(Path(scratch), "tree")


def collect(record: Record, commit: str) -> Variant:
    """How the staged copy now differs from the code that the search started on."""
    if (record.root / layout.CANDIDATE).is_symlink():
        raise LabError("is a link, which the lab does not follow.", layout.CANDIDATE)
    before, after = _exported(record, commit), _contents(record.root, layout.CANDIDATE)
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


def committed(record: Record, commit: str) -> Committed:
    @functools.cache
    def text(path: str) -> str | None:
        content = record.git.read(commit, path)
        if content is None:
            return None
        return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    return text


def _texts(before: Files, after: Files, original: Committed) -> Iterator[tuple[str, str, str]]:
    for path in sorted({*before, *after}):
        old, new = (each.get(path, original(path)) or "" for each in (before, after))
        yield path, old, new


def diff(before: Files, after: Files, original: Committed) -> str:
    def lines(text: str) -> list[str]:
        return [f"{line}\n" for line in text.splitlines()]

    return "".join(
        line
        for path, old, new in _texts(before, after, original)
        for line in difflib.unified_diff(lines(old), lines(new), f"a/{path}", f"b/{path}")
    )


def growth(before: Files, after: Files, original: Committed) -> int:
    """In characters."""
    return sum(len(new) - len(old) for _, old, new in _texts(before, after, original))


def branch_name(record: Record, name: str) -> str:
    """Git has no room for `nightlab/…` beside the branch on which a repository is adopted."""
    own = record.git.branch().removeprefix("refs/heads/")
    if re.fullmatch(r"nightlab-\d+", own):  # a later study of that repository
        return f"{own}-{name}"
    return f"nightlab{'-' if record.git.text('branch', '--list', 'nightlab') else '/'}{name}"


def put_on_branch(
    record: Record, commit: str, steps: Sequence[tuple[Files, str, str]], branch: str
) -> list[str]:
    """A commit for each step's files, message and time, on `commit`. No working file changes."""
    git, made = record.git, [commit]
    name, _, address = COMMITTER.removesuffix(">").partition(" <")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch, "tree")
        env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(work)}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": address}
        git.export(code.tree(record, commit), work)
        for changed, message, time in steps:
            env |= {"GIT_AUTHOR_DATE": time, "GIT_COMMITTER_DATE": time}
            apply_overlay(work, changed)
            git.run("read-tree", commit, env=env)
            git.run("update-index", "--add", "--remove", "--replace", "--", *changed, env=env)
            tree = git.run("write-tree", env=env).decode().strip()
            new = git.run(
                "commit-tree", "--no-gpg-sign", "-p", made[-1], "-m", message, tree, env=env
            )
            made.append(new.decode().strip())
    git.run("update-ref", f"refs/heads/{branch}", made[-1])
    return made[1:]

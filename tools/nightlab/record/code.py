"""The code that trials run: committed to git, and named by the id of its tree."""

import os
from collections.abc import Iterable, Sequence

from nightlab.contract import layout
from nightlab.record import files
from nightlab.record.git import Git
from nightlab.record.store import Record

MAX_FILE_BYTES = 10 * 2**20

NOT_CODE = (*layout.RECORD, *layout.NOTEBOOKS, layout.PROTOCOL, ".claude")
NOISE = frozenset({
    layout.DOTENV, ".DS_Store", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache",
    ".hypothesis",
})  # fmt: skip


def tree(record: Record, commit: str = "HEAD") -> str:
    """The committed project without its record, so the id changes only when the code does."""
    return record.git.tree_without(commit, NOT_CODE)


def commit_of(record: Record, ref: str) -> str:
    from nightlab.record import refs

    return refs.commit_of(record.root, ref)


def reaches_trials(path: str) -> bool:
    never = (*NOT_CODE, layout.SCRATCH, layout.DRAFTS)
    return not layout.within(path, never) and NOISE.isdisjoint(path.split("/"))


def shown_through(record: Record) -> list[str]:
    """The git-ignored files and folders that a trial sees beside the tree, such as `.venv`."""
    return _outermost(filter(reaches_trials, record.git.ignored()))


def untracked(git: Git) -> list[str]:
    """Of a repository that is no project: what git does not hold, whether ignored or not."""
    found = (path.rstrip("/") for path in git.paths("ls-files", "--others", "--directory"))
    return _outermost(p for p in found if {*NOISE, layout.SCRATCH}.isdisjoint(p.split("/")))


def _outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(paths):
        if not layout.within(path, kept):
            kept.append(path)
    return kept


def _objection(record: Record, path: str) -> str | None:
    file = record.root / path
    if path.endswith("/"):
        return f"{path}: is a git repository, whose files git would leave out. Delete {path}.git."
    if os.path.lexists(file) and (found := record.redactor.find(path)):
        return f"{record.redactor.text(path)}: its name {found.refusal}"
    if file.is_symlink() or not file.is_file():
        return None
    if file.stat().st_size > MAX_FILE_BYTES:
        return (
            f"{path}: is larger than {MAX_FILE_BYTES // 2**20} MB. "
            "Delete it, or list it in a .gitignore beside it."
        )
    with files.open_untrusted(record.root, path) as opened:
        text = opened.read(MAX_FILE_BYTES).decode(errors="replace")
    if found := record.redactor.find(text):
        return f"{path}:{found.line}: {found.refusal}"
    return None


def uncommitted(
    record: Record, within: Sequence[str], *, ignored: bool = False
) -> tuple[list[str], list[str]]:
    """The changed files under these paths that may be committed, and why the others may not.

    `ignored` is for the lab's own files, which a rule such as `*.json` must not keep from clones.
    """
    if not within:
        return [], []
    staged = [path for path in record.git.staged() if layout.within(path, within)]
    problems = [
        f"{path}: is staged, and the lab never commits staged work. Commit it, or unstage it."
        for path in staged
    ]
    fit = []
    for path in record.git.changed(*within, ignored=ignored):
        if files.behind_link(record.root, path):
            continue  # committing the link that took its folder's place removes it
        if objection := _objection(record, path):
            problems.append(objection)
        elif path not in staged:
            fit.append(path)
    return fit, problems


def commit(record: Record, within: Sequence[str], message: str) -> list[str]:
    """Commit the changes under these paths. Returns why any were left out."""
    with record.mutex:
        fit, problems = uncommitted(record, within)
        record.require_committed(message, fit)
    return problems


def differing(record: Record, commit: str, within: Sequence[str]) -> list[str]:
    """The files under these paths that are not as they were in a commit."""
    # Looking into a submodule would run whatever its own, editable, git settings name.
    options = ("--name-only", "--no-renames", "--ignore-submodules=dirty")
    tracked = record.git.paths("diff", *options, commit, "--", *within)
    return sorted({*tracked, *record.git.changed(*within)}, key=os.fsencode)

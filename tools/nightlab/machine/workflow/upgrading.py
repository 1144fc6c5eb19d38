"""`lab upgrade`: what would change in each of the template's files, and making the change."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from nightlab import template
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import RunAbandoned, RunDone, RunExtended, RunSealed
from nightlab.machine.study import formats
from nightlab.record import code, files
from nightlab.record.git import Git
from nightlab.record.store import Record
from nightlab.template import base, merge, sources
from nightlab.template.sources import TemplateSource

_GENERATED = (layout.MANIFEST, layout.SCHEMAS)


@dataclass(frozen=True)
class Change:
    path: str
    action: Literal["added", "updated", "merged", "removed", "kept", "conflict"]
    content: bytes | None = None
    reason: str | None = None
    draft: Path | None = None
    """Where the owner resolves a conflict. It is in git's folder, which no session sees."""


def obstacle(record: Record) -> str | None:
    """Why no file may change now."""
    run = record.state["run"]
    if record.unadopted:
        return "This project has format 1.3. Run `lab status`, which adopts it, and then this."
    last = record.latest(RunSealed, RunExtended, RunDone, RunAbandoned, run=run)
    if isinstance(last, RunSealed | RunExtended):
        return (
            f"Run {run} is sealed, and ends with the files that it began with. Run `lab loop` "
            "until it has its verdict, and upgrade then."
        )
    if record.state["lab"]["session"]:
        return (
            "A session is open, or was cut short, and an upgrade would count as its work. With no "
            'loop running, `lab log note --msg "Upgrading"` closes it.'
        )
    return None


def plan(record: Record, source: TemplateSource, prefer: merge.Side | None) -> list[Change]:
    found = (_change(record, source, path, prefer) for path in source.changed)
    changes = [change for change in found if change]
    if not sources.is_clone(record.root):
        changes += _bookkeeping(record.root, source, changes)
    return changes


def _is_plain(root: Path, path: str) -> bool:
    """Whether it is a file of the project's own, or missing."""
    file = root / path
    return not (file.is_symlink() or file.is_dir() or files.behind_link(root, path))


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def _change(
    record: Record, source: TemplateSource, path: str, prefer: merge.Side | None
) -> Change | None:
    mine, before, new = _read(record.root / path), source.base.get(path), source.new.get(path)
    if mine == new:
        return None
    if not _is_plain(record.root, path):
        return Change(path, "kept", reason="it is a link or a folder, or lies behind a link")
    if mine == before or layout.within(path, _GENERATED):
        return _replacement(path, mine, new)
    if mine is None:
        return Change(path, "kept", reason="you deleted it")
    if new is None:
        return Change(path, "kept", reason="you edited it, and the template no longer has it")
    versions = merge.Versions(mine, before or b"", new)
    change = _merged(record, path, versions, prefer)
    return None if change.content == mine else change


def _replacement(path: str, mine: bytes | None, new: bytes | None) -> Change:
    return Change(path, "removed" if new is None else "added" if mine is None else "updated", new)


def _merged(
    record: Record, path: str, versions: merge.Versions, prefer: merge.Side | None
) -> Change:
    try:
        return Change(path, "merged", merge.merge(path, versions))
    except merge.Conflict as conflict:
        marked = conflict.marked
    # Named by all three versions, so a draft never answers another conflict than its own.
    name = files.sha256(repr((path, *versions)).encode())[:8]
    draft = record.git.private / "upgrade" / name / Path(path).name
    written = _read(draft)
    if written is None or written == marked:
        if prefer:
            return Change(path, "merged", merge.merge(path, versions, prefer), draft=draft)
        return Change(path, "conflict", marked, "you and the template changed the same part", draft)
    if fault := merge.fault(path, written, versions) or _new_secret(record, written, versions):
        return Change(path, "conflict", marked, f"your draft {fault}", draft)
    return Change(path, "merged", written, draft=draft)


def _new_secret(record: Record, draft: bytes, versions: merge.Versions) -> str | None:
    added = set(draft.splitlines()).difference(*(text.splitlines() for text in versions))
    found = record.redactor.find(b"\n".join(added).decode(errors="replace"))
    return f"holds {found.what}" if found else None


def _bookkeeping(root: Path, source: TemplateSource, changes: Sequence[Change]) -> Iterator[Change]:
    """The files that only the lab writes."""
    passed_over = {change.path for change in changes if not _is_plain(root, change.path)}
    taken = {path: text for path, text in source.new.items() if path not in passed_over}
    taken |= {path: text for path, text in source.base.items() if path in passed_over}
    for path, new in {**formats.generated(), layout.TEMPLATE_BASE: base.encode(taken)}.items():
        if _is_plain(root, path) and (mine := _read(root / path)) != new:
            yield _replacement(path, mine, new)


def write_drafts(conflicts: Sequence[Change]) -> None:
    for change in conflicts:
        assert change.draft
        if not change.draft.exists():
            files.replace(change.draft, change.content or b"")


def carry_out(
    record: Record, source: TemplateSource, changes: Sequence[Change]
) -> tuple[str, list[Change]]:
    """Returns the commit, if any, and the changes, with where each copy is that git cannot hold."""
    git, branch = record.git, record.git.branch()
    made = [change for change in changes if change.action != "kept"]
    copies = _save(record, branch, [change.path for change in made]) if made else {}
    # The base moves only once the rest is promised. Till then, a second try finds what is left.
    _write(record.root, [c for c in made if c.path != layout.TEMPLATE_BASE], source)
    arrived = (p for p in source.changed if _read(record.root / p) == source.new.get(p))
    ours = sorted({*(change.path for change in made), *arrived} - copies.keys())
    git.pending_files.add(_uncommitted(git, ours))
    _write(record.root, [c for c in made if c.path == layout.TEMPLATE_BASE], source)
    git.pending_files.add(paths := _uncommitted(git, ours))
    commit = ""
    if paths or source.commit:
        commit = git.commit(branch, paths, "Upgrade nightlab", merging=source.commit)
    for draft in filter(None, (change.draft for change in made)):
        shutil.rmtree(draft.parent, ignore_errors=True)
    notes = {path: f"git may not hold it, so your copy is {copy}" for path, copy in copies.items()}
    return commit, [replace(c, reason=notes.get(c.path, c.reason), draft=None) for c in changes]


def _uncommitted(git: Git, paths: Sequence[str]) -> list[str]:
    return git.changed(*paths) if paths else []


def _save(record: Record, branch: str, paths: Sequence[str]) -> dict[str, Path]:
    """Commit the files as they are. One that is ignored, or holds a secret, is copied instead."""
    git = record.git
    if staged := [path for path in git.staged() if path in paths]:
        message = "is staged, and the lab never commits staged work. Commit it, or unstage it."
        raise LabError(message, staged[0])
    if edited := code.uncommitted(record, paths)[0]:
        git.commit(branch, edited, "Keep the files as they were before an upgrade")
    held = set(git.paths("ls-files", "--", *paths)) - set(git.changed(*paths))
    folder = git.private / f"before-upgrade-{time.time_ns()}"
    loose = [path for path in paths if path not in held and (record.root / path).is_file()]
    files.replace_all({folder / path: (record.root / path).read_bytes() for path in loose})
    return {path: folder / path for path in loose}


def _write(root: Path, changes: Sequence[Change], source: TemplateSource) -> None:
    """All are on disk before the first takes its place, so a full disk changes none."""
    contents = {root / c.path: c.content for c in changes if c.content is not None}
    modes = {root / path: 0o755 for path in source.executable}
    modes |= {file: file.stat().st_mode for file in contents if file.exists()}
    files.replace_all(contents, modes=modes)
    for file in (root / change.path for change in changes if change.content is None):
        file.unlink()
        with suppress(OSError):
            os.removedirs(file.parent)


def advice(root: Path) -> Iterator[str]:
    """A line for `lab check`, if this lab's template has moved on."""
    try:
        if not sources.is_clone(root) and template.last_taken(root) != template.latest(root):
            yield "This lab has newer prompts or settings. `lab upgrade --dry-run` lists them."
    except LabError as error:
        yield str(error)

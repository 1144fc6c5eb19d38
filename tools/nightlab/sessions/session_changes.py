"""Putting on record what a session left behind: its code, its prose, and the audit's findings."""

from collections.abc import Sequence
from pathlib import Path
from stat import S_ISDIR

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.logged import ErrorLogged
from nightlab.contract.events.runs import RunSealed
from nightlab.contract.events.sessions import AuditFound, CodeChanged
from nightlab.contract.phases import IsolationLevel
from nightlab.record import code, files, pending
from nightlab.record.store import Record
from nightlab.record.transaction import Transaction, shorten
from nightlab.sessions.access import Access
from nightlab.sessions.audit import StrayChanges


def handoff_signature(root: Path) -> int | None:
    path = root / layout.HANDOFF
    return path.lstat().st_mtime_ns if path.exists() else None


def _few(paths: Sequence[str]) -> list[str]:
    """As many paths as an event has room for."""
    return [shorten(ascii(path)[1:-1], 90) for path in paths[:10]]


def _harmless(path: str) -> bool:
    """An event names only a few paths, and those that could sway a result must be among them."""
    return not (layout.within(path, layout.CONTROLS) or "/site-packages/" in path)


def record_audit(
    tx: Transaction, found: StrayChanges, session: str, isolation: IsolationLevel
) -> None:
    if not found:
        return
    paths = [*found.changed, *found.added, *found.left] or [f"commit {found.commit}"]
    tx.emit(f"Changed outside the session's paths: {', '.join(_few(paths))}", AuditFound(
        session=session, isolation=isolation, changed=_few(found.changed), added=_few(found.added),
        left=_few(sorted(found.left, key=_harmless)), count=len(paths), commit=found.commit,
    ))  # fmt: skip
    if isolation == "audited":
        record_code(tx, list(filter(code.reaches_trials, found.left)), session, outside=True)


def record_code(
    tx: Transaction, paths: Sequence[str], session: str, *,
    outside: bool = False, after_seal: bool = False,
) -> None:  # fmt: skip
    """`outside` is for changes beyond the `edit` paths that could not be undone.

    `after_seal` is for ignored files, which sealed trials see as they are now.
    """
    if paths:
        tx.emit(f"An agent changed {', '.join(_few(paths))}", CodeChanged(
            session=session, paths=_few(paths), count=len(paths), outside=outside,
            after_seal=after_seal,
        ))  # fmt: skip


def keep_work(record: Record, tx: Transaction, access: Access) -> None:
    """Have the transaction commit the open session's code as it is, and its prose redacted."""
    opened = pending.session(record)
    assert opened
    if access.edit:
        changed = code.differing(record, opened.commit, access.edit)
        ignored = _ignored_since(record, access.edit, opened.at)
        record_code(tx, [*changed, *ignored], opened.session)
        if sealed := record.latest(RunSealed, run=access.run):
            moment = (record.root / sealed.file).stat().st_mtime
            late = _ignored_since(record, access.edit, moment)
            record_code(tx, late, opened.session, after_seal=True)
        tx.also_commit += code.uncommitted(record, access.edit)[0]
    specs = (record.root / layout.specs(access.run)).glob("*.md")
    prose = [*layout.NOTEBOOKS, *(spec.relative_to(record.root).as_posix() for spec in specs)]
    staged = record.git.staged()
    tx.also_commit += [path for path in prose if path not in staged and _redact(record, tx, path)]


def _ignored_since(record: Record, edit: Sequence[str], moment: float) -> list[str]:
    """Ignored files reach trials too, and git cannot say which have changed."""
    shown = code.shown_through(record)
    # An ignored folder may hold an `edit` path, or lie in one.
    places = {path for path in shown if layout.within(path, edit)}
    places |= {path for path in edit if layout.within(path, shown)}
    return sorted(path for path in places if _changed_since(record.root / path, moment))


def _changed_since(path: Path, moment: float) -> bool:
    inside = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
    found = (file.lstat() for file in inside if "__pycache__" not in file.parts)
    return any(each.st_ctime >= moment and not S_ISDIR(each.st_mode) for each in found)


def _redact(record: Record, tx: Transaction, path: str) -> bool:
    """Redact a file of prose where it lies. Returns whether it is fit to commit."""
    try:
        text = files.read_untrusted(record.root, path)
    except (LabError, PermissionError) as error:
        tx.emit(f"Not committed: {error}", ErrorLogged())
        return False
    if (redacted := record.redactor.text(text)) != text:
        files.overwrite_untrusted(record.root, path, redacted.encode())
    return True

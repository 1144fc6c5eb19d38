"""Putting on record what a session left behind: its code, its prose, and the audit's findings."""

from collections.abc import Sequence
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record import code, files
from nightlab.record.store import Record
from nightlab.record.transaction import Transaction, shorten
from nightlab.sessions.access import Access
from nightlab.sessions.audit import Findings


def handoff_signature(root: Path) -> int | None:
    path = root / layout.HANDOFF
    return path.lstat().st_mtime_ns if path.exists() else None


def _few(paths: Sequence[str]) -> list[str]:
    """As many paths as an event has room for."""
    return [shorten(ascii(path)[1:-1], 90) for path in paths[:10]]


def record_audit(tx: Transaction, found: Findings, session: str, isolation: str) -> None:
    if not found:
        return
    paths = [*found.changed, *found.added, *found.left] or [f"commit {found.commit}"]
    tx.emit("audit.found", f"Changed outside the session's paths: {', '.join(_few(paths))}", {
        "session": session,
        "isolation": isolation,
        "changed": _few(found.changed),
        "added": _few(found.added),
        "left": _few(found.left),
        "count": len(paths),
        "commit": found.commit,
    })  # fmt: skip


def record_code(
    tx: Transaction, paths: Sequence[str], session: str, *, outside: bool = False
) -> None:
    """`outside` is for changes beyond the `edit` paths that could not be undone."""
    if paths:
        data = {"session": session, "paths": _few(paths), "count": len(paths), "outside": outside}
        tx.emit("code.changed", f"An agent changed {', '.join(_few(paths))}", data)


def keep_work(record: Record, tx: Transaction, access: Access) -> None:
    """Have the transaction commit the open session's code as it is, and its prose redacted."""
    opened = record.state["lab"]["session"]
    assert opened
    if access.edit:
        # Ignored files reach trials too, so one that is newer than the session counts.
        ignored = [path for path in record.git.ignored() if layout.within(path, access.edit)]
        hidden = [path for path in ignored if _changed_since(record.root / path, opened["at"])]
        changed = code.differing(record, opened["commit"], access.edit)
        record_code(tx, [*changed, *hidden], opened["session"])
        tx.also_commit += code.uncommitted(record, access.edit)[0]
    specs = (record.root / layout.specs(access.run)).glob("*.md")
    prose = [*layout.NOTEBOOKS, *(spec.relative_to(record.root).as_posix() for spec in specs)]
    staged = record.git.staged()
    tx.also_commit += [path for path in prose if path not in staged and _redact(record, tx, path)]


def _changed_since(path: Path, moment: float) -> bool:
    inside = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
    plain = (file for file in inside if "__pycache__" not in file.parts and not file.is_dir())
    return any(file.lstat().st_ctime >= moment for file in plain)


def _redact(record: Record, tx: Transaction, path: str) -> bool:
    """Redact a file of prose where it lies. Returns whether it is fit to commit."""
    try:
        text = files.read_untrusted(record.root, path)
    except LabError as error:
        tx.emit("error", f"Not committed: {error}")
        return False
    if (redacted := record.redactor.text(text)) != text:
        files.replace(record.root / path, redacted.encode())
    return True

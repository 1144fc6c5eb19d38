"""Writing the record: append, fsync, refresh the caches, commit. The caller holds the lock."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import Event, Role
from nightlab.record import files, ledger
from nightlab.record import state as states
from nightlab.record.git import Git, GitError
from nightlab.record.redact import Redactor
from nightlab.record.staging import Staging
from nightlab.record.transaction import Transaction
from nightlab.record.view import DIVERGED, View

Listener = Callable[[Sequence[Event], Sequence[str]], None]
"""Told of events once they are on disk, and of every path that the lab has just written."""

BATCH_SECONDS = 30


def private_folder(git: Git) -> Path:
    """For what concerns this clone alone, and must outlive `.lab/`. No session sees it."""
    return git.folder / "nightlab"


def address_file(git: Git) -> Path:
    """Where the lock's holder names the socket on which it takes the owner's commands."""
    return private_folder(git) / "socket"


def _warn(message: str) -> None:
    print(f"lab: warning: {message}", file=sys.stderr)


class Record(View):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.git = Git(root)
        self.mutex = threading.RLock()
        self.listeners: list[Listener] = []
        self._committed_at = time.monotonic()

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor.for_project(self.root)

    @cached_property
    def _staging(self) -> Staging:
        return Staging(self.root, private_folder(self.git) / "staging")

    def repair(self) -> None:
        """Finish or undo whatever a crash left half done."""
        if self._staging.leftovers():
            self._staging.install(self.events(self.stored["offset"] if self.stored else 0))
            for unrecorded in self._staging.leftovers():
                unrecorded.unlink()
        torn = self.feed.size() > self._state["offset"]
        no_ledger = self.started and not (self.root / layout.LEDGER).exists()
        if not (torn or no_ledger or (self.started and self.stored != self._state)):
            return
        self._committed_offset()  # what looks like a torn tail may be published history
        if torn:
            self._set_tail_aside()
        if self.started:
            if self.stored is None:
                _warn(f"{layout.STATE} was missing or edited, and is rebuilt from {layout.EVENTS}.")
            self._save_state()
            self.commit("Repair the record")

    def _set_tail_aside(self) -> None:
        kept = private_folder(self.git) / f"torn-tail-{time.time_ns()}"
        self.feed.cut(self._state["offset"], kept)
        _warn(f"{layout.EVENTS} ended with an unfinished command, which is now in {kept}.")

    @contextmanager
    def transaction(self, by: Role = "lab", *, batched: bool = False) -> Iterator[Transaction]:
        """Events and files that take effect together or not at all. A nested one joins the outer.

        A batched transaction is as durable as any other, but its git commit may wait for the next.
        """
        with self.mutex:
            if self._open:
                yield self._open
                return
            self._open = transaction = Transaction(self._state, by, self.redactor)
            try:
                yield transaction
            finally:
                self._open = None
            if not transaction.events:
                return
            if batched and time.monotonic() - self._committed_at < BATCH_SECONDS:
                self._append(transaction)
                return
            branch, since = self.git.branch(), self._committed_offset()
            self._append(transaction)
            last = transaction.events[-1][1]
            self._commit(branch, since, f"{last['type']}: {last['msg']}", transaction.also_commit)

    def _append(self, transaction: Transaction) -> None:
        if not self.feed.holds(self._state["offset"], self._state["head"]):
            raise LabError(DIVERGED, layout.EVENTS)
        if self.feed.size() > self._state["offset"]:
            self._set_tail_aside()
        events = [event for _, event in transaction.events]
        self._staging.add(transaction.files)
        self.feed.append(b"".join(line + b"\n" for line in transaction.lines))
        self._state = transaction.state
        self._staging.install(events)
        self._save_state()
        self._tell(events, [layout.EVENTS, layout.STATE, *transaction.files])

    def _save_state(self) -> None:
        files.replace(self.root / layout.STATE, states.encode(self._state), durable=False)
        self.stored = self._state
        mark = f"{self._state['offset']} {self._state['head']}"
        files.replace(private_folder(self.git) / "latest", mark.encode(), durable=False)

    def _committed_offset(self) -> int:
        """How much of the feed HEAD holds. Refuses a feed that has lost events."""
        committed = states.decode(self.git.read("HEAD", layout.STATE) or b"") or states.blank()
        if not self._continues(committed["offset"], committed["head"]):
            raise LabError(DIVERGED, layout.EVENTS)
        latest = private_folder(self.git) / "latest"
        offset, _, head = (latest.read_text() if latest.exists() else "").partition(" ")
        if head and not self._continues(int(offset), head):
            raise LabError(f"{DIVERGED} To give those events up, delete {latest}.", layout.EVENTS)
        return committed["offset"]

    def _continues(self, offset: int, head: str | None) -> bool:
        return offset <= self._state["offset"] and self.feed.holds(offset, head)

    def commit(self, message: str, also: Sequence[str] = ()) -> bool:
        """Commit whatever the feed has gained since HEAD, and the paths in `also`."""
        with self.mutex:
            branch, since = self.git.branch(), self._committed_offset()
            if since == self._state["offset"] and not also:
                self._update_ledger([])
                return True
            return self._commit(branch, since, message, also)

    def _commit(self, branch: str, since: int, message: str, also: Sequence[str]) -> bool:
        events = list(self.feed.events(since, self._state["offset"]))
        self._update_ledger(events)
        evidence = [path for event in events for path in event.get("files", ())]
        paths = [layout.EVENTS, layout.STATE, layout.LEDGER, *evidence, *also]
        try:
            self.git.commit(branch, list(dict.fromkeys(paths)), message)
        except GitError as error:
            _warn(f"Recorded, but not yet committed; the next command tries again. {error}")
            return False
        finally:
            self._committed_at = time.monotonic()
        self._tell([], [".git"])
        return True

    def _update_ledger(self, events: Sequence[Event]) -> None:
        path = self.root / layout.LEDGER
        before = path.read_text("utf-8", errors="replace") if path.exists() else ""
        after = (
            ledger.updated(before, events)
            if before
            else ledger.updated(ledger.EMPTY, self.events())
        )
        if after != before:
            files.replace(path, after.encode(), durable=False)
            self._tell([], [layout.LEDGER])

    def _tell(self, events: Sequence[Event], paths: Sequence[str]) -> None:
        for listener in self.listeners:
            listener(events, paths)

"""Writing the record: append, fsync, refresh the caches, commit. The caller holds the lock."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from nightlab.contract import layout
from nightlab.contract.events import Event, Role
from nightlab.contract.events.base import EventData
from nightlab.record import files, ledger
from nightlab.record import state as states
from nightlab.record.clone.journal import Journal
from nightlab.record.feed import TAKEN_AWAY, Position
from nightlab.record.git import Git, GitError, RecordError
from nightlab.record.history import CommitHistory, Committed
from nightlab.record.names import PlannedNames
from nightlab.record.staging import Staging
from nightlab.record.transaction import Transaction
from nightlab.record.view import View

if TYPE_CHECKING:
    from nightlab.record.redaction.redact import Redactor

Listener = Callable[[Sequence[Event], Sequence[str]], None]
"""Told of events once they are on disk, and of every path that the lab has just written."""

BATCH_SECONDS = 30
_BULKY_FEED_BYTES = 2**20
_FEEDS_LEFT_LOOSE = 4
"""Compressed, that is the feed's copies from about twenty commits."""
_ALWAYS_COMMITTED = (layout.EVENTS, layout.STATE, layout.LEDGER)


def address_file(git: Git) -> Path:
    """Where the lock's holder names the socket on which it takes the owner's commands."""
    return git.private / "socket"


def _warn(message: str) -> None:
    print(f"lab: warning: {message}", file=sys.stderr)


class Record(View):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.git = Git(root)
        self.mutex = threading.RLock()
        self.listeners: list[Listener] = []
        self.publish_format: Callable[[], Sequence[str]] = tuple
        """Called before the first event of a newer format. Returns the files that it wrote."""
        self._history = CommitHistory(self.git, self.feed)
        self._journal = Journal(self.git)
        self._branch: str | None = None
        self._committed_at = time.monotonic()
        self._commit_failed = False
        self._sound_ledger: files.Stamp | None = None
        """LEDGER.md as the lab last left it. It grows with the project, so it is seldom read."""

    @cached_property
    def redactor(self) -> "Redactor":
        from nightlab.record.redaction.redact import Redactor  # its patterns are slow to compile

        return Redactor.for_project(self.root, PlannedNames(self))

    @cached_property
    def _staging(self) -> Staging:
        return Staging(self.root, self.git.private / "staging")

    def _content(self, path: str, digest: str) -> bytes | None:
        """A reader may come between an event and the moving of its files."""
        waiting = self._staging.waiting(path, digest) if self.git.exists else None
        return super()._content(path, digest) if waiting is None else waiting

    @contextmanager
    def transaction(self, by: Role = "lab", *, batched: bool = False) -> Iterator[Transaction]:
        """Events and files that take effect together or not at all. A nested one joins the outer.

        A batched transaction is as durable as any other, but its git commit may wait for the next.
        """
        with self.mutex:
            if self._open:
                with self._open.savepoint():
                    yield self._open
                return
            with self._draft(by, rehearses=False) as transaction:
                yield transaction
            if transaction.events:
                self._carry_out(transaction, batched=batched)

    def rehearsal(self, by: Role = "lab") -> AbstractContextManager[Transaction]:
        """A transaction that this thread's readers see, and that is never written."""
        return self._draft(by, rehearses=True)

    @contextmanager
    def _draft(self, by: Role, *, rehearses: bool) -> Iterator[Transaction]:
        self._mine.transaction = Transaction(self._state, by, self.redactor)
        self._mine.rehearses = rehearses
        try:
            yield self._mine.transaction
        finally:
            self._mine.transaction, self._mine.rehearses = None, False

    def is_only_rehearsed(self, event: EventData) -> bool:
        return self._mine.rehearses and event.seq > self._state["seq"]

    def _carry_out(self, transaction: Transaction, *, batched: bool) -> None:
        launches = batched and any(e["type"] == "trial.launch" for _, e in transaction.events)
        if launches and self._commit_failed:
            # Were the seal not in git, a clone could draw again once this trial had been seen.
            self.require_committed("Add what was recorded")
        may_wait = batched and time.monotonic() - self._committed_at < BATCH_SECONDS
        if may_wait and self._branch and self._feed_is_whole():
            self.git.require_settled()
            committed = None
        else:
            committed = self._check()
        if transaction.state["format"] != self._state["format"]:
            transaction.also_commit += self.publish_format()
        events = self._append(transaction)
        try:
            self._publish(transaction, events)
            if committed:
                self._commit(committed, f"{events[-1]['type']}: {events[-1]['msg']}")
        except (GitError, OSError) as error:
            self._put_off_commit(error)
        if committed:
            self._tidy({event["type"] for event in events})

    def _tidy(self, just_committed: set[str]) -> None:
        feed_bytes = self._state["offset"]
        if "project.concluded" in just_committed:
            self.git.tidy()
        elif "phase.enter" in just_committed or feed_bytes > _BULKY_FEED_BYTES:
            self.git.tidy(_FEEDS_LEFT_LOOSE * feed_bytes)

    def _put_off_commit(self, error: Exception) -> None:
        self._commit_failed = True
        _warn(f"Recorded, but not yet committed; the next command tries again. {error}")

    def _feed_is_whole(self) -> bool:
        return self.feed.size() == self._state["offset"] and self.feed.holds(*self._end)

    @property
    def _end(self) -> Position:
        return states.end(self._state)

    def require_in_place(self) -> None:
        if not self.git.exists:
            raise RecordError(
                f"{self.root} was moved or deleted while the lab ran, so it has stopped. Run "
                "`./loop.sh` where the project is now: a trial that was cut short is run again."
            )

    def _check(self) -> Committed:
        """Refuse unless the feed can be added to. What follows its last whole command is cut."""
        self.require_in_place()
        before, self._branch = self._branch, self.git.branch()
        if not self.feed.holds(*self._end):
            if before not in (None, self._branch):
                was, now = (
                    name.removeprefix("refs/heads/") for name in (str(before), self._branch)
                )
                self._branch = before
                raise RecordError(
                    f"The branch changed from {was} to {now} while the lab ran, so it has stopped. "
                    f"Nothing is lost: run `git switch {was}`, `git stash pop` if you stashed, "
                    "and then `./loop.sh`."
                )
            raise RecordError(self.feed.why_not_held(), layout.EVENTS)
        # This comes first, since what looks like a torn tail may be published history.
        committed = self._history.continued_by(self._branch, self._end)
        if self.feed.size() > self._state["offset"]:
            kept = self.git.private / f"torn-tail-{time.time_ns()}"
            self.feed.cut(self._state["offset"], kept)
            self._tell([], [layout.EVENTS])
            _warn(f"{layout.EVENTS} ended with an unfinished command, which is now in {kept}.")
        return committed

    def _append(self, transaction: Transaction) -> list[Event]:
        self._receipt.unlink(missing_ok=True)
        self._staging.add(transaction.files)
        self.git.pending_files.add(transaction.also_commit)
        lines, end = b"".join(line + b"\n" for line in transaction.lines), self._end
        self.feed.append(lines, end.offset)
        self._state = transaction.state
        with suppress(OSError):
            self._journal.add(self._branch or "", end, lines)
        return [event for _, event in transaction.events]

    def _publish(self, transaction: Transaction, events: Sequence[Event]) -> None:
        try:
            self._staging.install(events)
            self._save_state()
        finally:
            self._tell(events, [layout.EVENTS, layout.STATE, *transaction.files])

    def _save_state(self) -> None:
        assert self._branch
        self._history.mark(self._branch, self._end)
        files.replace(self.root / layout.STATE, states.encode(self._state), durable=False)

    @property
    def _receipt(self) -> Path:
        """Says that all is committed, so that most commands need not ask git."""
        return self.git.private / "receipt"

    def _receipt_text(self) -> str:
        return f"{self._state['head']} {self._ledger_stamp()} {self.git.moves_stamp()}"

    def _ledger_stamp(self) -> files.Stamp | None:
        return files.stamp(self.root / layout.LEDGER)

    def repair(self) -> bool:
        """Finish or undo whatever a crash or an edit left, and commit what is still to be.

        Returns whether anything may have changed since the lab's last command.
        """
        if self.unadopted or not (self.started or self.feed.size()):
            return False
        sound = self._feed_is_whole() and self._stored() == self._state
        sound = sound and not self._staging.leftovers() and (self.root / layout.LEDGER).exists()
        if sound and _text(self._receipt) == self._receipt_text():
            self._sound_ledger = self._ledger_stamp()
            return False
        try:
            self.git.branch()
        except GitError:
            if sound:
                return False  # it can be read and checked as it is, on any commit
            raise
        return self.commit("Repair the record")

    def commit(self, message: str, also: Sequence[str] = ()) -> bool:
        """As `require_committed`, but where git fails, it warns and returns False."""
        with self.mutex:
            committed = self._check()
            try:
                self._commit(committed, message, also)
            except GitError as error:
                self._put_off_commit(error)
                return False
            return True

    def require_committed(self, message: str, also: Sequence[str] = ()) -> None:
        """Commit whatever the feed has gained, and the paths in `also`."""
        with self.mutex:
            self._commit(self._check(), message, also)

    def _commit(self, last: Committed, message: str, also: Sequence[str] = ()) -> None:
        assert self._branch
        self._committed_at = time.monotonic()
        if also:
            self._receipt.unlink(missing_ok=True)
            self.git.pending_files.add(also)
        if not self._state["seq"]:
            if also:
                self.git.commit(self._branch, [], message)
            return
        # A commit that met a pull may hold state.json and not its events. The journal outlasts it.
        waiting = min(last.offset, self._journal.waiting_from(self.feed))
        start = max(waiting, self._state["lab"]["origin"])
        events = list(self.feed.events(start, self._state["offset"]))
        self._repair_files(events)
        self._repair_state()
        self._repair_ledger(last, events)
        if events or self.git.pending_files.read() or self._owner_committed_damage(last):
            paths = [*_ALWAYS_COMMITTED, *self._evidence(events, last)]
            commit = self.git.commit(self._branch, paths, message)
            self.git.require_settled()
            if not self._feed_is_whole():  # git rolled it back as it was read for this commit
                raise GitError(TAKEN_AWAY, layout.EVENTS)
            self._journal.clear()
            self._history.remember(Committed(commit, commit, self._state["offset"]))
            self._tell([], [".git"])
        self._commit_failed = False
        self._history.mark(self._branch, self._end)
        files.replace(self._receipt, self._receipt_text().encode(), durable=False)

    def _evidence(self, events: Sequence[Event], last: Committed) -> list[str]:
        digests = {path: sha for event in events for path, sha in event.get("files", {}).items()}
        protocol = self.root / layout.PROTOCOL
        if layout.PROTOCOL in digests and files.sha256_of(protocol) != digests[layout.PROTOCOL]:
            del digests[layout.PROTOCOL]  # the owner has edited it since
        if lost := next((path for path in digests if not (self.root / path).exists()), None):
            back = f"git restore --source={last.own or 'HEAD'} {layout.EVENTS} {layout.STATE}"
            raise RecordError(
                "is missing, and git never had it. In a clone, run `lab status` where it was "
                f"recorded, then pull. If it is gone, give its events up: `{back}`, and commit.",
                lost,
            )
        return list(digests)

    def _owner_committed_damage(self, last: Committed) -> bool:
        against_head = ("--name-only", "HEAD", "--", *_ALWAYS_COMMITTED)
        return last.own != last.at and bool(self.git.paths("diff", *against_head))

    def _repair_files(self, uncommitted: Sequence[Event]) -> None:
        if self._staging.leftovers():
            self._tell([], self._staging.install(uncommitted))
        for unrecorded in self._staging.leftovers():
            unrecorded.unlink()

    def _repair_state(self) -> None:
        if (stored := self._stored()) is None:
            _warn(f"{layout.STATE} was missing or edited, and is rebuilt from {layout.EVENTS}.")
        if stored != self._state:
            self._save_state()
            self._tell([], [layout.STATE])

    def _repair_ledger(self, last: Committed, uncommitted: Sequence[Event]) -> None:
        untouched = self._sound_ledger and self._sound_ledger == self._ledger_stamp()
        if untouched and not any(map(ledger.concerns, uncommitted)):
            return
        before = last.own and self.git.read(last.own, layout.LEDGER)
        found = _text(self.root / layout.LEDGER)
        if before and found:
            rows = ledger.updated(before.decode(errors="replace"), uncommitted)
        else:
            rows = ledger.rebuilt(self)
        if found != rows:
            self._write_ledger(
                rows, edited=bool(found) and ledger.updated(found, uncommitted) != rows
            )
        if before and not uncommitted and rows.encode() != before:
            self.git.pending_files.add([layout.LEDGER])  # no event will carry it into git
        self._sound_ledger = self._ledger_stamp()

    def _write_ledger(self, rows: str, *, edited: bool) -> None:
        path = self.root / layout.LEDGER
        if edited:
            kept = self.git.private / f"edited-ledger-{time.time_ns()}.md"
            files.replace(kept, path.read_bytes())
            _warn(f"{layout.LEDGER} was edited, and is rebuilt. The edited one is now {kept}.")
        files.replace(path, rows.encode(), durable=False)
        self._tell([], [layout.LEDGER])

    def _tell(self, events: Sequence[Event], paths: Sequence[str]) -> None:
        for listener in self.listeners:
            listener(events, paths)


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.exists() else ""

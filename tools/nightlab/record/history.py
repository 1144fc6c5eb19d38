"""What is known to have been recorded before: in git, and in this clone's own notes."""

import os
from pathlib import Path
from typing import NamedTuple

from nightlab.contract import layout
from nightlab.record import files
from nightlab.record import state as states
from nightlab.record.feed import Feed, Position
from nightlab.record.git import Git, RecordError


class Committed(NamedTuple):
    """What the lab has committed. The owner's commits may hold events without their files."""

    at: str | None
    """The commit that HEAD named when this was worked out."""
    own: str | None
    """The lab's own, if the feed continues it."""
    offset: int


def _mark_file(git: Git, branch: str) -> Path:
    return git.private / "latest" / files.sha256(branch.encode(errors="replace"))[:16]


def furthest(git: Git, branch: str | None = None) -> int:
    """The longest that the feed has been in this clone, on one branch or on any."""
    marks = [_mark_file(git, branch)] if branch else (git.private / "latest").glob("*")
    offsets = (mark.read_text().partition(" ")[0] for mark in marks if mark.exists())
    return max(map(int, filter(None, offsets)), default=0)


def forget(git: Git, branch: str) -> None:
    _mark_file(git, branch).unlink(missing_ok=True)


class CommitHistory:
    def __init__(self, git: Git, feed: Feed) -> None:
        self._git, self._feed = git, feed
        self._last: Committed | None = None

    def mark(self, branch: str, end: Position) -> None:
        """Note how far a branch has come, so that `git stash` or `git reset` is noticed."""
        note = _mark_file(self._git, branch)
        note.parent.mkdir(parents=True, exist_ok=True)
        # One write of a fixed width, in place: renaming over a file makes ext4 flush it.
        with open(os.open(note, os.O_WRONLY | os.O_CREAT, 0o644), "wb", buffering=0) as file:
            file.write(f"{end.offset:020d} {end.head}".encode())

    def remember(self, committed: Committed) -> None:
        self._last = committed

    def continued_by(self, branch: str, end: Position) -> Committed:
        """Refuses a feed, whole up to `end`, that lacks something that this branch has held."""
        head = self._git.head()
        if self._last is None or self._last.at != head:
            self._last = self._committed(head, end)
        note = _mark_file(self._git, branch)
        offset, _, digest = (note.read_text() if note.exists() else "").partition(" ")
        if digest and not self._reaches(Position(int(offset), digest), end):
            remedy = f"To give those events up instead, delete {note}."
            raise RecordError(f"{self._feed.why_not_held()} {remedy}", layout.EVENTS)
        return self._last

    def _reaches(self, earlier: Position, end: Position) -> bool:
        return earlier.offset <= end.offset and self._feed.holds(*earlier)

    def _end_in(self, commit: str | None) -> Position | None:
        state = states.decode(self._git.read(commit, layout.STATE) or b"") if commit else None
        return state and states.end(state)

    def _committed(self, head: str | None, end: Position) -> Committed:
        own = head and self._git.last_own_commit(head)
        own_end = self._end_in(own)
        # An owner who has committed the record's removal, or an earlier state of it, meant to.
        required = own_end if own == head else self._end_in(head)
        if required is None and head and own != head and self._git.has(head, layout.EVENTS):
            required = own_end
        if required and not self._reaches(required, end):
            raise RecordError(self._feed.why_not_held(), layout.EVENTS)
        if not (own and own_end and self._reaches(own_end, end)):
            return Committed(head, None, 0)
        return Committed(head, own, own_end.offset)

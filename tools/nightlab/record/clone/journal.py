"""A copy of the events that git does not yet hold, since git may take the feed away at any time."""

from pathlib import Path

from nightlab.contract import layout
from nightlab.record.feed import Feed, Position
from nightlab.record.git import Git


class Journal:
    """Its first line says where in the feed the rest belongs, and on which branch."""

    def __init__(self, git: Git) -> None:
        self._git = git

    @property
    def _path(self) -> Path:
        return self._git.private / "journal"

    def add(self, branch: str, after: Position, lines: bytes) -> None:
        """Once they are in the feed. It is not synced: after a crash, the feed has them."""
        opening = f"{after.offset} {after.head} {branch}\n".encode(errors="replace")
        with self._path.open("ab", buffering=0) as file:
            file.write(lines if file.tell() else opening + lines)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def restore(self, feed: Feed) -> bool:
        """Put back what the feed lacks of it. Returns whether there was anything."""
        if not self._path.exists():
            return False
        opening, _, lines = self._path.read_bytes().partition(b"\n")
        if not lines:
            return False
        offset, head, branch = opening.decode().split(" ", 2)
        start, held = Position(int(offset), head), feed.size() - int(offset)
        if not (0 <= held < len(lines) and feed.holds(*start)) or self._git.branch() != branch:
            return False
        if self._stash_has_more(feed) or not lines.startswith(
            feed.path.read_bytes()[start.offset :]
        ):
            return False
        feed.append(lines[held:], feed.size())
        return True

    def _stash_has_more(self, feed: Feed) -> bool:
        """Then the owner means to pop it, which would conflict with what was put back."""
        subject = self._git.text("stash", "list", "--max-count=1", "--format=%gs")
        stashed = self._git.read("stash", layout.EVENTS) if subject else None
        return "autostash" not in subject and len(stashed or b"") > feed.size()

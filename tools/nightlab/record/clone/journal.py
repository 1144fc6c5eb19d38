"""A copy of the events that git does not yet hold, since git may take the feed away at any time."""

import re
from pathlib import Path

from nightlab.contract import layout
from nightlab.record import files, history
from nightlab.record.feed import Feed, Position, parse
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

    def waiting_from(self, feed: Feed) -> int:
        """Where in the feed its events begin, or the feed's end if none of them is there."""
        start, _, _ = self._read()
        return start.offset if start and feed.holds(*start) else feed.size()

    def _read(self) -> tuple[Position | None, str, bytes]:
        """Where its lines belong, on which branch, and the lines."""
        content = self._path.read_bytes() if self._path.exists() else b""
        opening, _, lines = content.partition(b"\n")
        if not lines:
            return None, "", b""
        offset, head, branch = opening.decode().split(" ", 2)
        return Position(int(offset), head), branch, lines

    def restore(self, feed: Feed) -> bool:
        """Put back what git has taken out of the feed. Returns whether there was anything."""
        return any([self._restore_dropped_commit(feed), self._restore_lines(feed)])

    def _restore_dropped_commit(self, feed: Feed) -> bool:
        """A rebase drops a commit that the lab makes just as it begins. The reflog still has it."""
        git, size = self._git, feed.size()
        if history.furthest(git) <= size or history.furthest(git, git.branch()) <= size:
            return False
        moves = git.text("log", "--walk-reflogs", "--max-count=2", "--format=%H %gs", git.branch())
        last, _, before = moves.partition("\n")
        dropped = before.partition(" ")[0]
        if not (dropped and re.match(r"\w+ (pull|rebase)\b.*\((abort|finish)\): ", last)):
            return False
        held = git.read(dropped, layout.EVENTS) or b""
        if len(held) <= size or not held.startswith(feed.path.read_bytes()):
            return False
        own = ("--name-only", "--no-renames", "--diff-filter=AM", "HEAD", dropped, "--")
        git.run("restore", f"--source={dropped}", "--", *git.paths("diff", *own, *layout.RECORD))
        return True

    def _restore_lines(self, feed: Feed) -> bool:
        start, branch, lines = self._read()
        if start is None:
            return False
        held = feed.size() - start.offset
        if not (0 <= held < len(lines) and feed.holds(*start)) or self._git.branch() != branch:
            return False
        if self._stash_has_more(feed) or not lines.startswith(
            feed.path.read_bytes()[start.offset :]
        ):
            return False
        self._restore_files(lines)
        feed.append(lines[held:], feed.size())
        return True

    def _restore_files(self, lines: bytes) -> None:
        """Those that its events wrote over committed ones went into the autostash with the feed."""
        git, events = self._git, filter(None, map(parse, lines.splitlines()))
        digests = {path: sha for event in events for path, sha in event.get("files", {}).items()}
        has_stash = git.text("stash", "list", "--max-count=1")
        for path in git.paths("diff", "--name-only", "stash^", "stash") if has_stash else ():
            stashed = git.read("stash", path) if path in digests else None
            if stashed is not None and files.sha256(stashed) == digests[path]:
                files.replace(git.root / path, stashed)

    def _stash_has_more(self, feed: Feed) -> bool:
        """Then the owner means to pop it, which would conflict with what was put back."""
        subject = self._git.text("stash", "list", "--max-count=1", "--format=%gs")
        stashed = self._git.read("stash", layout.EVENTS) if subject else None
        return "autostash" not in subject and len(stashed or b"") > feed.size()

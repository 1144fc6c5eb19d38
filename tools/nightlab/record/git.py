"""Git, through its plumbing, so that the owner's hooks, signing and staged work play no part."""

import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.record import files
from nightlab.record.pending_files import PendingFiles

COMMITTER = "nightlab <lab@nightlab.invalid>"

# A git hook that calls `lab` leaks these, and they would point git at another repository.
_LEAKED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_IN_THE_WAY = " If the lab's files keep it from aborting, first run `git reset --hard ORIG_HEAD`."
_UNFINISHED = {"MERGE_HEAD": "merge", "rebase-merge": "rebase", "rebase-apply": "rebase"}
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
_OBJECT_ID = re.compile(rb"([0-9a-f]{40,64})\n")
_LIVE_LOCK_SECONDS = 5
_LOOSE_KIB = 32 * 1024
_PACKING = ("-c", "pack.windowMemory=128m", "-c", "gc.cruftPacks=true")


class RecordError(LabError):
    """The record cannot be written now. That is no fault of a session or a job: the loop stops."""


class GitError(RecordError):
    pass


def _joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


class Git:
    def __init__(self, root: Path) -> None:
        self.root = root

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        hooks: bool = False,
    ) -> bytes:
        import subprocess  # commands that only read start no program, and start sooner without it

        inherited = {name: value for name, value in os.environ.items() if name not in _LEAKED}
        fixed = {"GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        try:
            done = subprocess.run(
                ["git", "-c", "core.autocrlf=false", *(() if hooks else _NO_HOOKS), *args],
                cwd=self.root,
                env={**inherited, **fixed, **(env or {})},
                input=stdin,
                capture_output=True,
                timeout=timeout,
                process_group=0,  # Ctrl-C must not end git half-way, with its lock left behind
            )
        except FileNotFoundError:
            raise GitError("git is not on PATH. Install it.") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"`git {args[0]}` did not end within {timeout} seconds.") from None
        if done.returncode != 0 and b"safe.directory" in done.stderr:
            raise RecordError(
                "Git distrusts this project, since another user owns it. Run the lab as that user, "
                f"or run `git config --global --add safe.directory '{self.root}'`."
            )
        if done.returncode != 0:
            reason = done.stderr.decode(errors="replace").strip().partition("\n\n")[0]
            raise GitError(f"`git {args[0]}` failed: {reason}")
        return done.stdout

    def text(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin)).strip()

    def paths(self, command: str, *args: str) -> list[str]:
        return os.fsdecode(self.run(command, "-z", *args)).split("\0")[:-1]

    @property
    def exists(self) -> bool:
        return (self.root / ".git").exists()

    @cached_property
    def folder(self) -> Path:
        if (self.root / ".git").is_dir():
            return self.root / ".git"
        return Path(self.text("rev-parse", "--absolute-git-dir"))

    @cached_property
    def shared_folder(self) -> Path:
        """That of the repository, where this is one of its worktrees."""
        link = self.folder / "commondir"
        return self.folder / link.read_text().strip() if link.exists() else self.folder

    def moves_stamp(self) -> files.Stamp | None:
        """It changes with a rebase or a reset, and costs no run of git."""
        return files.stamp(self.folder / "ORIG_HEAD")

    @property
    def private(self) -> Path:
        """For what concerns this clone alone, and must outlive `.lab/`. No session sees it."""
        return self.folder / "nightlab"

    @cached_property
    def pending_files(self) -> PendingFiles:
        return PendingFiles(self.root, self.private / "promised.json")

    def init(self) -> None:
        if not self.exists:
            self.run("init", "--quiet", "--initial-branch=main")

    def _loose_head(self) -> tuple[str, str] | None:
        """The branch and its commit, where plain files hold both. That spares two runs of git."""
        with suppress(OSError, ValueError):
            branch = (
                os.fsdecode((self.folder / "HEAD").read_bytes()).removeprefix("ref: ").rstrip("\n")
            )
            if found := _OBJECT_ID.fullmatch((self.shared_folder / branch).read_bytes()):
                return branch, found[1].decode()
        return None

    def head(self) -> str | None:
        if loose := self._loose_head():
            return loose[1]
        return self.text("rev-parse", "--revs-only", "HEAD") or None

    def require_settled(self) -> None:
        """Refuse while the owner is in the middle of something."""
        begun = self.folder / "rebase-merge"
        if (begun / "autostash").exists() and not (begun / "head-name").exists():
            raise GitError("A rebase is starting. If it has failed, run `git rebase --quit`.")
        for marker, work in _UNFINISHED.items():
            if (self.folder / marker).exists():
                raise GitError(
                    f"A {work} is under way. Finish it, or run `git {work} --abort`. If both "
                    "sides have new events, abort it: feeds are never merged. Keep the side that "
                    "was pushed, and leave the other on a branch of its own."
                    + _IN_THE_WAY
                    * (work == "rebase")
                )

    def current_branch(self) -> str | None:
        if loose := self._loose_head():
            return loose[0]
        with suppress(GitError):
            return self.text("symbolic-ref", "--quiet", "HEAD")
        return None

    def branch(self) -> str:
        """The ref that commits go to."""
        self.require_settled()
        if not (branch := self.current_branch()):
            raise GitError("HEAD is on no branch. Run `git switch BRANCH` first.")
        return branch

    def read(self, commit: str, path: str) -> bytes | None:
        reply = self.run("cat-file", "--batch", stdin=os.fsencode(f"{commit}:{path}\n"))
        header, _, content = reply.partition(b"\n")
        return None if header.endswith(b" missing") else content[:-1]

    def has(self, commit: str, path: str) -> bool:
        return bool(self.paths("ls-tree", commit, "--", path))

    def last_own_commit(self, head: str) -> str | None:
        own = ("--fixed-strings", f"--committer={COMMITTER}")
        return self.text("rev-list", "--max-count=1", *own, head, "--") or None

    def changed(self, *within: str, ignored: bool = False) -> list[str]:
        """Files that differ from the index or are new. A nested repository ends with a slash."""
        standard = () if ignored else ("--exclude-standard",)
        found = self.paths("ls-files", "--modified", "--others", *standard, "--", *within)
        return list(dict.fromkeys(found))

    def staged(self) -> list[str]:
        """What the owner has staged."""
        left = self._left_staged()
        return [path for path in self._staged() if path not in left]

    def _staged(self) -> list[str]:
        return self.paths("diff", "--cached", "--name-only", "--no-renames")

    def _left_staged(self) -> set[str]:
        """What a commit of the lab's staged before it died."""
        promised = self.pending_files.read()
        staged = (path for path in (self._staged() if promised else ()) if path in promised)
        return {path for path in staged if self._staged_digest(path) == promised[path]}

    def _staged_digest(self, path: str) -> str | None:
        content = self.read(":0", path)
        return None if content is None else files.sha256(content)

    def ignored(self) -> list[str]:
        """Ignored files, and the topmost folders that hold nothing else."""
        found = self.paths("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        return [path.rstrip("/") for path in found]

    def commit(
        self, branch: str, paths: Sequence[str], message: str, *, merging: str | None = None
    ) -> str:
        """Commit these paths and the promised ones, as they are on disk. Returns the commit."""
        kept = self.pending_files.unchanged()
        paths = list(dict.fromkeys([*paths, *kept]))
        if self.pending_files.read().keys() - set(paths):
            self._unstage(self._left_staged().difference(paths))
        try:
            commit = self._commit(branch, paths, message, merging)
        except GitError:
            # An editor's `git status` may hold the index, or a killed lab's git may still run.
            self._await_index()
            commit = self._commit(branch, paths, message, merging)
        self.pending_files.clear()
        return commit

    def _unstage(self, paths: set[str]) -> None:
        if paths:
            listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
            self.run("reset", "--quiet", *listed, stdin=_joined(paths))

    def _await_index(self) -> None:
        """The lock is never deleted: `git commit` holds it for as long as its editor is open."""
        lock = self.folder / "index.lock"
        with suppress(FileNotFoundError):
            while abs(time.time() - lock.stat().st_mtime) < _LIVE_LOCK_SECONDS:
                time.sleep(0.05)
            raise GitError(f"{lock} is in the way. If no git command is running, delete it.")

    def _commit(self, branch: str, paths: Sequence[str], message: str, merging: str | None) -> str:
        # The real index comes first. Otherwise the owner's next commit would undo this one.
        self.run(
            "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=_joined(paths)
        )
        folders = {path.partition("/")[0] for path in paths} if len(paths) > 500 else paths
        listed = (
            entry.partition("\t") for entry in self.paths("ls-files", "--stage", "--", *folders)
        )
        staged = {path: entry.rpartition(" ")[0] for entry, _, path in listed}
        subject = message.replace("\0", " ").encode(errors="replace") + b"\n"
        header = f"commit {branch}\nmark :1\ncommitter {COMMITTER} {int(time.time())} +0000\n"
        script = [os.fsencode(header), b"data %d\n%s" % (len(subject), subject)]
        if parent := self.head():
            script.append(f"from {parent}\n".encode())
        if merging:
            script.append(f"merge {merging}\n".encode())
        for path in sorted(paths, key=staged.__contains__):
            quoted = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            change = f"M {staged[path]}" if path in staged else "D"
            script.append(os.fsencode(f'{change} "{quoted}"\n'))
        script.append(b"\nget-mark :1\ndone\n")
        return self.text("fast-import", "--quiet", "--done", stdin=b"".join(script))

    def remote(self) -> str | None:
        remotes = self.text("remote").split()
        return "origin" if "origin" in remotes else next(iter(remotes), None)

    def push(self, timeout: float) -> None:
        """The owner's hooks do run here: one may guard what becomes public."""
        known = self.text("for-each-ref", "--format=%(upstream)", self.branch())
        first_time = ("--set-upstream", to, "HEAD") if not known and (to := self.remote()) else ()
        self.run("push", "--quiet", *first_time, timeout=timeout, hooks=True)

    def tidy(self, allowed_bytes: int = 0) -> None:
        """Each commit stores the whole feed again, until git packs them."""
        with suppress(GitError):
            counts = dict(
                line.split(": ", 1) for line in self.text("count-objects", "-v").split("\n")
            )
            # Git's own rule counts objects, however large. This one keeps packing a fixed share.
            allowed_kib = max(_LOOSE_KIB, int(counts["size-pack"]), allowed_bytes // 1024)
            due = int(counts["size"]) > allowed_kib
            if due and self.text("config", "--default=1", "gc.auto") != "0":
                self.run(*_PACKING, "gc", "--quiet")

    def tree_without(self, commit: str, names: Sequence[str]) -> str:
        """The id of a commit's tree with some of its top-level entries left out."""
        kept = (e for e in self.paths("ls-tree", commit) if e.partition("\t")[2] not in names)
        return self.text("mktree", "-z", stdin=_joined(kept))

    def export(self, tree: str, folder: Path) -> None:
        import tempfile

        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            private = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.run("read-tree", tree, env=private)
            self.run("checkout-index", "--all", "--force", f"--prefix={folder}/", env=private)

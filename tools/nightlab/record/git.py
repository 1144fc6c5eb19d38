"""Git, through its plumbing, so that the owner's hooks, signing and staged work play no part."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from nightlab.contract.errors import LabError

COMMITTER = "nightlab <lab@nightlab.invalid>"

# A git hook that calls `lab` leaks these, and they would point git at another repository.
_LEAKED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_UNFINISHED = {"MERGE_HEAD": "merge", "rebase-merge": "rebase", "rebase-apply": "rebase"}


class GitError(LabError):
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
    ) -> bytes:
        inherited = {name: value for name, value in os.environ.items() if name not in _LEAKED}
        fixed = {"GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        try:
            done = subprocess.run(
                ["git", "-c", "core.autocrlf=false", *args],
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

    def init(self) -> None:
        if not self.exists:
            self.run("init", "--quiet", "--initial-branch=main")

    def head(self) -> str | None:
        return self.text("rev-parse", "--revs-only", "HEAD") or None

    def branch(self) -> str:
        """The ref that commits go to. Refuses while the owner is in the middle of something."""
        for marker, work in _UNFINISHED.items():
            if (self.folder / marker).exists():
                raise LabError(f"A {work} is under way. Finish it, or run `git {work} --abort`.")
        try:
            return self.text("symbolic-ref", "--quiet", "HEAD")
        except GitError:
            raise LabError("HEAD is on no branch. Run `git switch BRANCH` first.") from None

    def read(self, commit: str, path: str) -> bytes | None:
        reply = self.run("cat-file", "--batch", stdin=os.fsencode(f"{commit}:{path}\n"))
        header, _, content = reply.partition(b"\n")
        return None if header.endswith(b" missing") else content[:-1]

    def changed(self, *within: str) -> list[str]:
        """Files that differ from the index or are new. A nested repository ends with a slash."""
        found = self.paths(
            "ls-files", "--modified", "--others", "--exclude-standard", "--", *within
        )
        return list(dict.fromkeys(found))

    def staged(self) -> list[str]:
        return self.paths("diff", "--cached", "--name-only", "--no-renames")

    def ignored(self) -> list[str]:
        """Ignored files, and the topmost folders that hold nothing else."""
        found = self.paths("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        return [path.rstrip("/") for path in found]

    def commit(self, branch: str, paths: Sequence[str], message: str) -> None:
        """Commit these paths as they are on disk, and nothing else that is staged."""
        # The real index comes first. Otherwise the owner's next commit would undo this one.
        self.run(
            "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=_joined(paths)
        )
        folders = {path.partition("/")[0] for path in paths} if len(paths) > 500 else paths
        listed = (
            entry.partition("\t") for entry in self.paths("ls-files", "--stage", "--", *folders)
        )
        staged = {path: entry.rpartition(" ")[0] for entry, _, path in listed}
        subject = message.encode(errors="replace") + b"\n"
        script = [f"commit {branch}\ncommitter {COMMITTER} {int(time.time())} +0000\n".encode()]
        script.append(b"data %d\n%s" % (len(subject), subject))
        if parent := self.head():
            script.append(f"from {parent}\n".encode())
        for path in sorted(paths, key=staged.__contains__):
            quoted = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            change = f"M {staged[path]}" if path in staged else "D"
            script.append(os.fsencode(f'{change} "{quoted}"\n'))
        self.run("fast-import", "--quiet", "--done", stdin=b"".join([*script, b"\ndone\n"]))

    def tree_without(self, commit: str, names: Sequence[str]) -> str:
        """The id of a commit's tree with some of its top-level entries left out."""
        kept = (e for e in self.paths("ls-tree", commit) if e.partition("\t")[2] not in names)
        return self.text("mktree", "-z", stdin=_joined(kept))

    def export(self, tree: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            private = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.run("read-tree", tree, env=private)
            self.run("checkout-index", "--all", "--force", f"--prefix={folder}/", env=private)

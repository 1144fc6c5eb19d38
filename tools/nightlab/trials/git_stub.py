"""A repository for scripts that ask git for their commit. The real one holds secrets."""

import os
from pathlib import Path

from nightlab.record.git import Git

_ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_AUTHOR = ("-c", "user.name=nightlab", "-c", "user.email=lab@nightlab.invalid")


def add(folder: Path, commit: str) -> None:
    """Its HEAD is `commit`, and is clean. It has no history, and no file's content."""
    git = Git(folder)

    def run(*args: str, stdin: bytes = b"") -> bytes:
        return git.run(*args, stdin=stdin, env=_ALONE)

    run(
        "init",
        "--quiet",
        "--template=",
        f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}",
    )
    listed = run("ls-files", "--others", "-z")
    run("update-index", "--add", "--info-only", "-z", "--stdin", stdin=listed)
    tree = run("write-tree", "--missing-ok").decode().strip()
    stand_in = run(*_AUTHOR, "commit-tree", "-m", "The code of this trial", tree)
    # Git reads a replacement wherever the commit is named, and never misses the original.
    (git.folder / "refs/replace").mkdir()
    (git.folder / "refs/replace" / commit).write_bytes(stand_in)
    (git.folder / "HEAD").write_text(f"{commit}\n")
    git.private.mkdir()

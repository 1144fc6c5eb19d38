"""What `lab new` must mind in a folder that holds someone's work."""

import os
from itertools import count
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record import files, history
from nightlab.record.git import Git

BRANCH = "nightlab"
# The lab writes these, and keeps them from trials. Only `runs/` can be shared.
_TAKEN = (*(name for name in layout.RECORD if name != layout.RUNS), layout.HANDOFF, layout.run(1))
_LAB_RUNS_ALONE = [b"!/runs/", b"/runs/*", b"!/runs/r[0-9][0-9][0-9]/"]


def is_project(root: Path) -> bool:
    marks = (layout.PROTOCOL, layout.MANIFEST, layout.CONF, layout.REDACT, layout.EVENTS)
    return sum((root / name).exists() for name in marks) > 1


def require_own_folder(git: Git) -> None:
    root = git.root
    if root == Path.home().resolve():  # whose .claude/settings.json governs all of Claude Code
        raise LabError("is your home folder. Name a folder for the project: `lab new study`.", root)
    outer = next((Git(folder) for folder in root.parents if Git(folder).exists), None)
    if outer and root.exists() and not git.exists and outer.paths("ls-files", "--", str(root)):
        remedy = f"Run `lab new .` in {outer.root}, or in a copy of this folder outside it."
        raise LabError(f"is part of a repository, and a project is a whole one. {remedy}", root)


def require_room(root: Path) -> None:
    for name in (*_TAKEN, "tools/lab"):
        # Git leaves another study's empty folders behind.
        inside = (root / name).rglob("*") if (root / name).is_dir() else [root / name]
        if any(os.path.lexists(path) and not path.is_dir() for path in inside):
            raise LabError(f"is a name that the lab needs. Rename it: `git mv {name} …`.", name)
    for name in ("tools", ".claude", layout.RUNS):
        if (root / name).is_file():
            raise LabError("is a file, and the lab needs a folder of that name. Rename it.", name)


def branch_off(git: Git) -> str:
    """Move to the lab's own branch. Returns the one that is left as it was."""
    before = git.branch().removeprefix("refs/heads/")
    # The lab would commit such changes on its branch, and they would vanish from the owner's.
    if changed := [*git.staged(), *git.paths("diff", "--name-only")]:
        raise LabError(
            "has changes that are not committed. Commit or stash them first.", changed[0]
        )
    if before != BRANCH:
        names = (f"{BRANCH}-{number}" if number > 1 else BRANCH for number in count(1))
        free = next(name for name in names if not git.text("branch", "--list", name, f"{name}/*"))
        git.run("switch", "--quiet", "--create", free)
        history.forget(git, git.branch())  # a deleted study may have had that name
    return before


def virtualenvs(root: Path) -> list[str]:
    return sorted(marker.parent.name for marker in root.glob("*/pyvenv.cfg"))


def adjust_ignores(git: Git) -> None:
    """A virtualenv reaches trials by being ignored. Evidence must not be, though `runs/` is."""
    ignored = git.ignored()
    loose = [name for name in virtualenvs(git.root) if name not in ignored]
    lines = [os.fsencode(f"/{name}/") for name in loose if not git.paths("ls-files", "--", name)]
    patterns = {
        line.strip(b"/* \r") for line in (git.root / ".gitignore").read_bytes().split(b"\n")
    }
    if layout.RUNS.encode() in patterns or layout.RUNS in ignored:
        lines += _LAB_RUNS_ALONE
    files.add_missing_lines(git.root / ".gitignore", lines)


def restore_own_words(git: Git) -> None:
    """The owner's writing, and the template that it came from. Today's is no substitute."""
    for name in (layout.PROTOCOL, layout.CONF, layout.TEMPLATE_BASE):
        if not (git.root / name).exists() and git.head() and (kept := git.read("HEAD", name)):
            (git.root / name).parent.mkdir(exist_ok=True)
            (git.root / name).write_bytes(kept)

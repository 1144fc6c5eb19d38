"""Where a project's upgrade comes from: this lab's template, or nightlab's own repository."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from nightlab import __version__, template
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record.git import Git, GitError
from nightlab.template.base import Texts

_OWN_LAB = "tools/nightlab"
_MARK = f"{_OWN_LAB}/__init__.py"
_REMOTES = ("upstream", "origin")
_FETCH_SECONDS = 300
_NAME_IT = "Name nightlab's repository: `lab upgrade --from URL`."


@dataclass(frozen=True)
class TemplateSource:
    name: str
    base: Texts
    new: Texts
    executable: Collection[str]
    commit: str | None = None
    """Of nightlab's repository, if the project's history is still to take it in."""

    @property
    def changed(self) -> list[str]:
        paths = sorted({*self.base, *self.new})
        return [path for path in paths if self.base.get(path) != self.new.get(path)]


def is_clone(root: Path) -> bool:
    """Its launcher runs the lab beside it, so new prompts must come with the code that they fit."""
    return (root / _MARK).is_file() and not (root / _OWN_LAB).is_symlink()


def this_lab(root: Path) -> TemplateSource:
    base, new = template.last_taken(root), template.latest(root)
    return TemplateSource(f"nightlab {__version__}", base, new, template.SCRIPTS)


def upstream(git: Git, repository: str | None) -> TemplateSource:
    """What nightlab's repository has changed since a clone last took it in."""
    name = repository or _usual_repository(git)
    commit = _fetch(git, name)
    if git.has(commit, layout.EVENTS) or not git.has(commit, _MARK):
        raise LabError(f"{name} holds a study or other work, and not nightlab alone. {_NAME_IT}")
    try:
        fork = git.text("merge-base", "HEAD", commit)
    except GitError:
        raise LabError(
            f"This copy of nightlab shares no history with {name}, so git cannot tell your edits "
            f"from the lab's. Install nightlab, move {_OWN_LAB} out of the project, and run "
            "`lab upgrade` again."
        ) from None
    changed = set(git.paths("diff-tree", "-r", "--name-only", fork, commit)) - {layout.PROTOCOL}
    before, after = _modes(git, fork, changed), _modes(git, commit, changed)
    return TemplateSource(
        name,
        base={path: git.read(fork, path) or b"" for path in before},
        new={path: git.read(commit, path) or b"" for path in after},
        executable=[path for path, mode in after.items() if mode == "100755"],
        commit=commit if commit != fork else None,
    )


def _usual_repository(git: Git) -> str:
    if git.root != template.ROOT.resolve() and Git(template.ROOT).exists:
        return str(template.ROOT)
    remotes = git.text("remote").split()
    if remote := next((name for name in _REMOTES if name in remotes), None):
        return remote
    raise LabError(f"This project is a copy of nightlab, with no remote to follow. {_NAME_IT}")


def _fetch(git: Git, repository: str) -> str:
    """Its HEAD. No ref of the project moves."""
    quietly = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc")
    try:
        listed = git.run("ls-remote", "--", repository, "HEAD", timeout=_FETCH_SECONDS)
        git.run("fetch", *quietly, "--", repository, "HEAD", timeout=_FETCH_SECONDS)
    except GitError as error:
        raise LabError(f"{error}\n{_NAME_IT}") from None
    return listed.split()[0].decode()


def _modes(git: Git, commit: str, paths: Collection[str]) -> dict[str, str]:
    """Of those that are plain files in a commit."""
    entries = (entry.partition("\t") for entry in git.paths("ls-tree", "-r", commit))
    return {path: facts[:6] for facts, _, path in entries if path in paths and facts[:3] == "100"}

"""Reading the branches and files of the owner's repositories. Import it late: GitPython is slow."""

import os
from pathlib import Path

import git

from nightlab.contract.errors import LabError, suggest


def repository_of(folder: Path) -> Path | None:
    """The top of the working tree that holds this folder."""
    try:
        with git.Repo(folder, search_parent_directories=True, expand_vars=False) as repo:
            return Path(repo.working_tree_dir).resolve() if repo.working_tree_dir else None
    except (git.InvalidGitRepositoryError, git.NoSuchPathError):
        return None


def commit_of(root: Path, ref: str) -> str:
    """As `git switch` does, it takes origin's branch where a clone has none of that name."""
    with git.Repo(root, expand_vars=False) as repo:
        for name in (ref, f"origin/{ref}"):
            asked = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
            if found := repo.git.rev_parse(*asked, with_exceptions=False):
                return str(found)
        known = [each.name for each in repo.references]
    raise LabError(f"`{ref}` is no branch, tag or commit here. {suggest(ref, known)}")


def tracked(root: Path) -> list[str]:
    """With the files of its submodules."""
    with git.Repo(root, expand_vars=False) as repo:
        listed = repo.git.ls_files("-z", "--recurse-submodules", stdout_as_string=False)
    return os.fsdecode(listed).split("\0")[:-1]

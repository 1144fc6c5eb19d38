"""Keeping each sealed commit in the branch's history, whatever the owner has rebased."""

from nightlab.contract.events.runs import RunSealed
from nightlab.record.git import Git, GitError
from nightlab.record.view import View


def reattach(record: View, git: Git) -> list[int]:
    """Make each one that a clone would lack a parent of a new commit. Returns their runs."""
    runs = []
    for sealed in record.milestones(RunSealed):
        try:
            is_lost = git.text("rev-list", "--max-count=1", sealed.commit, "^HEAD", "--")
        except GitError:  # this clone lacks it too, as `lab verify` says
            continue
        if is_lost:
            runs.append(sealed.event["run"])
            message = f"Keep the commit that run {runs[-1]} sealed"
            git.commit(git.branch(), [], message, merging=sealed.commit)
    return runs

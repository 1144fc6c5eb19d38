"""An admitted bug."""

from dataclasses import dataclass

from nightlab.experiments.repair.pool.patch import Patch


@dataclass(frozen=True)
class Task:
    id: str
    digest: str
    """Of the mutated tree, so a copy under another name has the same."""
    repository: str
    visible: tuple[str, ...]
    hidden: tuple[str, ...]
    failing: tuple[str, ...]
    """The tests that were seen to fail. At least one is visible."""
    mutation: Patch
    """The answer, in reverse. It must reach neither an agent nor the record."""

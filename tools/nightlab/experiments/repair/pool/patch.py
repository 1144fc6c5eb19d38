"""A change to one stretch of one file, which can be undone exactly."""

from dataclasses import dataclass

from nightlab.experiments.repair.pool import trees
from nightlab.experiments.repair.pool.trees import Tree
from nightlab.record import files


class DoesNotApply(Exception):
    """The tree does not hold the lines that the patch replaces."""


@dataclass(frozen=True)
class Patch:
    path: str
    start: int
    """How many lines come before it."""
    old: tuple[str, ...]
    new: tuple[str, ...]

    @classmethod
    def between(cls, path: str, before: bytes, after: bytes) -> "Patch":
        old, new = _lines(before), _lines(after)
        start = _shared(old, new)
        tail = _shared(old[start:][::-1], new[start:][::-1])
        return cls(path, start, old[start : len(old) - tail], new[start : len(new) - tail])

    @property
    def inverse(self) -> "Patch":
        return Patch(self.path, self.start, self.new, self.old)

    @property
    def diff(self) -> str:
        first = self.start + 1
        ranges = f"-{first},{len(self.old)} +{first},{len(self.new)}"
        body = [*(f"-{line}" for line in self.old), *(f"+{line}" for line in self.new)]
        return f"--- a/{self.path}\n+++ b/{self.path}\n@@ {ranges} @@\n{''.join(body)}"

    @property
    def digest(self) -> str:
        return files.sha256(trees.content(self.diff))

    def apply(self, tree: Tree) -> Tree:
        lines, end = _lines(tree.get(self.path, b"")), self.start + len(self.old)
        if self.path not in tree or lines[self.start : end] != self.old:
            raise DoesNotApply(self.path)
        changed = (*lines[: self.start], *self.new, *lines[end:])
        return {**tree, self.path: trees.content("".join(changed))}


def _lines(content: bytes) -> tuple[str, ...]:
    return tuple(map(trees.text, content.splitlines(keepends=True)))


def _shared(old: tuple[str, ...], new: tuple[str, ...]) -> int:
    """How many lines both begin with."""
    length = min(len(old), len(new))
    return next((index for index in range(length) if old[index] != new[index]), length)

"""A repository's functions, each of which may give one task. A nested one is part of its outer."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from nightlab.experiments.repair.pool import trees
from nightlab.experiments.repair.pool.patch import Patch
from nightlab.experiments.repair.pool.repository import Repository


@dataclass(frozen=True)
class Function:
    path: str
    line: int
    """That of its `def`."""
    last: int

    @property
    def lines(self) -> range:
        return range(self.line, self.last + 1)


def eligible(repository: Repository) -> list[Function]:
    """Those that tests run, and of which no other file holds a copy to give the answer away."""
    paths = sorted(repository.sources & repository.baseline.coverage.keys())
    found = (function for path in paths for function in _defined(path, repository.tree[path]))
    return [each for each in found if _is_run(repository, each) and _is_alone(repository, each)]


def holding(repository: Repository, patch: Patch) -> Function | None:
    """The function that the whole patch lies in. Blank lines and comments may trail it."""
    for function in _defined(patch.path, repository.tree[patch.path]):
        if function.line <= patch.start < function.last:
            beyond = patch.old[function.last - patch.start :]
            return None if any(line.strip()[:1] not in "#" for line in beyond) else function
    return None


def _is_run(repository: Repository, function: Function) -> bool:
    return any(line in repository.baseline.coverage[function.path] for line in function.lines)


def _is_alone(repository: Repository, function: Function) -> bool:
    lines = repository.tree[function.path].splitlines(keepends=True)
    text = b"".join(lines[function.line - 1 : function.last])
    return sum(content.count(text) for content in repository.tree.values()) == 1


@lru_cache(maxsize=512)
def _defined(path: str, content: bytes) -> list[Function]:
    module = trees.parse(content)
    return list(_within(path, module)) if module else []


def _within(path: str, parent: ast.AST) -> Iterator[Function]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield Function(path, node.lineno, node.end_lineno or node.lineno)
        else:
            yield from _within(path, node)

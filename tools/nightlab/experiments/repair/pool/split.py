"""Dividing a task's tests into visible and hidden, and taking the hidden out of its tree."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from random import Random

from nightlab.experiments.repair.pool import trees
from nightlab.experiments.repair.pool.trees import Tree

HIDDEN_SHARE = 0.5

Definitions = Mapping[str, str]
"""For each test id, `file::name` of the function that it runs."""

_MENTION = re.compile(rb"(?<!def )\b\w+")


def withholdable(tree: Tree, definitions: Definitions) -> list[str]:
    """The test functions that can be cut out whole, and that no other code calls by name."""
    paths = {each.partition("::")[0] for each in definitions.values()} & tree.keys()
    mentions = Counter(word for path in paths for word in _MENTION.findall(tree[path]))
    spans = {(path, name) for path in paths for name in _spans(tree[path])}
    named = (each.partition("::") for each in set(definitions.values()))
    return sorted(
        f"{path}::{name}"
        for path, _, name in named
        if (path, name) in spans and not mentions[name.encode()]
    )


def draw(functions: Collection[str], failing: Collection[str], random: Random) -> set[str]:
    """The functions to hide. One that fails stays visible, and a second, if any, is hidden."""
    hidden = set(random.sample(sorted(functions), int(len(functions) * HIDDEN_SHARE)))
    shuffled = random.sample(sorted(failing), len(failing))
    # One that cannot be cut out is visible anyway, so it goes first.
    shown, *others = sorted(shuffled, key=lambda each: each in functions)
    hidden.update([each for each in others if each in functions][:1])
    return hidden - {shown}


def withhold(tree: Tree, functions: Collection[str]) -> Tree:
    names = defaultdict(set)
    for function in functions:
        path, _, name = function.partition("::")
        names[path].add(name)
    return {**tree, **{path: _without(tree[path], cut) for path, cut in names.items()}}


def _without(content: bytes, names: set[str]) -> bytes:
    lines, spans = content.splitlines(keepends=True), _spans(content)
    for name in names:
        for first, last, filler in spans[name]:
            lines[first:last] = [filler, *[b""] * (last - first - 1)]
    return b"".join(lines)


@lru_cache(maxsize=512)
def _spans(content: bytes) -> dict[str, list[tuple[int, int, bytes]]]:
    """By name, the lines of each function with the comments above it, and what must fill in."""
    spans, lines = defaultdict(list), content.splitlines()
    module = trees.parse(content)  # None if the pool's Python is newer than the lab's
    for body in _bodies(module) if module else ():
        for index, node in enumerate(body):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(each.lineno for each in (node, *node.decorator_list)) - 1
                floor = (body[index - 1].end_lineno or 0) if index else 0
                while first > floor and lines[first - 1].strip()[:1] in (b"", b"#"):
                    first -= 1
                indent = lines[node.lineno - 1][: node.col_offset]
                filler = indent + b"pass\n" if indent and not index else b""
                spans[node.name].append((first, node.end_lineno or 0, filler))
    return dict(spans)


def _bodies(node: ast.Module | ast.ClassDef) -> Iterator[list[ast.stmt]]:
    yield node.body
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            yield from _bodies(child)

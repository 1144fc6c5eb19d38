"""Which functions are mutated, in what order and how. One master seed decides it all."""

import ast
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, zip_longest
from random import Random

from libcst import ParserSyntaxError

from nightlab.experiments.repair.pool import functions, mutant, trees
from nightlab.experiments.repair.pool.folder import Recipe
from nightlab.experiments.repair.pool.functions import Function
from nightlab.experiments.repair.pool.mutant import Mutant
from nightlab.experiments.repair.pool.operators import SourceFile
from nightlab.experiments.repair.pool.patch import Patch
from nightlab.experiments.repair.pool.repository import Repository
from nightlab.record import files

Target = tuple[Repository, Function]


def derive(*parts: object) -> int:
    """A seed of its own for each draw, so that no draw depends on those before it."""
    return int(files.sha256(repr(parts).encode())[:13], 16)


def targets(recipe: Recipe, repositories: Iterable[Repository]) -> list[Target]:
    """The repositories take turns, so that a large one does not crowd out the others."""
    queues = []
    for repository in repositories:
        found = functions.eligible(repository)
        Random(derive(recipe.seed, repository.digest)).shuffle(found)
        queues.append([(repository, function) for function in found])
    return [target for target in chain.from_iterable(zip_longest(*queues)) if target]


def draw(recipe: Recipe, target: Target, attempt: int) -> Mutant | None:
    """None if no rule applies, or if the result does not compile or means the same."""
    repository, function = target
    seed = derive(recipe.seed, repository.digest, function.path, function.line, attempt)
    random, original = Random(seed), repository.tree[function.path]
    source, meaning = _read(original, frozenset(repository.baseline.coverage[function.path]))
    count = 1 + (random.random() < recipe.compound)
    if source is None or (drawn := source.mutate(function.line, count, random)) is None:
        return None
    rules, mutated = drawn
    if _meaning(mutated) in (None, meaning):
        return None
    mutation = Patch.between(function.path, original, mutated)
    return mutant.describe(recipe, repository, mutation, rules, seed)


@lru_cache(maxsize=64)
def _read(content: bytes, covered: frozenset[int]) -> tuple[SourceFile | None, str | None]:
    try:
        return SourceFile(content, covered), _meaning(content)
    except (ParserSyntaxError, RecursionError):  # libcst reads less than Python does
        return None, None


def _meaning(content: bytes) -> str | None:
    module = trees.parse(content)
    return ast.dump(module) if module else None

"""A repository as it is before any mutation, and what its tests do there."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from nightlab.experiments.repair.pool import split, trees
from nightlab.experiments.repair.pool.rounds import Round
from nightlab.experiments.repair.pool.suite import Suite, Timeouts
from nightlab.experiments.repair.pool.trees import Tree

REPEATS = 5
_LONGEST_NEW_PATH = 255


@dataclass(frozen=True)
class Baseline:
    fault: str = ""
    """Why its tests cannot be said to pass. Empty if they do."""
    tests: dict[str, str] = field(default_factory=dict)
    """Each test that passed every time, in order, with `file::name` of its function."""
    coverage: dict[str, dict[int, str]] = field(default_factory=dict)
    """By file and line, a hexadecimal mask of the tests that run it."""
    patience: Timeouts = field(default_factory=Timeouts)


@dataclass(frozen=True)
class Repository:
    name: str
    commit: str
    tree: Tree
    baseline: Baseline

    @cached_property
    def digest(self) -> str:
        return trees.digest(self.tree)

    @cached_property
    def packages(self) -> list[str]:
        return trees.packages(self.tree)

    @cached_property
    def withholdable(self) -> frozenset[str]:
        return frozenset(split.withholdable(self.tree, self.baseline.tests))

    @cached_property
    def sources(self) -> frozenset[str]:
        names = (name for test in self.baseline.tests.items() for name in test)
        with_tests = {name.partition("::")[0] for name in names}
        return frozenset(filter(trees.looks_like_source, self.tree)) - with_tests

    def may_change(self, path: str) -> bool:
        """A source file, or a new module in a package. One at the top could shadow a library."""
        if path in self.tree:
            return path in self.sources
        folders = path.split("/")[:-1]
        in_package = path.removeprefix("src/").partition("/")[0] in self.packages
        importable = all(map(str.isidentifier, path.removesuffix(".py").split("/")))
        under_file = any(each in self.tree for each in accumulate(folders, "{}/{}".format))
        fits = len(path.encode(errors="replace")) <= _LONGEST_NEW_PATH and not under_file
        return in_package and importable and fits and trees.looks_like_source(path)

    def covering(self, path: str, lines: Iterable[int]) -> list[str]:
        mask, masks = 0, self.baseline.coverage.get(path, {})
        for line in lines:
            mask |= int(masks.get(line, "0"), 16)
        return [test for bit, test in enumerate(self.baseline.tests) if mask >> bit & 1]

    def workspace(self, tree: Tree, hidden: Iterable[str]) -> Tree:
        return split.withhold(tree, {self.baseline.tests[test] for test in hidden})


def measure(tree: Tree, suite: Suite, deselect: Sequence[str] = ()) -> Baseline:
    """Run the whole suite several times, and once more to see which lines each test covers."""

    def whole_suite(times: int) -> list[Round]:
        return [each.without(deselect) for each in suite.run(tree, *[None] * times)]

    [first] = whole_suite(1)
    if fault := _fault([first]) or _fault([first, *whole_suite(REPEATS - 1)]):
        return Baseline(fault)
    passed = (test for test, outcome in first.outcomes.items() if outcome == "passed")
    tests = {test: first.definitions[test] for test in passed}
    [traced] = suite.run(tree, list(tests), trace=list(filter(trees.looks_like_source, tree)))
    if traced.ending != "finished":
        return Baseline(traced.account())
    patience = Timeouts(120 + 20 * first.seconds, 2 + 10 * first.slowest_cpu)
    return Baseline("", tests, _masks(traced, tests), patience)


def _fault(rounds: Sequence[Round]) -> str:
    for each in rounds:
        if each.ending != "finished" or each.failures or each.uncollected:
            return each.account()
        if varied := sorted(each.outcomes.items() ^ rounds[0].outcomes.items()):
            return f"{varied[0][0]} changes its name or its result from run to run."
    return "" if "passed" in rounds[0].outcomes.values() else "pytest found no test to pass."


def _masks(traced: Round, tests: Iterable[str]) -> dict[str, dict[int, str]]:
    masks: dict[str, dict[int, int]] = {}
    for bit, test in enumerate(tests):
        for path, lines in traced.coverage.get(test, {}).items():
            in_file = masks.setdefault(path, {})
            for line in lines:
                in_file[line] = in_file.get(line, 0) | 1 << bit
    return {path: {n: f"{mask:x}" for n, mask in lines.items()} for path, lines in masks.items()}

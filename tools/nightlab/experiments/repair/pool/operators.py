"""The five ways to plant a bug in a function. All else in the file keeps its bytes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import libcst as cst
from libcst import matchers as m
from libcst.metadata import MetadataWrapper, PositionProvider

INVERT_IF = "func_pm_ctrl_invert_if"
SHUFFLE = "func_pm_ctrl_shuffle"
REMOVE_ASSIGN = "func_pm_remove_assign"
REMOVE_COND = "func_pm_remove_cond"
REMOVE_LOOP = "func_pm_remove_loop"

_ASSIGNMENT = m.Assign() | m.AugAssign() | m.AnnAssign(value=m.MatchIfTrue(bool))
_DOCSTRING = m.SimpleStatementLine([m.Expr(m.SimpleString() | m.ConcatenatedString())])
_APPLIES_TO: dict[str, Any] = {
    INVERT_IF: m.If(orelse=m.Else()),
    REMOVE_ASSIGN: m.SimpleStatementLine([_ASSIGNMENT]),
    REMOVE_COND: m.If(),
    REMOVE_LOOP: m.For() | m.While(),
}
RULES = (SHUFFLE, *_APPLIES_TO)


@dataclass(frozen=True)
class Site:
    rule: str
    node: cst.CSTNode
    lines: range

    def clashes(self, other: "Site") -> bool:
        """Whether one would swallow the other. A shuffle goes with any other rule."""
        if (self.rule == SHUFFLE) != (other.rule == SHUFFLE):
            return False
        return self.lines.start in other.lines or other.lines.start in self.lines


class SourceFile:
    def __init__(self, content: bytes, covered: Collection[int]) -> None:
        self._module, self._covered = cst.parse_module(content), covered
        wrapper = MetadataWrapper(self._module, unsafe_skip_copy=True)
        self._positions = wrapper.resolve(PositionProvider)
        functions = (node for node in self._positions if isinstance(node, cst.FunctionDef))
        self._functions = {self._lines(node).start: node for node in functions}

    def mutate(self, line: int, count: int, random: Random) -> tuple[list[str], bytes] | None:
        """Up to `count` mutations of the function defined at this line, and their rules."""
        function = self._functions[line]
        sites, chosen = list(self._sites(function)), list[Site]()
        while sites and len(chosen) < count:
            # By rule first, or assignments would crowd out the rest.
            rule = random.choice(sorted({site.rule for site in sites}))
            chosen.append(random.choice([site for site in sites if site.rule == rule]))
            sites = [site for site in sites if not site.clashes(chosen[-1])]
        if not chosen:
            return None
        rules = {site.node: site.rule for site in chosen}
        mutated = self._module.visit(_Mutator(function, rules, random)).bytes
        return sorted(rules.values()), mutated

    def _sites(self, function: cst.FunctionDef) -> Iterator[Site]:
        if isinstance(function.body, cst.IndentedBlock):
            movable = _after_docstring(function.body.body)
            if len(movable) > 1 and all(map(self._is_covered, movable)):
                yield Site(SHUFFLE, function.body, self._lines(function))
        for block in m.findall(function.body, m.IndentedBlock()):
            for node in filter(self._is_covered, cst.ensure_type(block, cst.IndentedBlock).body):
                rules = (rule for rule, shape in _APPLIES_TO.items() if m.matches(node, shape))
                yield from (Site(rule, node, self._lines(node)) for rule in rules)

    def _lines(self, node: cst.CSTNode) -> range:
        return range(self._positions[node].start.line, self._positions[node].end.line + 1)

    def _is_covered(self, node: cst.CSTNode) -> bool:
        return any(line in self._covered for line in self._lines(node))


class _Mutator(cst.CSTTransformer):
    def __init__(
        self, function: cst.FunctionDef, rules: Mapping[cst.CSTNode, str], random: Random
    ) -> None:
        self._within = {function, *m.findall(function, m.FunctionDef())}
        self._rules, self._random = rules, random

    def on_visit(self, node: cst.CSTNode) -> bool:
        return not isinstance(node, cst.FunctionDef) or node in self._within

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        rule, node = self._rules.get(original_node), updated_node
        if rule == INVERT_IF:
            otherwise = node.orelse.with_changes(body=node.body)
            return node.with_changes(body=node.orelse.body, orelse=otherwise)
        if rule == SHUFFLE:
            return node.with_changes(body=self._shuffled(node.body))
        return cst.RemoveFromParent() if rule else node

    def _shuffled(self, body: Sequence[cst.BaseStatement]) -> list[cst.BaseStatement]:
        movable = _after_docstring(body)
        moved = list(movable)
        while len(movable) > 1 and moved == movable:
            self._random.shuffle(moved)
        return [*body[: len(body) - len(movable)], *moved]


def _after_docstring(body: Sequence[cst.BaseStatement]) -> list[cst.BaseStatement]:
    return list(body[1:] if body and m.matches(body[0], _DOCSTRING) else body)

"""Making a Python script take its seed from the lab. Run by hand, it keeps the one that it had."""

import ast
import re
from collections.abc import Iterator

_SEEDING = re.compile(
    r"(manual_|set_(random_)?)?seed(_all|_everything)?|default_rng|Random(State)?|PRNGKey"
)
_SEED_NAME = re.compile(r"((random|rng|global|base)_)?seed", re.IGNORECASE)


def _name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _candidates(tree: ast.Module) -> Iterator[ast.expr | None]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and _SEEDING.fullmatch(_name(node.func)):
            yield from node.args[:1]
            yield from (each.value for each in node.keywords if each.arg == "seed")
        elif isinstance(node, ast.Call) and "--seed" in (getattr(x, "value", 0) for x in node.args):
            yield from (each.value for each in node.keywords if each.arg == "default")
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if _SEED_NAME.fullmatch(_name(target)):
                yield node.value


def _is_preamble(statement: ast.stmt) -> bool:
    is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    return is_future or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


def reseeded(script: bytes) -> bytes:
    """Unchanged if it has no hard-coded seed, or is no Python. Every other byte is kept."""
    mark, source = (script[:3], script[3:]) if script.startswith(b"\xef\xbb\xbf") else (b"", script)
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return script
    constants = (each for each in _candidates(tree) if isinstance(each, ast.Constant))
    seeds = {each: each.value for each in constants if type(each.value) is int}
    if not seeds:
        return script
    lines, least = source.splitlines(keepends=True), min(seeds.values())
    in_order = sorted(seeds, key=lambda seed: (seed.lineno, seed.col_offset))
    for seed in reversed(in_order):
        line, start, end = lines[seed.lineno - 1], seed.col_offset, seed.end_col_offset
        taken = b'int(os.environ.get("LAB_SEED", %d))' % least
        if apart := seeds[seed] - least:  # or a training set and a test set might become one
            taken = b"(%s + %d)" % (taken, apart)
        lines[seed.lineno - 1] = line[:start] + taken + line[end:]
    imports = (n for n in tree.body if isinstance(n, ast.Import) and n.lineno < in_order[0].lineno)
    if not any((each.name, each.asname) == ("os", None) for n in imports for each in n.names):
        first = next(each for each in tree.body if not _is_preamble(each))
        place = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
        lines.insert(place - 1, b"import os\r\n" if b"\r\n" in source else b"import os\n")
    return mark + b"".join(lines)

"""The YAML between a protocol's `---` lines, as plain values that know their lines."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from nightlab.contract.errors import LabError
from nightlab.protocol.validation import Keys, Place
from nightlab.record.strict_json import MAX_DEPTH, Json

MAX_CHARACTERS = 2**16
MAX_VALUES = 10_000

_TOO_MUCH = f"has more than {MAX_DEPTH} levels or {MAX_VALUES:,} values in its frontmatter."
_TITLE = re.compile(r"\s*(?:$|#|<!--.*-->\s*$)")
_TAG = "tag:yaml.org,2002:"
_JSON_TAGS = {_TAG + name for name in ("null", "bool", "int", "float", "str", "seq", "map")}
_BRACES = 'Quote a command that holds braces, as in "python train.py --seed {seed}".'
_HINTS = (
    (r":\s+>=", 'Quote the direction, as in `direction: ">="`: YAML gives a bare > a meaning.'),
    (r"\{(seed|out)\}|\$\{", _BRACES),
    (r"\t", "Indent and separate with spaces, not tabs."),
    (r"^\s*```", "Delete the Markdown fence."),
    (r"^\s*[\w -]+\uff1a", "Write a plain colon and a space after a key."),
    (r"""^[^{]*?:\s+[^"'{\[\s].*:(\s|$)""", "Quote a value that holds a colon."),
    (r":\s+[`@%*&!]", "Quote a value that starts with a symbol."),
    (r'".*\\', "Put text that holds a backslash in single quotes."),
    (r"^\s*\w+:\S", "Put a space after the colon."),
)


def read(lines: list[str], name: str) -> tuple[Json, Place, int]:
    """The frontmatter's values, their places, and the number of lines that it takes up."""
    start, end = _fences(lines, name)
    # Blank lines stand in for what comes before, so that YAML counts lines as the file does.
    text = "\n" * (start + 1) + "\n".join(lines[start + 1 : end]) + "\n"
    text = text.replace("\xa0", " ")  # as pasted from a web page
    if len(text) > MAX_CHARACTERS:
        raise LabError(f"has more than {MAX_CHARACTERS // 1024} KB of frontmatter.", name)
    if re.search(rf"(?:[\[{{]\s*){{{MAX_DEPTH}}}", text):  # the YAML scanner takes seconds on these
        raise LabError(_TOO_MUCH, name)
    key_lines: dict[Keys, int] = {(): start + 1}
    place = Place(name, key_lines)
    values = _load(text, place, key_lines)
    if not isinstance(values, dict):
        raise place.error("needs `key: value` lines between its first two `---` lines.")
    return values, place, end + 1


def _fences(lines: list[str], name: str) -> tuple[int, int]:
    start = next((index for index, line in enumerate(lines) if not _TITLE.match(line)), 0)
    if lines[start].strip() != "---":
        raise LabError("must start with a `---` line, then the frontmatter.", name, start + 1)
    for end in range(start + 1, len(lines)):
        if lines[end].rstrip() == "---":
            return start, end
    raise LabError("has no `---` line to close its frontmatter.", name, start + 1)


def _load(text: str, place: Place, key_lines: dict[Keys, int]) -> Any:
    yaml = YAML(typ="safe", pure=True)
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _survey(root, place, key_lines)
        return SafeConstructor(loader=yaml).construct_document(root)
    except MarkedYAMLError as error:
        raise _explained(error, text.split("\n"), place.file) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise LabError("holds a control character. Delete it.", place.file, line) from None
    except (YAMLError, ValueError, KeyError, RecursionError):
        raise place.error("has YAML that is nested too deeply, or an unreadable value.") from None


def _survey(node: Node, place: Place, key_lines: dict[Keys, int]) -> None:
    """Note each key's line, and refuse what JSON could not hold. Aliases count in full."""
    if len(place.keys) > MAX_DEPTH or len(key_lines) > MAX_VALUES:
        raise LabError(_TOO_MUCH, place.file, place.line)
    if node.tag in (_TAG + "timestamp", _TAG + "value"):
        node.tag = _TAG + "str"
    if node.tag not in _JSON_TAGS:
        raise place.error("starts with a YAML tag. Quote a value that starts with `!`.")
    for key, line, child in _children(node, place):
        below = place.at(key)
        first, key_lines[below.keys] = key_lines.get(below.keys), line
        if first is not None:
            raise below.error(f"is given twice, first on line {first}. Keep one.")
        _survey(child, below, key_lines)


def _children(node: Node, place: Place) -> list[tuple[str | int, int, Node]]:
    if isinstance(node, SequenceNode):
        return [(index, item.start_mark.line + 1, item) for index, item in enumerate(node.value)]
    if not isinstance(node, MappingNode):
        return []
    for key, _ in node.value:
        if not isinstance(key, ScalarNode):
            raise place.error(f"has a key that is not a word. {_BRACES}")
        if key.tag != _TAG + "merge":
            key.tag = _TAG + "str"
    return [(key.value, key.start_mark.line + 1, value) for key, value in node.value]


def _explained(error: MarkedYAMLError, lines: list[str], name: str) -> LabError:
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
    if re.search("quoted scalar|simple key|flow", str(error.context)):
        marks.append(marks.pop(0))  # what was left open began earlier than where that shows
    problem = f"is not valid YAML: {str(error.problem).strip()}."
    line = marks[0]
    hints = (
        (index, hint)
        for index in sorted(marks, reverse=True)
        for pattern, hint in _HINTS
        if index < len(lines) and re.search(pattern, lines[index][:500])
    )
    line, hint = next(hints, (line, "Check the indentation, quotes and brackets near this line."))
    return LabError(f"{problem} {hint}", name, line + 1)

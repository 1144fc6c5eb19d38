"""Adding to a protocol's `trial:`, and leaving every other line as the owner wrote it."""

import io

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from nightlab.contract import layout
from nightlab.protocol import frontmatter
from nightlab.record.strict_json import Json


def merged(*grants: Json) -> Json:
    """Lists are joined, and of anything else the last counts."""
    whole: Json = {}
    for key, value in (item for each in grants for item in each.items()):
        whole[key] = (
            list(dict.fromkeys([*whole.get(key, ()), *value])) if isinstance(value, list) else value
        )
    return whole


def _on_one_line(value: object) -> object:
    if not isinstance(value, list):
        return value
    listed = CommentedSeq(value)
    listed.fa.set_flow_style()
    return listed


def with_grants(text: str, grants: Json) -> str:
    lines = text.split("\n")
    values, place, taken = frontmatter.read(lines, layout.PROTOCOL)
    start = end = taken - 1
    if "trial" in values:
        start = place.lines["trial",] - 1
        later = (
            line - 1 for keys, line in place.lines.items() if len(keys) == 1 and line - 1 > start
        )
        end = min(later, default=end)
        while not lines[end - 1].split("#")[0].strip():  # these lead in to the next key
            end -= 1
    yaml, written = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 2**20
    block = yaml.load("\n".join(lines[start:end])) or {"trial": None}
    block["trial"] = block["trial"] or {}
    block["trial"].update({key: _on_one_line(value) for key, value in grants.items()})
    yaml.dump(block, written)
    return "\n".join([*lines[:start], written.getvalue().rstrip("\n"), *lines[end:]])

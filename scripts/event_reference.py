"""Rewrites the table of events in docs/format.md from their classes. A test fails when it is stale.

tools/.venv/bin/python scripts/event_reference.py
"""

import json
import re
from pathlib import Path

from nightlab.contract.data_schemas import Schema, data_schema
from nightlab.contract.events.base import EventData
from nightlab.experiments.registry import event_kinds

PAGE = Path(__file__).parents[1] / "docs/format.md"
TABLE = re.compile(r"(?s)(?<=event_reference.py -->\n).*?(?=<!-- End)")


def key_words(key: str, schema: Schema) -> str:
    choices = [f"`{choice}`" for choice in schema.get("enum", ())]
    meaning = schema.get("description", "").removesuffix(".")
    meaning = meaning[:1].lower() + meaning[1:]
    default = f"`{json.dumps(schema['default'])}` if absent" if schema.get("default") else ""
    notes = "; ".join(filter(None, [meaning, ", ".join(choices), default]))
    return f"`{key}`{'?' * ('default' in schema)}" + (f" ({notes})" if notes else "")


def row(name: str, kind: type[EventData]) -> str:
    schema = data_schema(kind)
    keys = ", ".join(key_words(*each) for each in schema.get("properties", {}).items())
    held = keys or ("Nothing more" if "properties" in schema else "Anything")
    return f"| {name} | {schema['description']} | {held} |\n"


def page() -> str:
    rows = ["\n| Type | Meaning | `data` holds |\n|---|---|---|\n"]
    for kind in event_kinds():
        name = f"`{kind.TYPE}`"
        rows.append(row(name if kind.FEED == "activity" else f"{name} ({kind.FEED})", kind))
        for mark, variant in kind.VARIANTS.items():
            rows.append(row(f"{name}, with `{mark}`" if mark else f"{name}, otherwise", variant))
    return TABLE.sub(lambda _: "".join(rows) + "\n", PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())

"""The generated files that publish the format, and whether they have drifted from the code."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import FORMAT
from nightlab.contract.manifest import manifest
from nightlab.contract.schemas import SCHEMAS, event_schema
from nightlab.experiments import registry
from nightlab.protocol.plan import plan_schema
from nightlab.record import files, strict_json
from nightlab.record.view import View
from nightlab.template import base


@cache
def _documents() -> dict[str, object]:
    kinds = registry.event_kinds()
    schemas = {**SCHEMAS, "event": event_schema(kinds), "plan": plan_schema()}
    return {
        layout.MANIFEST: manifest(kinds),
        **{f"{layout.SCHEMAS}/{name}.json": schema for name, schema in schemas.items()},
    }


def generated() -> dict[str, bytes]:
    return {path: strict_json.pretty(document).encode() for path, document in _documents().items()}


def sync(root: Path) -> list[str]:
    """Write them all, and return their paths."""
    contents = generated()
    files.replace_all({root / path: content for path, content in contents.items()}, durable=False)
    return list(contents)


def problems(root: Path) -> Iterator[str]:
    for path, expected in _documents().items():
        try:
            found = strict_json.parse(files.read_text(root / path, path), path)
        except LabError:
            found = None
        if found != expected and not _is_as_released(root, path, found):
            yield f"{path}: is missing, or is not what this lab writes. Run `lab format sync`."


def _is_as_released(root: Path, path: str, found: object) -> bool:
    """A release's own files hold good until a newer lab adds to the feed."""
    then = base.released().get(path)
    if then is None or found != json.loads(then):
        return False
    record = View(root)
    return not record.started or record.state["format"] != FORMAT

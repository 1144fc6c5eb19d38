"""The generated files that publish the format, and whether they have drifted from the code."""

from collections.abc import Iterator
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.manifest import manifest
from nightlab.contract.schemas import SCHEMAS
from nightlab.protocol.plan import plan_schema
from nightlab.record import files, strict_json


def _documents() -> dict[str, object]:
    schemas = {**SCHEMAS, "plan": plan_schema()}
    return {
        layout.MANIFEST: manifest(),
        **{f"{layout.SCHEMAS}/{name}.json": schema for name, schema in schemas.items()},
    }


def sync(root: Path) -> list[str]:
    """Write them all, and return their paths."""
    documents = _documents()
    for path, document in documents.items():
        files.replace(root / path, strict_json.pretty(document).encode(), durable=False)
    return list(documents)


def problems(root: Path) -> Iterator[str]:
    for path, expected in _documents().items():
        try:
            found = strict_json.parse(files.read_text(root / path, path), path)
        except LabError:
            found = None
        if found != expected:
            yield f"{path}: is missing, or is not what this lab writes. Run `lab format sync`."

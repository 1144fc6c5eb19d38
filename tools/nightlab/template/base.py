"""The template as a project last took it. What differs from that is the owner's edit."""

from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import FORMAT
from nightlab.record import files, strict_json
from nightlab.record.view import refuse_newer

Texts = dict[str, bytes]
"""Each file's content, by its path."""

_RELEASE = Path(__file__).with_name("release-1.5.json")


def released() -> Texts:
    """What release 1.5 put into a project, which noted no base. It has the generated files too."""
    return _parse(_RELEASE, _RELEASE.name)


def read(root: Path) -> Texts | None:
    path = root / layout.TEMPLATE_BASE
    return _parse(path, layout.TEMPLATE_BASE) if path.exists() else None


def _parse(path: Path, name: str) -> Texts:
    text = files.read_text(path, name)
    refuse_newer(text.encode(), name)
    try:
        return {
            key: value.encode() for key, value in strict_json.parse(text, name)["files"].items()
        }
    except (LabError, KeyError, TypeError, AttributeError, UnicodeError):
        raise LabError(f"is not as the lab wrote it. Run `git restore {name}`.", name) from None


def encode(texts: Texts) -> bytes:
    held = {path: texts[path].decode() for path in sorted(texts)}
    return strict_json.pretty({"format": FORMAT, "files": held}).encode()

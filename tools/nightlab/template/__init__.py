"""The files that make a folder a project. A wheel carries them; a checkout is the template."""

import sys
from pathlib import Path

from nightlab.contract import layout
from nightlab.record import files
from nightlab.record.git import Git
from nightlab.template import base
from nightlab.template.base import Texts

SHIPPED = (
    layout.PROTOCOL, layout.REDACT, layout.CONF, layout.SETTINGS, ".claude/commands",
    ".claude/prompts", ".gitattributes", ".gitignore", "loop.sh", "tools/lab",
)  # fmt: skip
FILES = (*SHIPPED, layout.LAB_SETTINGS, layout.TEMPLATE_BASE)
SCRIPTS = ("loop.sh", "tools/lab")
GIT_LISTS = (".gitattributes", ".gitignore")
_OUR_HOOK = b"hook session-start"

_PACKAGE = Path(__file__).parents[1]
ROOT = _PACKAGE / "_template" if (_PACKAGE / "_template").is_dir() else _PACKAGE.parent.parent
EXAMPLES = ROOT / "examples"


def _shipped() -> Texts:
    places = (ROOT / name for name in SHIPPED)
    found = (path for place in places for path in (place, *sorted(place.glob("[!.]*"))))
    return {p.relative_to(ROOT).as_posix(): p.read_bytes() for p in found if p.is_file()}


def copy_into(target: Path) -> list[str]:
    """Add the template's files, and overwrite nothing. Returns those that were there and differ."""
    was_project = any((target / name).exists() for name in (layout.MANIFEST, layout.CONF))
    kept, added, current = [], Texts(), Texts()
    for name, content in _shipped().items():
        path = layout.LAB_SETTINGS if name == layout.SETTINGS and _has_own(target) else name
        if not (target / path).exists():
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            (target / path).write_bytes(content)
            added[path] = content
            if path in SCRIPTS:
                (target / path).chmod(0o755)
        elif path in GIT_LISTS:
            files.add_missing_lines(target / path, content.splitlines())
        elif (target / path).read_bytes() != content:
            kept.append(path)
        elif path != layout.PROTOCOL:
            current[path] = content
    added.pop(layout.PROTOCOL, None)
    if added:
        before = last_taken(target) if was_project else latest(target)
        taken = base.encode(before | current | added)
        files.replace(target / layout.TEMPLATE_BASE, taken, durable=False)
    return kept


def latest(root: Path) -> Texts:
    """This lab's template, as it belongs in a project."""
    return _placed(_shipped(), root)


def last_taken(root: Path) -> Texts:
    """The template from which a project's files descend."""
    return base.read(root) or _placed(base.released(), root)


def _placed(texts: Texts, root: Path) -> Texts:
    """The protocol is left out: once it is written, it is all the owner's."""
    wanted = set(SHIPPED) - {layout.PROTOCOL}
    placed = {path: content for path, content in texts.items() if layout.within(path, wanted)}
    if (root / layout.LAB_SETTINGS).exists():
        placed[layout.LAB_SETTINGS] = placed[layout.SETTINGS]
        if _has_own(root):
            del placed[layout.SETTINGS]
    return placed


def _has_own(root: Path) -> bool:
    """An owner's own settings for Claude Code stay theirs, and the lab's go beside them."""
    file = root / layout.SETTINGS
    return file.exists() and _OUR_HOOK not in file.read_bytes()


def note_python(git: Git) -> None:
    """tools/lab falls back on the lab that made or upgraded the project, if none is on PATH."""
    files.replace(git.private / "python", f"{sys.executable}\n".encode(), durable=False)

"""The files that make a folder a project. A wheel carries them; a checkout is the template."""

import shutil
from pathlib import Path

from nightlab.contract import layout

SHIPPED = (
    layout.PROTOCOL, layout.REDACT, layout.CONF, layout.SETTINGS, ".claude/commands",
    ".claude/prompts", ".gitattributes", ".gitignore", "loop.sh", "tools/lab",
)  # fmt: skip
FILES = (*SHIPPED, layout.LAB_SETTINGS)
_SCRIPTS = ("loop.sh", "tools/lab")
_LISTS = (".gitattributes", ".gitignore")
_OUR_HOOK = b"hook session-start"

_PACKAGE = Path(__file__).parents[1]
ROOT = _PACKAGE / "_template" if (_PACKAGE / "_template").is_dir() else _PACKAGE.parent.parent
EXAMPLES = ROOT / "examples"


def copy_into(target: Path) -> list[str]:
    """Add the template's files, and overwrite nothing. Returns those that were there and differ."""
    kept = []
    for name in SHIPPED:
        for source in sorted((ROOT / name).glob("*")) or [ROOT / name]:
            path = _place(source.relative_to(ROOT).as_posix(), target)
            if not (target / path).exists():
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target / path)
                if path in _SCRIPTS:
                    (target / path).chmod(0o755)
            elif path in _LISTS:
                add_missing_lines(target / path, source.read_bytes().splitlines())
            elif (target / path).read_bytes() != source.read_bytes():
                kept.append(path)
    return kept


def _place(path: str, target: Path) -> str:
    """An owner's own settings for Claude Code stay theirs, and the lab's go beside them."""
    file = target / path
    theirs = path == layout.SETTINGS and file.exists() and _OUR_HOOK not in file.read_bytes()
    return layout.LAB_SETTINGS if theirs else path


def add_missing_lines(target: Path, lines: list[bytes]) -> None:
    present = {line.strip() for line in target.read_bytes().splitlines()}
    missing = [line for line in lines if line and line not in present]
    if any(not line.startswith(b"#") for line in missing):
        with target.open("ab") as file:
            file.write(b"\n" + b"".join(line + b"\n" for line in missing))

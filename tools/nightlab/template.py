"""The files that make a folder a project. A wheel carries them; a checkout is itself the template."""

import shutil
from pathlib import Path

from nightlab.contract import layout

FILES = (
    layout.PROTOCOL, layout.REDACT, layout.CONF, layout.SETTINGS, ".claude/commands",
    ".claude/prompts", ".gitattributes", ".gitignore", "loop.sh", "tools/lab",
)  # fmt: skip
_SCRIPTS = ("loop.sh", "tools/lab")
_LISTS = (".gitattributes", ".gitignore")

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "_template" if (_PACKAGE / "_template").is_dir() else _PACKAGE.parent.parent
EXAMPLES = ROOT / "examples"


def copy_into(target: Path) -> list[str]:
    """Add the template's files, and overwrite nothing. Returns those that were already there."""
    kept = []
    for name in FILES:
        for source in sorted((ROOT / name).glob("*")) or [ROOT / name]:
            path = source.relative_to(ROOT).as_posix()
            if not (target / path).exists():
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target / path)
                if path in _SCRIPTS:
                    (target / path).chmod(0o755)
            elif path in _LISTS:
                _add_missing_lines(source, target / path)
            else:
                kept.append(path)
    return kept


def _add_missing_lines(source: Path, target: Path) -> None:
    present = {line.strip() for line in target.read_bytes().splitlines()}
    if missing := [
        line for line in source.read_bytes().splitlines() if line and line not in present
    ]:
        with target.open("ab") as file:
            file.write(b"\n" + b"".join(line + b"\n" for line in missing))

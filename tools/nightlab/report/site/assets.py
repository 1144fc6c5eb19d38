"""The page's own files, which are the same for every project."""

from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).with_name("static")


@cache
def read() -> dict[str, bytes]:
    paths = sorted(path for path in _FOLDER.rglob("*") if path.is_file())
    return {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in paths}

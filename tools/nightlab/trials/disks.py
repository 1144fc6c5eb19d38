"""Whether a disk is full, and what fills it."""

import errno
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

FULL_BYTES = 2**20
IS_FULL = "the disk is full"
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|Out of diskspace")


def free(place: Path) -> int:
    """Of the disk that holds it, or would once it is made."""
    return shutil.disk_usage(next(p for p in (place, *place.parents) if p.exists())).free


def any_full(places: Iterable[Path]) -> bool:
    return any(free(place) < FULL_BYTES for place in places)


def said_in(output: str) -> bool:
    return bool(_NO_ROOM.search(output))


def is_cause_of(error: BaseException) -> bool:
    """Git and the sandbox say so only in words."""
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or said_in(str(error))


def size(folder: Path) -> int:
    paths = (Path(inner, name) for inner, _, names in os.walk(folder) for name in names)
    return sum(path.lstat().st_size for path in paths)


def amount(count: float) -> str:
    unit, scale = ("GB", 2**30) if count >= 2**30 else ("MB", 2**20)
    return f"{count / scale:.1f} {unit}"

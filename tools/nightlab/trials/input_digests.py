"""Digests of what trials can read and git does not hold: granted paths, and git-ignored files."""

import hashlib
import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from nightlab.contract import layout
from nightlab.record import code, files
from nightlab.record.store import Record
from nightlab.trials.tree import installed

MOST_FILES = 200_000
HASHED_BYTES = 128 * 2**20
"""Of one input, smallest files first. The rest are known by their size and time of last change."""

_OF_NO_FILES = hashlib.sha256().hexdigest()[:16]
_NEVER_READ = re.compile(r"\.git|\.idea|\.vscode|\.ipynb_checkpoints|.*(?:\.sw[nop]|\.pyc|~)")
_LOOPS_OWN_LOG = re.compile(r"nohup\.out|[^/]*\.log")


def of(
    record: Record, granted: Mapping[str, Path], left_out: Collection[Path]
) -> dict[str, str | None]:
    """By its name in the protocol, or by its top folder in the project. None if it has too many."""
    root, places = record.root.resolve(), defaultdict(list)
    for name, path in granted.items():
        if not path.is_relative_to(root):
            places[name].append(path)
    for name in code.shown_through(record):
        log = _LOOPS_OWN_LOG.fullmatch(name) and root / name not in granted.values()
        idle = log or any(map(_NEVER_READ.fullmatch, name.split("/")))
        if not (idle or layout.within(name, layout.CONTROLS)):
            places[name.partition("/")[0]].append(root / name)
    skipped = {os.path.realpath(path) for path in (root, *left_out)}
    digests = {name: _digest(paths, skipped, root) for name, paths in sorted(places.items())}
    return {name: digest for name, digest in digests.items() if digest != _OF_NO_FILES}


def _digest(paths: Sequence[Path], skipped: Collection[str], root: Path) -> str | None:
    every = (each for path in paths for each in _walk(path, skipped, own=path.is_relative_to(root)))
    if len(found := list(islice(every, MOST_FILES + 1))) > MOST_FILES:
        return None
    digest, room = hashlib.sha256(), HASHED_BYTES
    for name, path, status in sorted(found, key=lambda each: (each[2].st_size, each[0])):
        room -= status.st_size
        digest.update(ascii((name, _content(path, status, hashed=room >= 0))).encode())
    return digest.hexdigest()[:16]


def _walk(
    top: Path, skipped: Collection[str], *, own: bool
) -> Iterator[tuple[str, str, os.stat_result]]:
    """A virtualenv that is the project's `own` counts as one file."""
    waiting = [(top.name, os.path.realpath(top))]
    while waiting:
        name, path = waiting.pop()
        try:
            status = os.lstat(path)
            is_folder = stat.S_ISDIR(status.st_mode) and not (
                own and os.path.exists(f"{path}/pyvenv.cfg")
            )
            inside = os.listdir(path) if is_folder else []
        except OSError:
            continue  # a trial cannot read it either
        if path not in skipped:
            yield from () if is_folder else [(name, path, status)]
            read = (n for n in inside if n not in code.NOISE and not _NEVER_READ.fullmatch(n))
            waiting += ((f"{name}/{each}", os.path.join(path, each)) for each in read)


def _content(path: str, status: os.stat_result, *, hashed: bool) -> object:
    try:
        if stat.S_ISLNK(status.st_mode):
            return os.readlink(path)
        if stat.S_ISDIR(status.st_mode):
            return installed(Path(path))  # a virtualenv, whose files differ in every clone
        if stat.S_ISREG(status.st_mode):
            return files.sha256_of(Path(path)) if hashed else (status.st_size, status.st_mtime_ns)
    except OSError:
        return "unreadable"
    return "special"

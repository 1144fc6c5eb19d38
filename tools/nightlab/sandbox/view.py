"""What every command may read: the system's folders, and the installations its programs need."""

import os
import pwd
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

SYSTEM = tuple(
    Path("/", name)
    for name in (
        *("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc", "opt"),
        *("nix/store", "gnu/store", "var/lib/ca-certificates", "sys/devices/system"),
    )
)
PROGRAM_FOLDERS = ("bin", "sbin", "condabin")
# A folder that holds one of these is an installation and nothing else, so all of it is shown.
MARKS = ("pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "include/node", "Cellar", "pkg/tool")
# Of any other folder, which may be someone's project, only these go with its `bin`.
SUPPORT_FOLDERS = ("lib", "lib64", "libexec", "include", "share")
MAX_LINKS = 10


def installations(path_variable: str) -> list[Path]:
    """What the programs on this PATH and the lab's interpreter need, beyond `SYSTEM`.

    None lies within another, and none is a folder that holds other things too, such as the home.
    """
    folders = [Path(os.path.normpath(entry)) for entry in path_variable.split(os.pathsep)]
    stamped = [(f, f.stat().st_mtime_ns) for f in folders if f.is_absolute() and os.path.isdir(f)]
    return list(_installations(tuple(stamped), homes()))


def homes() -> frozenset[Path]:
    """The folder that HOME names and the account's own, which may differ."""
    names = [os.path.expanduser("~")]
    try:
        names.append(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:  # a container's user may have no account
        names.append("/home")
    return frozenset(Path(form) for name in names for form in (name, os.path.realpath(name)))


@lru_cache(maxsize=16)
def _installations(stamped: tuple[tuple[Path, int], ...], homes: frozenset[Path]) -> list[Path]:
    finder = _Finder(homes)
    finder.add_steps(_steps(sys.executable))
    finder.add(Path(sys.prefix), Path(sys.base_prefix))
    return _outermost(finder.found.union(*(_needs_of(*each, homes) for each in stamped)))


@lru_cache(maxsize=128)
def _needs_of(folder: Path, changed_at: int, homes: frozenset[Path]) -> frozenset[Path]:
    finder = _Finder(homes)
    finder.add_folder(folder)
    finder.add_steps(_linked_from(str(folder), changed_at))
    return frozenset(finder.found)


@lru_cache(maxsize=128)
def _linked_from(folder: str, _changed_at: int) -> frozenset[str]:
    """Reading /usr/bin takes longer than a launch, so it is redone only when that changes."""
    return frozenset(step for link in _links_in(folder) for step in _steps(link))


class _Finder:
    def __init__(self, homes: frozenset[Path]) -> None:
        self.found: set[Path] = set()
        self._system, self._private = _prefixes(SYSTEM), _prefixes(homes_within_system(homes))
        self._seen: set[Path] = set()
        personal = (".local/share", ".local/state", ".config", ".cache", ".ssh")
        shared = ("/tmp", "/var/tmp", "/var/run", "/run", "/dev/shm", "/proc")
        mixed = [home / name for home in homes for name in personal]
        mixed += map(Path, (*shared, tempfile.gettempdir()))
        self._too_wide = {wide for folder in mixed for wide in (folder, *folder.parents)}

    def add(self, *paths: Path) -> None:
        for path in paths:
            if os.path.exists(path) and not self._is_too_wide(path):
                self.found.update(p for p in (path, path.resolve()) if not self._is_system(p))

    def add_folder(self, folder: Path) -> None:
        """A folder of programs, with the installation that it belongs to."""
        if folder in self._seen:
            return
        self._seen.add(folder)
        self.add(folder)
        prefix = folder.parent
        if self._is_too_wide(prefix):
            return
        if folder.name == "shims" or (folder.name, prefix.name) == (".bin", "node_modules"):
            self.add(prefix)
        elif folder.name in PROGRAM_FOLDERS:
            marked = any(any(prefix.glob(mark)) for mark in MARKS)
            self.add(*([prefix] if marked else [prefix / name for name in SUPPORT_FOLDERS]))
            if os.path.exists(prefix / "pyvenv.cfg"):
                self._add_base_python(prefix)

    def add_steps(self, steps: Iterable[str]) -> None:
        """Every step from a link to the program itself has to be visible.

        They are strings, since /usr/bin has a thousand, and `pathlib` is slow.
        """
        folders = set()
        for step in steps:
            before, modules, _ = step.partition("/node_modules/")
            if modules:
                self.add(Path(before + modules))
            elif os.path.basename(folder := os.path.dirname(step)) in PROGRAM_FOLDERS:
                folders.add(folder)
            elif not self._is_system(step):
                self.add(Path(step))
        for folder in folders:
            self.add_folder(Path(folder))

    def _add_base_python(self, venv: Path) -> None:
        self.add_steps(_steps(f"{venv}/bin/python"))
        # A venv made with --copies has no link to follow.
        for line in (venv / "pyvenv.cfg").read_text(errors="replace").splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "home" and os.path.isabs(value.strip()):
                self.add_folder(Path(value.strip()))

    def _is_too_wide(self, path: Path) -> bool:
        return not self._too_wide.isdisjoint((path, Path(os.path.realpath(path))))

    def _is_system(self, path: Path | str) -> bool:
        return f"{path}/".startswith(self._system) and not f"{path}/".startswith(self._private)


def homes_within_system(homes: Iterable[Path]) -> list[Path]:
    """Such as /opt/me or /usr/home/me. A service account's may be /usr/sbin, which is no home."""
    return [
        home
        for home in homes
        if f"{home.parent}/".startswith(_prefixes(SYSTEM)) and home.name not in PROGRAM_FOLDERS
    ]


def _links_in(folder: str) -> list[str]:
    """Those that lead out of it."""
    try:
        with os.scandir(folder) as entries:
            return [e.path for e in entries if e.is_symlink() and "/" in os.readlink(e)]
    except PermissionError:
        return []


def _steps(program: str) -> Iterator[str]:
    if not (os.path.isfile(program) and os.access(program, os.X_OK)):
        return
    yield program
    for _ in range(MAX_LINKS):
        if not os.path.islink(program):
            return
        target = os.readlink(program)
        folder = "" if os.path.isabs(target) else os.path.realpath(os.path.dirname(program))
        program = os.path.normpath(os.path.join(folder, target))
        yield program


def _prefixes(folders: Iterable[Path]) -> tuple[str, ...]:
    return tuple(f"{folder}/" for folder in folders)


def _outermost(paths: set[Path]) -> list[Path]:
    return sorted(path for path in paths if paths.isdisjoint(path.parents))

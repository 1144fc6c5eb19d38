"""Getting a repository from a folder, a git URL or an sdist."""

import os
import re
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.experiments.repair.pool import trees
from nightlab.experiments.repair.pool.folder import Origin
from nightlab.experiments.repair.pool.trees import Tree

MAX_BYTES = 100 * 2**20
CLONE_SECONDS = 600

_URL = re.compile(r"(https?|ssh|git|file)://.+|\w[\w.-]*@[\w.-]+:.+")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_ARCHIVE_ENDING = re.compile(r"\.(git|zip|tgz|tar(\.\w+)?)$")


@dataclass(frozen=True)
class FetchedRepository:
    origin: Origin
    tree: Tree


def fetch(source: str, cwd: Path) -> FetchedRepository:
    """Where there is no commit, as in an sdist, the start of the tree's digest stands for one."""
    path, commit = (cwd / os.path.expanduser(source)).resolve(), None
    with tempfile.TemporaryDirectory(prefix="nightlab-source-") as scratch:
        if _URL.fullmatch(source):
            url, _, revision = source.partition("#")
            name, commit = re.split("[/:]", url.rstrip("/"))[-1], _clone(url, revision, scratch)
            tree = _read(Path(scratch), name)
        elif path.is_dir():
            name, tree = path.name, _read(path, source)
        elif path.is_file():
            name, tree = path.name, _read(_unpack(path, Path(scratch)), source)
        else:
            raise LabError("is not a folder, an sdist or a git URL.", source)
    name = re.sub(r"[^\w.-]+", "-", _ARCHIVE_ENDING.sub("", name)).strip(".") or "repository"
    digest = trees.digest(tree)
    return FetchedRepository(Origin(name, commit or digest[:40], digest), tree)


def _read(folder: Path, name: str) -> Tree:
    _require_small(((folder / path).stat().st_size for path in trees.plain_files(folder)), name)
    tree = trees.read(folder)
    if not any(map(trees.looks_like_source, tree)):
        raise LabError("holds no Python source to plant a bug in.", name)
    return tree


def _require_small(sizes: Iterable[int], name: object) -> None:
    total = 0
    for size in sizes:
        if (total := total + size) > MAX_BYTES:
            limit = f"{MAX_BYTES // 2**20} MB"
            raise LabError(f"is over the limit of {limit}. Use a copy without its data.", str(name))


def _clone(url: str, revision: str, folder: str) -> str:
    inherited = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    for arguments in (
        ["init", "--quiet"],
        ["fetch", "--quiet", "--depth=1", "--", url, revision or "HEAD"],
        ["-c", "core.autocrlf=false", "checkout", "--quiet", "--detach", "FETCH_HEAD"],
        ["rev-parse", "HEAD"],
    ):
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=folder,
                env=inherited | {"GIT_TERMINAL_PROMPT": "0"},
                capture_output=True,
                check=True,
                timeout=CLONE_SECONDS,
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            cause = (error.stderr or b"it took too long").decode(errors="replace").strip()
            raise LabError(_CREDENTIALS.sub("", f"git cannot fetch {url}: {cause}")) from None
    return done.stdout.decode()[:40]


def _extract(tarred: tarfile.TarFile, folder: Path) -> None:
    """Plain files alone. tarfile's own filter came only with Python 3.11.4."""
    for member in tarred:
        if ".." in Path(member.name).parts or member.name.startswith("/"):
            raise tarfile.TarError(member.name)
        if member.isfile() and (file := tarred.extractfile(member)):
            trees.write({member.name: file.read()}, folder)


def _unpack(archive: Path, folder: Path) -> Path:
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                _require_small((member.file_size for member in zipped.infolist()), archive)
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tarred:
                _require_small((member.size for member in tarred), archive)
                _extract(tarred, folder)
    # zipfile raises RuntimeError for a password, and for a compression that it lacks.
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise LabError("is not a sound .tar.gz or .zip. Download it again.", archive) from None
    entries = [entry for entry in folder.iterdir() if entry.name != "__MACOSX"]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder

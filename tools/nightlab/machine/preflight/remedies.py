"""From what a failed trial printed to the line of the protocol that would fix it."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nightlab.protocol import granting
from nightlab.protocol.settings import Grants
from nightlab.protocol.spelling import folded
from nightlab.record.strict_json import Json
from nightlab.trials.workspace import granted

_NO_NETWORK = re.compile(
    "Network is unreachable|Temporary failure in name resolution|Name or service not known|"
    "Could not resolve host|Connection refused|Failed to connect|ENETUNREACH|EAI_AGAIN|dns error"
)
_NO_GPU = re.compile(
    "no NVIDIA driver|no CUDA GPUs|no CUDA-capable device|CUDA is not available|"
    "CUDA_ERROR_NO_DEVICE|NVIDIA-SMI has failed",
    re.IGNORECASE,
)
_NOT_THERE = re.compile("No such file|not found|not exist|nonexistent|cannot open", re.IGNORECASE)
_READ_ONLY = "Read-only file system"
_PATH = re.compile(
    r"""['"`\u2018]([^'"`\u2019\n]+)['"`\u2019]  # quoted
    | ([\w.-]*/[^\s:'"`,)]+ | [^\s:]+(?=:\ Read-only))""",
    re.VERBOSE,
)
_UNSET = re.compile(r"KeyError: '([A-Z][A-Z\d_]+)'|\b([A-Z]\w+): (?:unbound variable|parameter n)")
_NO_KEY = re.compile(r"KeyError: '([^']+)'")
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_NO_MODULE = re.compile(r"No module named '?(\w+)")
_NO_PYTHON = re.compile(r"\bpython: (?:command )?not found")
_UV_RUN = re.compile(r"\buv run\b(?![^;&|]* --no-sync)")
_UV_FAILED = re.compile(r"(?m)^ *(?:error:|\N{MULTIPLICATION SIGN}) (?:[Ff]ailed to|No solution)")


class Remedy(NamedTuple):
    text: str
    grant: tuple[str, tuple[str, ...] | int] | None = None
    """A key of `trial:`, which only the owner may change, and its new value."""


def _grant(cause: str, key: str, value: tuple[str, ...] | int) -> Remedy:
    typed = f"[{', '.join(value)}]" if isinstance(value, tuple) else str(value).lower()
    return Remedy(f"{cause} Under `trial:`, add `{key}: {typed}`.", (key, value))


def grants_of(found: Iterable[Remedy]) -> Json:
    given = (each.grant for each in found if each.grant)
    return granting.merged(*({k: list(v) if isinstance(v, tuple) else v} for k, v in given))


def for_output(
    output: str, command: str, grants: Grants, root: Path, variables: Mapping[str, str],
    secrets: Sequence[Path],
) -> list[Remedy]:  # fmt: skip
    """`variables` are those that the owner has, and that the trial was not given."""
    if _UV_RUN.search(command) and _UV_FAILED.search(output):
        text = "`uv run` found no .venv, and a trial cannot make one. Run `uv sync` first."
        return [Remedy(text)]  # alone: the network and the writes that it lacked are no remedy
    found = [*_for_paths(output, grants, root, secrets), *_for_variables(output, grants, variables)]
    found += _for_python(output, grants, root, variables)
    if not grants.network and _NO_NETWORK.search(output):
        found.append(_grant("It has no network.", "network", True))
    if not grants.gpus and _NO_GPU.search(output):
        found.append(_grant("It has no GPU.", "gpus", 1))
    return list(dict.fromkeys(found))


def for_columns(output: str, columns: Collection[str]) -> Iterator[Remedy]:
    """The columns that `data` names reach a trial as the protocol spells them."""
    for key in _NO_KEY.findall(output):
        for column in columns:
            if key != column and folded(key) == folded(column):
                yield Remedy(f"Its rows call that column `{column}`.")


def place_of_crash(output: str, root: Path) -> str | None:
    """The innermost frame of a Python traceback that lies in the project, as `file:line`."""
    frames = ((root / name, line) for name, line in reversed(_FRAME.findall(output)))
    own = (f for f in frames if f[0].is_relative_to(root) and "site-packages" not in f[0].parts)
    return next((f"{path.relative_to(root)}:{line}" for path, line in own if path.is_file()), None)


def _has_module(folder: Path, names: Iterable[str]) -> bool:
    return any(os.path.exists(folder / f"{name}{end}") for name in names for end in ("", ".py"))


def _for_python(
    output: str, grants: Grants, root: Path, variables: Mapping[str, str]
) -> Iterator[Remedy]:
    search_path = [
        root / each for each in variables.get("PYTHONPATH", "").split(os.pathsep) if each
    ]
    if _NO_PYTHON.search(output) and shutil.which("python3"):
        yield Remedy("No `python` is on your PATH. Write `python3`, or activate your virtualenv.")
    for name in _NO_MODULE.findall(output):
        if folder := next((each for each in search_path if _has_module(each, [name])), None):
            yield from _for_search_path(name, Path(os.path.normpath(folder)), grants, root)
        elif own := next((each for each in (f"{name}.py", name) if (root / each).exists()), None):
            yield _commit_it(own)
        else:
            yield Remedy(
                f"If {name} is your own, put it in the project and commit it. If it is a package, "
                "activate a virtualenv that has it."
            )


def _for_search_path(module: str, folder: Path, grants: Grants, root: Path) -> Iterator[Remedy]:
    if folder.is_relative_to(root):
        yield _commit_it(module)
    if not any(map(folder.is_relative_to, [root, *granted(grants.read, root)])):
        yield _for_a_read(folder, grants)


def _commit_it(name: str) -> Remedy:
    return Remedy(f"Trials see only what is committed. If {name} is not, `git add` and commit it.")


def _pass_on(cause: str, names: Sequence[str], grants: Grants) -> Remedy:
    return _grant(cause, "env", (*grants.env, *names))


def _for_variables(output: str, grants: Grants, variables: Mapping[str, str]) -> Iterator[Remedy]:
    missed = {name for match in _UNSET.findall(output) for name in match if name}
    mentioned = variables.keys() & re.findall(r"\b[A-Z][A-Z0-9]*_\w+", output)
    if names := sorted(n for n in (missed | mentioned) - {*grants.env} if not n.startswith("LAB_")):
        yield _pass_on(f"It was not given {', '.join(names)}.", names, grants)


def _for_paths(
    output: str, grants: Grants, root: Path, secrets: Sequence[Path]
) -> Iterator[Remedy]:
    readable = [root, *granted([*grants.read, *grants.write], root)]
    for line in output.splitlines():
        paths = [Path(os.path.normpath(root / (a or b))) for a, b in _PATH.findall(line)]
        if paths and _READ_ONLY in line:
            yield _for_a_write(paths[-1], grants, root)
        for path in paths if _NOT_THERE.search(line) else ():
            if path in secrets:
                advice = "Read $LAB_TRAIN and $LAB_CASES instead."
                yield Remedy(f"{_typed(path)} is kept from trials. {advice}")
            elif any(map(path.is_relative_to, readable)) or _is_system(path):
                continue
            elif os.path.exists(path):
                yield _for_a_read(path, grants)
            elif os.path.isdir(path.parent) and path.parent not in (Path.home(), *root.parents):
                yield _for_a_write(path, grants, root)


def _is_system(path: Path) -> bool:
    """Such a path is the program that complains, as in `/bin/sh: x: not found`."""
    return path.parent.name in ("bin", "sbin")


def _for_a_read(path: Path, grants: Grants) -> Remedy:
    return _grant(f"It cannot see {_typed(path)}.", "read", (*grants.read, _typed(path)))


def _for_a_write(path: Path, grants: Grants, root: Path) -> Remedy:
    if path.is_relative_to(root):
        cause = f"It writes {path.relative_to(root)} in the project, which is read-only."
        return Remedy(f"{cause} Write to $LAB_OUT instead.")
    return _grant(f"It cannot write {_typed(path)}.", "write", (*grants.write, _typed(path.parent)))


def _typed(path: Path) -> str:
    return f"~/{path.relative_to(Path.home())}" if Path.home() in path.parents else str(path)

"""From what a failed trial printed to the line of the protocol that would mend it."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from nightlab.protocol.schema import Grants
from nightlab.protocol.spelling import folded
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
    r"""['"\u2018]([^'"\u2019\n]+)['"\u2019]  # quoted
    | ([\w.-]*/[^\s:'"`,)]+ | [^\s:]+(?=:\ Read-only))""",
    re.VERBOSE,
)
_UNSET = re.compile(r"KeyError: '([A-Z][A-Z\d_]+)'|\b([A-Z]\w+): (?:unbound variable|parameter n)")
_NO_KEY = re.compile(r"KeyError: '([^']+)'")
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_NO_MODULE = re.compile(r"No module named '(\w+)")
_NO_PYTHON = re.compile(r"\bpython: (?:command )?not found")
_SEED = re.compile(
    r"""(?: seed\w*\s*[(=] | random_state\s*= | default_rng\( | Random\( | PRNGKey\( | srand\(
          | --seed\s | --seed\b.*\bdefault\s*= )  # a flag that is passed, or left at its default
    \s*\d+\b""",
    re.IGNORECASE | re.VERBOSE,
)


def for_output(
    output: str, grants: Grants, root: Path, variables: Mapping[str, str], secrets: Sequence[Path]
) -> list[str]:
    """`variables` are those that the owner has, and that the trial was not given."""
    found = [*_for_paths(output, grants, root, secrets), *_for_variables(output, grants, variables)]
    found += _for_python(output, root)
    if not grants.network and _NO_NETWORK.search(output):
        found.append("It has no network. Under `trial:`, add `network: true`.")
    if not grants.gpus and _NO_GPU.search(output):
        found.append("It has no GPU. Under `trial:`, add `gpus: 1`.")
    return list(dict.fromkeys(found))


def for_columns(output: str, columns: Collection[str]) -> Iterator[str]:
    """The columns that `data` names reach a trial as the protocol spells them."""
    for key in _NO_KEY.findall(output):
        for column in columns:
            if key != column and folded(key) == folded(column):
                yield f"Its rows call that column `{column}`."


def place_of_crash(output: str, root: Path) -> str | None:
    """The innermost frame of a Python traceback that lies in the project, as `file:line`."""
    frames = ((root / name, line) for name, line in reversed(_FRAME.findall(output)))
    own = (f for f in frames if f[0].is_relative_to(root) and "site-packages" not in f[0].parts)
    return next((f"{path.relative_to(root)}:{line}" for path, line in own if path.is_file()), None)


def _for_python(output: str, root: Path) -> Iterator[str]:
    if _NO_PYTHON.search(output) and shutil.which("python3"):
        yield "No `python` is on your PATH. Write `python3`, or activate your virtualenv."
    for name in _NO_MODULE.findall(output):
        if own := next((each for each in (f"{name}.py", name) if (root / each).exists()), None):
            yield f"Trials see only what is committed. If {own} is not, `git add` and commit it."
        else:
            yield (
                f"If {name} is your own, put it in the project and commit it. If it is a package, "
                "activate a virtualenv that has it: trials use your PATH, and not your HOME."
            )


def _for_variables(output: str, grants: Grants, variables: Mapping[str, str]) -> Iterator[str]:
    missed = {name for match in _UNSET.findall(output) for name in match if name}
    mentioned = variables.keys() & re.findall(r"\b[A-Z][A-Z0-9]*_\w+", output)
    if names := sorted(n for n in (missed | mentioned) - {*grants.env} if not n.startswith("LAB_")):
        listed = ", ".join([*grants.env, *names])
        yield f"It was not given {', '.join(names)}. Under `trial:`, add `env: [{listed}]`."


def _for_paths(output: str, grants: Grants, root: Path, secrets: Sequence[Path]) -> Iterator[str]:
    readable = [root, *granted([*grants.read, *grants.write], root)]
    for line in output.splitlines():
        paths = [Path(os.path.normpath(root / (a or b))) for a, b in _PATH.findall(line)]
        if paths and _READ_ONLY in line:
            yield _for_a_write(paths[-1], grants, root)
        for path in paths if _NOT_THERE.search(line) else ():
            if path in secrets:
                yield f"{_typed(path)} is kept from trials. Read $LAB_TRAIN and $LAB_CASES instead."
            elif any(map(path.is_relative_to, readable)) or _is_system(path):
                continue
            elif os.path.exists(path):
                listed = ", ".join([*grants.read, _typed(path)])
                yield f"It cannot see {_typed(path)}. Under `trial:`, add `read: [{listed}]`."
            elif os.path.isdir(path.parent) and path.parent not in (Path.home(), *root.parents):
                yield _for_a_write(path, grants, root)


def _is_system(path: Path) -> bool:
    """Such a path is the program that complains, as in `/bin/sh: x: not found`."""
    return path.parent.name in ("bin", "sbin")


def _for_a_write(path: Path, grants: Grants, root: Path) -> str:
    if path.is_relative_to(root):
        name = path.relative_to(root)
        return f"It writes {name} in the project, which is read-only. Write to $LAB_OUT instead."
    listed = ", ".join([*grants.write, _typed(path.parent)])
    return f"It cannot write {_typed(path)}. Under `trial:`, add `write: [{listed}]`."


def _typed(path: Path) -> str:
    return f"~/{path.relative_to(Path.home())}" if Path.home() in path.parents else str(path)


def fixed_seed(command: str, sources: Mapping[str, str]) -> str | None:
    """Where an arm that takes no seed from the lab sets one of its own, such as `file:line`."""
    if any(
        mark in text for text in (command, *sources.values()) for mark in ("LAB_SEED", "{seed}")
    ):
        return None
    if _SEED.search(command):
        return "Its command"
    lines = (
        (name, number, line)
        for name, text in sources.items()
        for number, line in enumerate(text.splitlines(), 1)
    )
    return next((f"{name}:{number}" for name, number, line in lines if _SEED.search(line)), None)

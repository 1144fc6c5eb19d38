"""What a trial keeps of the owner's shell, so that a script runs there as it does here.

All of it is read-only, so no trial can change what a later one reads.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

VARIABLES = (
    "PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "LD_LIBRARY_PATH", "PYTHONPATH",
    "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH",
    "CUDA_DEVICE_ORDER", "UV_PROJECT_ENVIRONMENT",
)  # fmt: skip
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH")
_DEPTHS = {"HF_HUB_CACHE": 4, "TORCH_HOME": 3, "HF_DATASETS_CACHE": 5}
"""How far down each library adds its own locks and files. Below that, a folder is only read."""


class Cache(NamedTuple):
    variable: str
    """That tells its library where it is."""
    folder: Path


def _home(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("HOME") or Path.home())


def caches(variables: Mapping[str, str]) -> list[Cache]:
    """Those that exist. Hugging Face's own folder is left out, since it holds the token."""

    def place(variable: str, default: Path) -> Path:
        return Path(os.path.expanduser(variables.get(variable) or default))

    home = _home(variables)
    shared = place("XDG_CACHE_HOME", home / ".cache")
    hugging_face = place("HF_HOME", shared / "huggingface")
    defaults = {
        "HF_HUB_CACHE": place("HUGGINGFACE_HUB_CACHE", hugging_face / "hub"),
        "HF_DATASETS_CACHE": hugging_face / "datasets",
        "TORCH_HOME": shared / "torch",
        "TRITON_CACHE_DIR": place("TRITON_HOME", home) / ".triton/cache",
    }
    found = (Cache(variable, place(variable, default)) for variable, default in defaults.items())
    return [cache for cache in found if cache.folder.is_absolute() and cache.folder.is_dir()]


def _user_base(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("PYTHONUSERBASE") or _home(variables) / ".local")


def libraries(variables: Mapping[str, str]) -> dict[str, Path]:
    """The folders of Python code that it imports from, by a name that gives away no path."""
    named = enumerate(variables.get("PYTHONPATH", "").split(os.pathsep), 1)
    found = {f"entry {number} of PYTHONPATH": Path(each) for number, each in named}
    for folder in _user_base(variables).glob("lib/python*/site-packages"):
        found[f"the user's packages for {folder.parent.name}"] = folder
    return {name: folder for name, folder in found.items() if _can_be_shown(folder, variables)}


def toolkits(variables: Mapping[str, str]) -> list[Path]:
    named = (Path(p) for name in _SEARCH_PATHS for p in variables.get(name, "").split(os.pathsep))
    return [folder for folder in named if _can_be_shown(folder, variables)]


def _can_be_shown(folder: Path, variables: Mapping[str, str]) -> bool:
    holds_home = _home(variables).resolve().is_relative_to(folder.resolve())
    return folder.is_absolute() and folder.exists() and not holds_home


def data_sets(variables: Mapping[str, str]) -> Iterator[Path]:
    """A project's reserved rows may well have come from one of these."""
    for variable, folder in caches(variables):
        yield from (folder,) if variable == "HF_DATASETS_CACHE" else folder.glob("datasets--*")


def environment(
    variables: Mapping[str, str], root: Path, home: Path, *, online: bool
) -> dict[str, str]:
    """`home` is the trial's own, which gains a private view of each cache."""
    env = {name: variables[name] for name in VARIABLES if name in variables}
    env["PYTHONUSERBASE"] = str(_user_base(variables))
    for variable, folder in caches(variables):
        env[variable] = str(_view(folder, home / ".caches" / variable, _DEPTHS.get(variable, 1)))
    if not online:  # or each model would first wait for a server that it cannot reach
        env |= {"HF_HUB_OFFLINE": "1", "UV_OFFLINE": "1"}
    if (root / env.get("UV_PROJECT_ENVIRONMENT", ".venv") / "pyvenv.cfg").exists():
        env["UV_NO_SYNC"] = "1"  # `uv run` would install into a folder that is read-only
    return env


def _view(cache: Path, private: Path, depth: int) -> Path:
    """Folders of the trial's own, with links to what the owner has in them."""
    private.mkdir(parents=True)
    for entry in cache.iterdir():
        if entry.name == ".locks" or entry.suffix == ".lock":
            continue
        if depth > 1 and entry.is_dir() and not entry.is_symlink():
            _view(entry, private / entry.name, depth - 1)
        else:
            (private / entry.name).symlink_to(entry)
    return private

"""Which types of experiment there are, by the files under `experiments/`. It imports none."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

PACKAGE = "nightlab.experiments"
DEFAULT = "compare"
_NOT_TYPES = ("base", "registry")

_IS_FOLDER = {
    found.name: found.ispkg
    for found in pkgutil.iter_modules(import_module(PACKAGE).__path__)
    if found.name not in _NOT_TYPES
}
TYPES = (DEFAULT, *sorted(_IS_FOLDER.keys() - {DEFAULT}))


class TypeCommand(NamedTuple):
    """In `COMMANDS` of a type's `__init__`, so that `lab --help` need not load the type."""

    name: str
    summary: str
    after: str
    """The command that it follows in `lab --help`."""


def defining_module(name: str) -> str:
    """The one that holds its `TYPE`."""
    return f"{PACKAGE}.{name}.experiment" if _IS_FOLDER[name] else f"{PACKAGE}.{name}"


def having(module: str) -> list[str]:
    """The packages of the types that have this optional module."""
    packages = (f"{PACKAGE}.{name}" for name in TYPES if _IS_FOLDER[name])
    return [package for package in packages if find_spec(f"{package}.{module}")]

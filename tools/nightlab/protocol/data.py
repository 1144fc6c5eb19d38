"""Finding the owner's data file."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.rules import CURRENT
from nightlab.protocol.settings import Data
from nightlab.protocol.spelling import composed

if TYPE_CHECKING:
    from nightlab.protocol.tables.table import Table


def locate(data: Data, root: Path, environ: Mapping[str, str]) -> Path:
    """The data file. A relative path starts at the project's root."""
    written = Template(re.sub(r"^~(?=/|$)", "${HOME}", data.path))
    if unset := [name for name in written.get_identifiers() if not environ.get(name)]:
        message = f"`data.path` uses ${unset[0]}, which is not set. Export it."
        raise LabError(message, layout.PROTOCOL)
    expanded = re.sub(
        r"^~(?=/)", lambda _: environ.get("HOME", "~"), written.safe_substitute(environ)
    )
    # A name that came from macOS may hold its accents apart, though it looks the same.
    spellings = (expanded, composed(expanded), unicodedata.normalize("NFD", expanded))
    paths = (Path(os.path.realpath(root / each)) for each in spellings)
    if (path := next(filter(os.path.exists, paths), None)) is None:
        message = f"`data.path` is {data.path}, but there is no such file. Correct the path."
        raise LabError(message, layout.PROTOCOL)
    if not path.is_file():
        message = f"`data.path` is {data.path}: a folder, a pipe or a device. Name a plain file."
        raise LabError(message, layout.PROTOCOL)
    if path.is_relative_to(root.resolve()):
        raise LabError(
            f"`data.path` is {data.path}, inside the project, where agents could read the "
            "reserved rows. Move the file out of it.",
            layout.PROTOCOL,
        )
    return path


def table(data: Data, root: Path, rules: int = CURRENT) -> "Table":
    """The data of the project at `root`."""
    from nightlab.protocol.tables import cache  # a project with no data never imports Arrow

    return cache.load(data, locate(data, root, os.environ), rules, root / layout.TABLE_CACHE)

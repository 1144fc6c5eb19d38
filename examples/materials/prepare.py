"""Writes the table of solute diffusion in metals, which MAST-ML ships, as diffusion.npz."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from nightlab.driver.demo import Say, data_folder, from_wheel
from nightlab.record import files

TABLE = "mastml/data/diffusion_data_selectfeatures.xlsx"


def cells(workbook: bytes) -> list[list[str]]:
    """Enough for this one pinned sheet, which has no gaps, to spare the demo a dependency."""
    with zipfile.ZipFile(io.BytesIO(workbook)) as parts:
        texts = ElementTree.fromstring(parts.read("xl/sharedStrings.xml"))
        sheet = ElementTree.fromstring(parts.read("xl/worksheets/sheet1.xml"))

    def text(cell: ElementTree.Element) -> str:
        value = cell.findtext("{*}v", "")
        return "".join(texts[int(value)].itertext()) if cell.get("t") == "s" else value

    return [list(map(text, row)) for row in sheet.iterfind(".//{*}row")]


@contextmanager
def prepare(project: Path, say: Say) -> Iterator[None]:
    table = np.array(cells(from_wheel("mastml", "3.2.5", TABLE, say))[1:])
    hosts, numbers = table[:, 0], table[:, 2:].astype(float)
    saved = io.BytesIO()
    np.savez(saved, X=numbers[:, 1:], y=numbers[:, 0], host=hosts)
    files.replace(data_folder() / "diffusion.npz", saved.getvalue())
    say(f"Using {len(table)} diffusion barriers, in {len(set(hosts))} host metals")
    yield

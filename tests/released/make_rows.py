"""Have release 1.5 say what it makes of the awkward tables.

PYTHONPATH=CHECKOUT/tools:tests python tests/released/make_rows.py 48 >tests/released/1.5/rows.json
"""

import json
import sys
import tempfile
from pathlib import Path

from nightlab.machine import lineage
from nightlab.protocol import data, splits
from nightlab.protocol.settings import Data
from support import awkward


def lines(rows):
    return [data.training_lines(rows), data.case_lines(rows, "y"), data.answer_lines(rows, "y")]


def digests(seed, folder):
    source = Data(**awkward.table(seed, folder))
    table = data.load(source, Path(source.path))
    cells = lineage.cells_of(table, source)
    checksums = {row: zip(cells.columns, each, strict=True) for row, each in cells.rows.items()}
    return awkward.digests(table, source, splits, lines, checksums)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = [json.dumps(digests(seed, Path(scratch))) for seed in range(int(sys.argv[1]))]
    print("[", ",\n".join(found), "]", sep="\n")

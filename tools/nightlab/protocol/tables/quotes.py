"""What a double quote means in a delimited file, and parting its lines into cells accordingly.

Excel, pandas and R put quotes round a cell that needs them. A plain TSV file has no quoting, so
its quotes are text, and one that is taken for an opening quote swallows the rows below it.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from nightlab.contract.errors import LabError
from nightlab.protocol.fingerprints import Indices
from nightlab.protocol.spelling import composed
from nightlab.protocol.tables.cells import Texts

_QUOTED = re.compile(r'"(?>(?:[^"]++|"")*)"')


class Quoting(Enum):
    DOUBLED = auto()
    """As in RFC 4180: a quote within a quoted cell is written twice."""
    PADDED = auto()
    """The same, but spaces may follow a closing quote."""
    ESCAPED = auto()
    """As R's write.table has it: such a quote follows a backslash."""
    NONE = auto()


class Body(NamedTuple):
    """The cells below the header."""

    columns: list[Texts]
    lines: Indices
    """On which each row starts."""


def rows(
    lines: Sequence[str], delimiter: str, file: str, *, line: int = 1, strict: bool = True,
    quoting: Quoting = Quoting.PADDED,
) -> Iterator[tuple[int, list[str]]]:  # fmt: skip
    """Each row from `line` on that is not blank, with the line on which it starts."""
    texts = iter(lines[line - 1 :])
    if quoting is Quoting.ESCAPED:
        # R does not escape a backslash, so one before the quote that ends a cell is text.
        escaped = re.compile(rf'\\"(?![{delimiter}](?! )|$)')
        texts = (escaped.sub('""', each) for each in texts)
    if quoting in (Quoting.PADDED, Quoting.ESCAPED):
        # `csv` takes spaces after a closing quote for a fault.
        spaced = re.compile(rf'(?<!")("(?>(?:"")*)) ++(?=[{delimiter}]|$)')
        texts = (spaced.sub(r"\1", each) if '" ' in each else each for each in texts)
    reader = csv.reader(
        (each + "\n" for each in texts), delimiter=delimiter, skipinitialspace=True, strict=strict,
        quoting=csv.QUOTE_NONE if quoting is Quoting.NONE else csv.QUOTE_MINIMAL,
    )  # fmt: skip
    first = line
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            if text := "".join(cells):
                yield line, cells if text.isascii() else list(map(composed, cells))
            line = first + reader.line_num
    except csv.Error:
        message = 'has a quote that is not closed, or text after one. Write " in a cell as "".'
        raise LabError(message, file, line) from None


def quoting_of(lines: Sequence[str], delimiter: str, target: int) -> Quoting:
    """Of the lines from the header on. `target` is the place of the target's column."""
    is_quoted = has_quoted_names(lines[0], delimiter)
    if delimiter == "\t" and not is_quoted and _is_plain(lines, target):
        return Quoting.NONE
    # Fixing a line could change a cell's text, so it is the last resort.
    is_escaped = is_quoted and any('\\"' in line for line in lines)
    if is_escaped and not _parses(lines, delimiter, Quoting.PADDED):
        return Quoting.ESCAPED
    if any('" ' in line for line in lines) and not _parses(lines, delimiter, Quoting.DOUBLED):
        return Quoting.PADDED
    return Quoting.DOUBLED


def has_quoted_names(header: str, delimiter: str) -> bool:
    return any(_QUOTED.fullmatch(name.strip()) for name in header.split(delimiter))


def _parses(lines: Sequence[str], delimiter: str, quoting: Quoting) -> bool:
    try:
        return all(rows(lines, delimiter, "", quoting=quoting))
    except LabError:
        return False


def _is_plain(lines: Sequence[str], target: int) -> bool:
    """Whether each line with a quote is a whole row, and no program that quotes would write them.

    A file of doubled quotes with a few strays among them is a damaged one, and not plain.
    """
    width, strays, doubled = lines[0].rstrip().count("\t") + 1, 0, 0
    for line in lines:
        if '"' not in line:
            continue
        cells = [cell.strip() for cell in line.split("\t")]
        if not (_fills(cells, width) and any(cells[target : target + 1])):
            return False
        for cell in cells:
            if '"' in cell and not _QUOTED.fullmatch(cell):
                strays += 1
            elif '""' in cell[1:-1]:
                doubled += 1
    return strays > doubled


def _fills(cells: list[str], width: int) -> bool:
    """Some programs end each line with a delimiter."""
    return len(cells) >= width and not any(map(str.strip, cells[width:]))


def refuse_swallowed(
    body: Body,
    lines: Sequence[str],
    delimiter: str,
    names: list[str],
    target: int,
    file: str,
) -> None:
    """Two stray quotes make one valid cell of the rows between them, labels and all."""
    counts = sum(pc.count_substring(column, "\n").to_numpy() for column in body.columns)
    breaks = dict(zip(body.lines[counts > 0].tolist(), np.extract(counts, counts), strict=True))
    if not breaks:
        return
    labels = set(map(_kind, body.columns[target].unique().to_pylist()))
    width = max(place for place, name in enumerate(names, 1) if name)

    def is_row(text: str) -> bool:
        cells = text.split(delimiter)
        return _fills(cells, width) and _kind(cells[target].strip(' "')) in labels

    def holds_rows(line: int) -> bool:
        inside = list(filter(None, lines[line - 1 : line + breaks[line]]))
        return 2 * sum(map(is_row, inside)) > len(inside)

    swallowing = list(filter(holds_rows, breaks))
    if 2 * len(swallowing) >= len(breaks):
        raise LabError(
            'has a quote that runs on over lines that look like rows. Write " in a cell as "", '
            "with quotes round the cell. If one cell does hold those lines, use JSON Lines.",
            file,
            swallowing[0],
        )


def _kind(label: str) -> str:
    """All numbers count as one label, since a measurement seldom comes twice."""
    return "0" if re.fullmatch(r"[-+]?\d[\d.]*", label) else label

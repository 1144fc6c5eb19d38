"""Finding a delimited file's header. The target's name tells which row it is."""

from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from nightlab.contract.errors import LabError
from nightlab.protocol.settings import Data
from nightlab.protocol.spelling import folded
from nightlab.protocol.tables import columns, limits, quotes

MAX_TITLE_LINES = 100

_ROWS_COMPARED = 200
_MOST_WORDS = 5  # of a name, as against a text


class Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]

    def is_repeated_by(self, row: list[str]) -> bool:
        """Files that were joined end to end repeat their header, and its byte-order mark."""
        first = row[0].removeprefix("\ufeff").strip('"')
        return first == self.cells[0] and row[1:] == self.cells[1:]

    def place(self, name: str) -> int | None:
        names = list(map(folded, self.cells))
        if name in self.cells:
            return self.cells.index(name)
        return names.index(folded(name)) if folded(name) in names else None


def find(lines: Sequence[str], data: Data) -> Header:
    """The first row that names the target and another column, or else the first of a table.

    A title may name the target too.
    """
    top, target, found = lines[: MAX_TITLE_LINES + 1], folded(data.target), []
    for delimiter in ",;\t|":
        limits.check("".join(top).count(delimiter), limits.MAX_VALUES, "values", data.path)
        rows = [*quotes.rows(top, delimiter, data.path, strict=False), (0, [])]
        for (line, cells), (_, below) in pairwise(rows):
            if sum(map(bool, cells)) > 1:
                heads_a_table = fits(below, cells) and all(map(_is_named, cells[1:], below[1:]))
                rank = (target not in map(folded, cells), not heads_a_table, line, -len(cells))
                found.append((rank, Header(line, delimiter, cells)))
    if not found:
        raise LabError(
            "needs a header row with the target and another column, parted by commas, "
            f"semicolons or tabs, and under at most {MAX_TITLE_LINES} lines.",
            data.path,
        )
    _, header = min(found)
    # If the true header's first row is faulty, a repeat of it must not make a title of all above.
    naming = (each for (unnamed, *_), each in found if not unnamed and all(each.cells[1:]))
    shape = header.delimiter, len(header.cells)
    return min([header, *(each for each in naming if (each.delimiter, len(each.cells)) == shape)])


def _is_named(name: str, cell: str) -> bool:
    return bool(name or not cell)


def fits(cells: list[str], header: list[str]) -> bool:
    return not any(cells[len(header) :]) and not any(header[len(cells) :])


def refuse_data(header: Header, lines: Sequence[str], data: Data) -> None:
    """A row of data that is taken for the header is lost, and gives its cells away as names."""
    rows = quotes.rows(lines, header.delimiter, data.path, line=header.line, strict=False)
    below = [row for _, row in islice(rows, 1, _ROWS_COMPARED) if not header.is_repeated_by(row)]
    titles = quotes.rows(lines[: header.line - 1], header.delimiter, data.path, strict=False)
    above = [row for _, row in titles if len(row) == len(header.cells)]
    if _is_data(header, above, [row for row in below if fits(row, header.cells)], data):
        raise LabError(
            f"has no column `{data.target}`, since it seems to have no header: its first row "
            "looks like data. Add a line above it that names the columns. If that row is the "
            "header, give the target's column a name that is neither a number nor a label.",
            data.path,
        )


def _is_data(header: Header, above: list[list[str]], below: list[list[str]], data: Data) -> bool:
    """Whether some name could be a cell of its column, and none could not."""
    table = list(zip(header.cells, zip(*below, strict=False), strict=False))
    target, names = header.place(data.target), list(filter(None, header.cells))
    # pandas numbers the columns that have no names.
    if any(names == [str(first + n) for n in range(len(names))] for first in (0, 1)):
        return False
    alike = [_is_like(name, cells) for name, cells in table]
    if False in alike or _are_places(table):
        return False
    if target is None:
        return any(alike)
    # A column of `spam` and `ham` may well be called `spam`, so that alone does not settle it.
    return any(alike[target : target + 1]) and (
        sum(map(bool, alike)) > 1
        or columns.is_number(header.cells[target])
        or any(row[target] in table[target][1] for row in above)
        or any(len(name.split()) > _MOST_WORDS for name in names)
    )


def _is_like(name: str, cells: Sequence[str]) -> bool | None:
    """None if the cells do not tell, as where they are free text."""
    present = [cell for cell in cells if not columns.is_missing(cell)]
    if columns.is_missing(name) or not present:
        return None
    if all(map(columns.is_number, present)):
        return columns.is_number(name)
    return True if name in present else None


def _are_places(table: list[tuple[str, tuple[str, ...]]]) -> bool:
    """Whether the names that are numbers rise, as years or wavelengths do, and most are no value
    that their column could hold."""
    numbered = [
        (place, values)
        for name, cells in table
        if (place := _plain(name)) is not None
        and (values := [value for value in map(_plain, cells) if value is not None])
    ]
    outside = sum(not min(values) <= place <= max(values) for place, values in numbered)
    rising = all(a < b for (a, _), (b, _) in pairwise(numbered))
    fewest = 2 if all(place.is_integer() for place, _ in numbered) else 3
    return len(numbered) >= fewest and rising and 2 * outside > len(numbered)


def _plain(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None

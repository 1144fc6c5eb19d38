"""The owner's data as rows with an identity, and the files that trials and scorers are given."""

import hashlib
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from string import Template

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.rules import CHECKED_TABLES, CURRENT
from nightlab.protocol import tables
from nightlab.protocol.schema import Data
from nightlab.protocol.spelling import SWITCHES, composed, folded
from nightlab.protocol.tables import counters, labels, names
from nightlab.protocol.tables.counters import Counters
from nightlab.record import files, strict_json
from nightlab.record.strict_json import Json

# A row's own label is not content, and it often gives away the file's order, and so the target.
_LABELS = ("id", "Id", "ID", "Unnamed: 0")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,300})(?P<fraction>(\.\d+)?([eE][-+]?\d+)?)", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?=$|[ T])")


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    """Unique and opaque: it tells nothing of the row's place or its target."""
    fingerprint: str
    """Of the content, without the target and any id column or row counter. Duplicates share one."""
    values: Json
    cluster: str
    """Shared by rows that must stay together: one group, or one fingerprint."""


@dataclass(frozen=True)
class Table:
    sha256: str
    rows: list[Row]
    lines: list[int]
    """Where each row starts in the file."""
    rules: int
    """The version of the rules under which it was read."""
    counters: Counters
    merged_labels: bool
    """Whether answers that the file spells differently became one number."""

    def text_columns(self) -> list[str]:
        cells = (cell for row in self.rows for cell in _without(row.values, None).items())
        return list(dict.fromkeys(name for name, value in cells if isinstance(value, str)))

    def has_twin_labels(self, target: str) -> bool:
        """Whether two answers differ only in letter case or spaces, as `Yes` and `yes` do."""
        texts = {label for row in self.rows if isinstance(label := row.values[target], str)}
        return len(set(map(folded, texts))) < len(texts)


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


def load(data: Data, path: Path, rules: int = CURRENT) -> Table:
    by_line, sha256, merged = tables.read(path, data, rules)
    records = list(by_line.values())
    _check_columns(by_line, data)
    if rules >= CHECKED_TABLES:
        labels.refuse_missing(by_line, data)
    _check_cells(by_line, data)
    found = _counters(records, data) if rules >= CHECKED_TABLES else Counters()
    return Table(sha256, _rows(records, found.left_out, data), list(by_line), rules, found, merged)


def _counters(records: list[Json], data: Data) -> Counters:
    columns = dict.fromkeys(name for record in records for name in record)
    exempt = [data.order] if data.order else []
    for wanted in data.keep:
        if not (alike := [name for name in columns if folded(name) == folded(wanted)]):
            raise names.missing("keep", wanted, columns, data)
        if set(alike) <= set(_LABELS):
            message = f"has a column `{alike[0]}`, a name that trials never see. Rename it."
            raise LabError(message, data.path)
        exempt += alike
    return counters.find(records, list(_without(columns, data.target)), data.target, exempt)


def _check_columns(records: tables.Records, data: Data) -> None:
    if data.target in _LABELS or not any(_without(row, data.target) for row in records.values()):
        raise LabError(
            "needs a target and another column that are not called `id`. Trials never see a "
            "column of that name, so rename it if they need it.",
            data.path,
        )


def _check_cells(records: tables.Records, data: Data) -> None:
    for line, record in records.items():
        for column in filter(None, (data.target, data.group, data.order)):
            if record.get(column) in (None, ""):
                raise LabError(
                    f"has no value in the column `{column}`. Fill it in, or delete the row if it "
                    "holds totals, units or notes.",
                    data.path,
                    line,
                )
        if data.order and moment(record[data.order]) is None:
            raise LabError(
                f"needs a number or a year-first date, such as 2026-01-31 or 2026-01-31T09:30, "
                f"in the column `{data.order}`.",
                data.path,
                line,
            )


def moment(value: object) -> float | None:
    """A cell of the `order` column as a number to sort by. A time with no zone is in UTC."""
    if isinstance(value, int | float):
        return value
    text = _with_iso_date(str(value).strip())
    try:
        time = datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _with_iso_date(text: str) -> str:
    """2026/1/31 as 2026-01-31. Spreadsheets write dates anew in the way of their country."""
    if not (date := _YEAR_FIRST.match(text)):
        return text
    year, month, day = map(int, date.groups())
    return f"{year:04}-{month:02}-{day:02}{text[date.end() :]}"


def _rows(records: list[Json], left_out: Collection[str], data: Data) -> list[Row]:
    answers = [_digest(canonical(record[data.target])) for record in records]
    groups = [_digest(canonical(record[data.group])) for record in records] if data.group else []
    for name in left_out:
        for record in records:
            record.pop(name, None)
    fingerprints = [_digest(cells(record, data.target)) for record in records]
    clusters = _clusters(fingerprints, groups)
    ids = _ids(list(zip(fingerprints, answers, strict=True)))
    return [
        Row(id, fingerprint, record, clusters[fingerprint])
        for id, fingerprint, record in zip(ids, fingerprints, records, strict=True)
    ]


def cells(values: Json, target: str) -> dict[str, object]:
    """A row's content by column: what its fingerprint is made of."""
    kept = _without(values, target).items()
    return {key.casefold(): canonical(value) for key, value in kept if value not in (None, "")}


def canonical(value: object) -> object:
    """One spelling for a value, so that saving the file anew does not make its rows new."""
    if isinstance(value, str):
        text = composed(value.strip())
        if not (number := _PLAIN_NUMBER.fullmatch(text)):
            return SWITCHES.get(text.lower(), _with_iso_date(text))
        value = float(text) if number["fraction"] else int(text)
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _ids(contents: list[tuple[str, str]]) -> list[str]:
    """Ids keyed by every row and answer, so that nobody without the file can work one out."""
    key = _digest(sorted(contents))
    seen: Counter[tuple[str, str]] = Counter()
    ids = []
    for content in contents:
        seen[content] += 1
        ids.append(files.sha256(f"{key}{content}{seen[content]}".encode())[:16])
    return ids


def _clusters(fingerprints: list[str], groups: list[str]) -> dict[str, str]:
    """Each fingerprint's cluster, named after its least fingerprint. A union-find."""
    parent = {fingerprint: fingerprint for fingerprint in fingerprints}

    def root(node: str) -> str:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    first: dict[str, str] = {}
    for fingerprint, group in zip(fingerprints, groups, strict=False):
        low, high = sorted((root(fingerprint), root(first.setdefault(group, fingerprint))))
        parent[high] = low
    return {fingerprint: root(fingerprint) for fingerprint in parent}


def _without(values: Json, target: str | None) -> Json:
    return {key: value for key, value in values.items() if key != target and key not in _LABELS}


def _lines(objects: Iterable[Json]) -> bytes:
    # Readers that use str.splitlines() would break a row at these three characters.
    content = b"".join(strict_json.line(each) + b"\n" for each in objects)
    for separator in "\x85\u2028\u2029":
        content = content.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return content


def training_lines(rows: Iterable[Row]) -> bytes:
    return _lines({"id": row.id, **_without(row.values, None)} for row in rows)


def case_lines(rows: Iterable[Row], target: str) -> bytes:
    return _lines({"id": row.id, **_without(row.values, target)} for row in rows)


def answer_lines(rows: Iterable[Row], target: str) -> bytes:
    return _lines({"id": row.id, "answer": row.values[target]} for row in rows)

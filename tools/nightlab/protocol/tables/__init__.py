"""Reading a data file as records. Agents may see these messages, so none quotes a cell."""

from importlib import import_module
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.protocol.schema import Data
from nightlab.protocol.tables import limits, names
from nightlab.record import files
from nightlab.record.strict_json import Json

Records = dict[int, Json]
"""By line, or in a .npz or Parquet file by position from 1."""


class Merged(Records):
    """Records in whose target different spellings became one number."""


_READERS = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
    ".npz": "arrays",
    ".parquet": "parquet",
    ".pq": "parquet",
}


def read(path: Path, data: Data, rules: int) -> tuple[Records, str, bool]:
    """The records, with the columns that `data` names; the file's SHA-256; whether `Merged`."""
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise LabError(
            "must be a .csv, .tsv, .jsonl, .parquet or .npz file. Unpack or export it as one: "
            'from a spreadsheet, as "CSV UTF-8".',
            data.path,
        )
    try:
        limits.check_bytes(path.stat().st_size, data.path)
        content = path.read_bytes()
    except OSError as error:
        raise LabError(f"cannot be read: {error.strerror}.", data.path) from None
    records: Records = import_module(f"{__name__}.{reader}").read(content, data, rules)
    if not records:
        raise LabError("has no rows.", data.path)
    return names.respelled(records, data), files.sha256(content), isinstance(records, Merged)

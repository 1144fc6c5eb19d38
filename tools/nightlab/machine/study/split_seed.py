"""The seed of a project's first split, kept so that `lab check` knows which rows will stay open."""

import secrets

from nightlab.record import files
from nightlab.record.store import Record


def first_split_seed(record: Record) -> int:
    path = record.git.private / "split-seed"
    if not path.exists():
        files.replace(path, secrets.token_bytes(8))
    return int.from_bytes(path.read_bytes())

"""The installed packages, as the record shows them and a seal compares them."""

import os
import re

from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import RunSealed
from nightlab.contract.rules import SPARED_NAMES
from nightlab.record import files, strict_json
from nightlab.record.dotenv import read_dotenv
from nightlab.record.redaction import known_secrets
from nightlab.record.redaction.credentials import MARKER
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.sandbox.base import Launch, Sandbox, Stream


def listed_by(sandbox: Sandbox, launch: Launch) -> Json:
    """Run a command that prints a Python's packages as JSON."""
    printed = bytearray()

    def collect(stream: Stream, chunk: bytes) -> None:
        if stream == "stdout" and len(printed) < files.MAX_TEXT_BYTES:
            printed.extend(chunk)

    sandbox.run(launch, collect, lambda _usage: None)
    try:
        return strict_json.parse_object(printed.decode(errors="replace"), "python")
    except LabError:
        return {"python": "unknown", "executable": "unknown"}


def redacted(record: Record, packages: Json) -> Json:
    sealed = record.latest(RunSealed, run=record.state["run"])
    if not sealed or sealed.rules >= SPARED_NAMES:
        return dict(record.redactor.value(packages))
    hidden = _hidden_at_first(record)
    shown = {hidden.sub(MARKER, k): v and hidden.sub(MARKER, v) for k, v in packages.items()}
    return dict(record.redactor.value(shown))


def _hidden_at_first(record: Record) -> re.Pattern[str]:
    """The first rules hid `hf_transfer`, and a version that .env repeats. Their seals say so."""
    listed = known_secrets.listed(record.root)
    values = [value for name, value in os.environ.items() if name.upper() in listed]
    values += [
        value
        for name, value in read_dotenv(record.root).items()
        if not ("MODEL" in name or re.fullmatch(r"[a-z]{,12}|\d{,6}", value))
    ]
    long = sorted((v for v in map(str.strip, values) if len(v) >= 6), key=len, reverse=True)
    return re.compile("|".join([*map(re.escape, long), r"(?<![A-Za-z0-9])(?:sk-|hf_)[\w-]{8,}"]))

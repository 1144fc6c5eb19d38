"""The installed packages, as the record shows them and a seal compares them."""

import os
import re
from dataclasses import replace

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

FIRST_PYTHON = '"$(command -v python || command -v python3)" -I -'
"""It takes its program from standard input."""

# Each job asks, and parsing every package's metadata is slow. Seeing that none has changed is not.
_LIST_PACKAGES = """
import hashlib, os, sys

def stamp(path):
    try:
        found = os.stat(path)
    except OSError:
        return None
    return path, found.st_ino, found.st_size, found.st_ctime_ns

paths = list(sys.path)
for folder in filter(os.path.isdir, sys.path):
    for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else ():
        if name.lower().endswith("-info"):
            paths += [f"{folder}/{name}{file}" for file in ("", "/METADATA", "/PKG-INFO")]
state = sys.executable, sys.version, list(map(stamp, paths))
digest = hashlib.sha256(ascii(state).encode()).hexdigest()
if digest in KNOWN:
    print('{"digest": "%s"}' % digest)
else:
    import importlib.metadata, json, platform

    packages = {"python": platform.python_version(), "executable": sys.executable}
    for about in reversed([each.metadata for each in importlib.metadata.distributions()]):
        packages[str(about["Name"]).lower()] = about["Version"]
    print(json.dumps({"digest": digest, "packages": packages}))
"""
_LISTED: dict[str, Json] = {}
"""By a digest of the state of the files that they were read from."""


def installed_in(sandbox: Sandbox, launch: Launch) -> Json:
    """`launch` runs FIRST_PYTHON."""
    program = f"KNOWN = {list(_LISTED)}{_LIST_PACKAGES}"
    found = listed_by(sandbox, replace(launch, stdin=program.encode()))
    if "packages" in found:
        _LISTED[found["digest"]] = found["packages"]
    return dict(_LISTED.get(found.get("digest", ""), found))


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

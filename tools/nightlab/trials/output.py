"""What a trial prints and writes, read in bounded memory however much of it there is."""

import json
import math
import os
import re
import time
from collections import deque
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from nightlab.contract.errors import LabError
from nightlab.record import files, strict_json
from nightlab.record.redact import Redactor
from nightlab.sandbox.base import Stream

if TYPE_CHECKING:  # quick commands use `Log`, and must not wait for pydantic
    from nightlab.protocol.schema import KillRule

KEPT_BYTES = 128 * 1024
"""Of a log, at each end."""
MAX_LINE_BYTES = 64 * 1024
MAX_ROWS = 2000
RESULTS = "results.jsonl"
MAX_RESULTS_BYTES = 64 * 2**20

_MARGIN = 8 * 1024  # longer than any secret
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CHUNK_BYTES = 2**20
_LABEL = re.compile(r"[\w.:/@+-]{1,80}", re.ASCII)
_MOST_LABELS = 4
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"


class Log:
    """The two ends of a stream of bytes."""

    def __init__(self) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = KEPT_BYTES + _MARGIN - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -(KEPT_BYTES + _MARGIN)]

    def text(self, redactor: Redactor) -> str:
        left_out = self.size - len(self._head) - len(self._tail)
        if not left_out:
            return redactor.text(_readable(self._head + self._tail))
        # The cut may have split a secret, so each end loses its margin once it is redacted.
        head, tail = (redactor.text(_readable(end)) for end in (self._head, self._tail))
        gap = f"[about {left_out + 2 * _MARGIN} bytes left out]"
        return f"{head[:-_MARGIN]}\n{gap}\n{tail[_MARGIN:]}"


def _readable(content: bytes | bytearray) -> str:
    return content.decode(errors="replace").replace("\0", "\N{REPLACEMENT CHARACTER}")


class _Lines:
    def __init__(self) -> None:
        self._rest = b""

    def finished(self, chunk: bytes) -> str:
        """The lines that this chunk completes, with no colours."""
        lines, _, rest = (self._rest + chunk).replace(b"\r", b"\n").rpartition(b"\n")
        self._rest = rest[-MAX_LINE_BYTES:]
        return _ESCAPES.sub("", lines.decode("utf-8-sig", errors="replace"))


def number(value: object) -> float | None:
    """A JSON number as a float. True and false count as 1 and 0."""
    try:
        return float(value) if isinstance(value, int | float) else None
    except OverflowError:
        return math.inf


def json_object(line: str) -> strict_json.Json | None:
    """The object on a line, if it holds one. NaN is let through, so that it can be reported."""
    if not line.lstrip().startswith("{"):
        return None
    try:
        return dict(json.loads(line))
    except (ValueError, RecursionError):
        return None


class Output:
    """Follows one trial's streams and its results.jsonl, and holds them against its kill rules."""

    def __init__(self, out: Path, names: Collection[str], rules: Collection["KillRule"]) -> None:
        self._out, self._rules = out, rules
        self._names = {*names, *(rule.metric for rule in rules if rule.metric)}
        alternatives = "|".join(map(re.escape, self._names))
        self._printed = re.compile(
            rf"(?<![\w./-])({alternatives})\s*:\s*((?i:{_NUMBER}))(?![\w%]|[.,]\d)"
        )
        self._lines = {source: _Lines() for source in ("stdout", "stderr", "file")}
        self._values: dict[str, dict[str, float]] = {"stdout": {}, "file": {}}
        self._read_bytes = 0
        self._last_heard = time.monotonic()
        self._broken_rule: KillRule | None = None
        self.labels: dict[str, set[str]] = {"served_model": set(), "system_fingerprint": set()}
        """What a trial that calls a model says has answered it."""
        self.log = Log()
        self.rows: deque[str] = deque(maxlen=MAX_ROWS)

    @property
    def values(self) -> dict[str, float]:
        """The last value of each name. One in results.jsonl outranks a printed one."""
        return self._values["stdout"] | self._values["file"]

    def add(self, stream: Stream, chunk: bytes) -> None:
        self.log.add(chunk)
        self._take(stream, chunk)

    def follow_results(self) -> bool:
        """Read a little more of results.jsonl. Returns whether there was any."""
        try:
            with files.open_untrusted(self._out, RESULTS) as file:
                if file.seek(0, os.SEEK_END) > MAX_RESULTS_BYTES:
                    raise LabError(f"is larger than {MAX_RESULTS_BYTES // 2**20} MB", RESULTS)
                file.seek(self._read_bytes)
                chunk = file.read(_CHUNK_BYTES)
        except FileNotFoundError:
            return False
        if chunk:
            self._read_bytes += len(chunk)
            self._take("file", chunk)
        return bool(chunk)

    def finish(self) -> None:
        """results.jsonl is read again from its start, since a trial may have rewritten it."""
        self._read_bytes, self._lines["file"], self._values["file"] = 0, _Lines(), {}
        self.rows.clear()
        while self.follow_results():
            pass
        for source in self._lines:
            self._take(source, b"\n")

    def kill_reason(self) -> str | None:
        silence = time.monotonic() - self._last_heard
        silent = (rule for rule in self._rules if rule.silent and silence > rule.silent)
        rule = self._broken_rule or next(silent, None)
        return f"kill criterion met: {rule.words()}" if rule else None

    def _take(self, source: str, chunk: bytes) -> None:
        self._last_heard = time.monotonic()
        text = self._lines[source].finished(chunk)
        searched = source == "file" or any(rule.pattern for rule in self._rules)
        if not (searched or any(name in text for name in (*self._names, *self.labels))):
            return  # line by line, a flood of output would take longer than the trial
        for line in filter(None, text.split("\n")):
            found = self._values_in(source, line) if source != "stderr" else {}
            if found:
                self._values[source] |= found
            for rule in self._rules:
                if self._broken_rule is None and _meets(rule, line, found):
                    self._broken_rule = rule

    def _values_in(self, source: str, line: str) -> dict[str, float]:
        if (row := json_object(line)) is not None:
            if source == "file":
                self.rows.append(line)
            self._note_labels(row)
            given = {name: number(row[name]) for name in self._names.intersection(row)}
            return {name: math.nan if value is None else value for name, value in given.items()}
        matches = self._printed.findall(line) if source == "stdout" else []
        return {name: float(value) for name, value in matches}

    def _note_labels(self, row: strict_json.Json) -> None:
        for name, seen in self.labels.items():
            label = row.get(name)
            if isinstance(label, str) and _LABEL.fullmatch(label) and len(seen) < _MOST_LABELS:
                seen.add(label)


def _meets(rule: "KillRule", line: str, values: dict[str, float]) -> bool:
    if rule.pattern:
        return re.search(rule.pattern, line) is not None
    if rule.metric not in values or rule.value is None:
        return False
    value = values[rule.metric]
    return math.isnan(value) or (
        value >= rule.value if rule.direction == ">=" else value <= rule.value
    )


def strict_rows(lines: Collection[str], redactor: Redactor) -> list[str]:
    """A trial's own rows as strict, redacted JSON. NaN becomes a string, and the oldest may go."""
    rows: list[str] = []
    room = 2 * KEPT_BYTES
    for line in reversed(list(lines)):
        try:
            row = strict_json.line(redactor.value(json.loads(line, parse_constant=str))).decode()
        except (ValueError, RecursionError):
            continue
        if (room := room - len(row)) < 0:
            break
        rows.append(row)
    return rows[::-1]

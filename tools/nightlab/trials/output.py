"""What a trial prints and writes, read in bounded memory however much of it there is."""

import json
import math
import os
import re
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nightlab.contract.errors import LabError
from nightlab.protocol import patterns
from nightlab.record import files, strict_json
from nightlab.record.redact import Redactor
from nightlab.sandbox.base import Stream
from nightlab.trials.printed import MAX_LINE_BYTES, Lines, Names, Said, json_object

if TYPE_CHECKING:  # quick commands use `Log`, and must not wait for pydantic
    from nightlab.protocol.schema import KillRule

KEPT_BYTES = 128 * 1024
"""Of a log, at each end."""
MAX_ROWS = 2000
RESULTS = "results.jsonl"
MAX_RESULTS_BYTES = 64 * 2**20

_MARGIN = 8 * 1024  # longer than any secret
_CHUNK_BYTES = 2**20
_LABEL = re.compile(r"[\w.:/@+-]{1,80}", re.ASCII)
_MOST_LABELS = 4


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


class _Key(NamedTuple):
    """Sorts as values outrank each other."""

    exact: bool
    in_file: bool
    name: str


class Output:
    """Follows one trial's streams and its results.jsonl, and holds them against its kill rules."""

    def __init__(self, out: Path, names: Collection[str], rules: Collection["KillRule"]) -> None:
        self._out, self._rules = out, rules
        self._names = Names({*names, *(rule.metric for rule in rules if rule.metric)})
        self._lines = {source: Lines() for source in ("stdout", "stderr", "file")}
        self._values: dict[_Key, float] = {}
        self._unreadable: set[_Key] = set()
        self._read_bytes, self._file_tail = 0, ""
        self._last_heard = time.monotonic()
        self._broken_rule: KillRule | None = None
        self.labels: dict[str, set[str]] = {"served_model": set(), "system_fingerprint": set()}
        """What a trial that calls a model says has answered it."""
        self.log = Log()

    @property
    def values(self) -> dict[str, float]:
        """The last plain value of each name. One in results.jsonl outranks a printed one."""
        return {key.name: value for key, value in sorted(self._values.items())}

    @property
    def rows(self) -> list[str]:
        """The last of the objects in results.jsonl."""
        lines = self._file_tail.split("\n")
        return [line for line in lines if line.lstrip().startswith("{")][-MAX_ROWS:]

    def metric(self, name: str) -> float:
        """Its last value. An earlier one never stands in for one that cannot be read."""
        keys = [key for key in (*self._values, *self._unreadable) if key.name == name]
        remedy = f"print exactly `{name}: 0.5`, or one JSON object a line"
        if not keys:
            raise LabError(f"gave no {name}: {remedy}, on standard output or in $LAB_OUT/{RESULTS}")
        if (last := max(keys)) in self._unreadable:
            broken = f"a line that is not one JSON object of at most {MAX_LINE_BYTES // 2**20} MB"
            if last.in_file:
                raise LabError(f"gave its last {name} in $LAB_OUT/{RESULTS} on {broken}")
            raise LabError(
                f"gave its last {name} with a unit, a %, a decimal comma, separators or a wrapper, "
                f"or on {broken}: {remedy}"
            )
        return self._values[last]

    def moved_to(self, out: Path) -> None:
        """It has come from another machine, whose paths and clock mean nothing here."""
        self._out, self._last_heard = out, time.monotonic()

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
        self._read_bytes, self._file_tail, self._lines["file"] = 0, "", Lines()
        self._values = {key: value for key, value in self._values.items() if not key.in_file}
        self._unreadable = {key for key in self._unreadable if not key.in_file}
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
        self._break(r for r in self._rules if r.pattern and patterns.found(r.pattern, text))
        if source == "file" and text:
            self._file_tail = f"{self._file_tail}\n{text}"[-4 * KEPT_BYTES :]
        # Line by line, a flood of output would take longer than the trial.
        if source != "stderr" and self._tells(text):
            for line in filter(self._tells, filter(None, text.split("\n"))):
                for said in self._said(line, in_file=source == "file"):
                    self._note(_Key(said.exact, source == "file", said.name), said.value)

    def _tells(self, text: str) -> bool:
        return self._names.may_be_in(text) or any(map(text.__contains__, self.labels))

    def _said(self, line: str, *, in_file: bool) -> Iterator[Said]:
        if (row := json_object(line)) is not None:
            self._note_labels(row)
            yield from self._names.in_object(row)
            return
        if in_file or line.lstrip().startswith(('{"', "{'")):
            yield from self._names.in_broken_object(line)
        if not in_file:
            yield from self._names.in_words(line)

    def _note(self, key: _Key, value: float | None) -> None:
        if value is None:
            self._unreadable.add(key)
            return
        self._unreadable.discard(key)
        self._values[key] = value
        if key.exact or not any(each.exact and each.name == key.name for each in self._values):
            self._break(r for r in self._rules if r.metric == key.name and _meets(r, value))

    def _break(self, rules: Iterator["KillRule"]) -> None:
        self._broken_rule = self._broken_rule or next(rules, None)

    def _note_labels(self, row: strict_json.Json) -> None:
        for name, seen in self.labels.items():
            label = row.get(name)
            if isinstance(label, str) and _LABEL.fullmatch(label) and len(seen) < _MOST_LABELS:
                seen.add(label)


def _meets(rule: "KillRule", value: float) -> bool:
    assert rule.value is not None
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

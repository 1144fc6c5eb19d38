"""What a trial prints and writes, read in bounded memory however much of it there is."""

import json
import math
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from nightlab.contract.clock import Stopwatch
from nightlab.contract.errors import LabError
from nightlab.protocol import patterns
from nightlab.record import files, strict_json
from nightlab.record.redaction.redact import Redactor
from nightlab.sandbox.base import Stream
from nightlab.trials.curve import Curve, CurveSpec
from nightlab.trials.printed import Lines, json_object
from nightlab.trials.reading.base import METRICS, RESULTS, Reader, Source

if TYPE_CHECKING:  # quick commands use `Log`, and must not wait for pydantic
    from nightlab.protocol.schema import KillRule

KEPT_BYTES = 128 * 1024
"""Of a log, at each end."""
MAX_ROWS = 2000
MAX_BYTES = {RESULTS: 64 * 2**20, METRICS: 16 * 2**20}

CURVE_STEP, CURVE_BEST = "\0step", "\0best"
"""Among the values that a watch hears. No metric can have these names."""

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


class Output:
    """Follows one trial's streams and its files of metrics, and holds them to its kill rules."""

    def __init__(
        self,
        out: Path,
        reader: Reader,
        rules: Collection["KillRule"] = (),
        curve: CurveSpec | None = None,
    ) -> None:
        self._out, self.reader, self._rules = out, reader, rules
        self.curve = Curve(curve) if curve else None
        self._finishing = False
        self._lines: dict[Source, Lines] = {each: Lines() for each in ("stdout", "stderr", RESULTS)}
        self._read_bytes, self._file_tail = 0, ""
        self._silence = Stopwatch()
        self._broken_rule: KillRule | None = None
        self.labels: dict[str, set[str]] = {"served_model": set(), "system_fingerprint": set()}
        """What a trial that calls a model says has answered it."""
        self.log = Log()

    @property
    def rows(self) -> list[str]:
        """The last of the objects in results.jsonl."""
        lines = self._file_tail.split("\n")
        return [line for line in lines if line.lstrip().startswith("{")][-MAX_ROWS:]

    @property
    def progress(self) -> Mapping[str, float]:
        """Its latest values, with the latest point of its curve."""
        point = self.curve.latest() if self.curve else None
        return {
            **self.reader.values,
            **dict(zip((CURVE_STEP, CURVE_BEST), point or (), strict=False)),
        }

    def moved_to(self, out: Path) -> None:
        """It has come from another machine, whose paths and clock mean nothing here."""
        self._out, self._silence = out, Stopwatch()

    def add(self, stream: Stream, chunk: bytes) -> None:
        self.log.add(chunk)
        self._take(stream, chunk)

    def follow_results(self) -> bool:
        """Read a little more of results.jsonl. Returns whether there was any."""
        if chunk := self._read(RESULTS, self._read_bytes, _CHUNK_BYTES):
            self._read_bytes += len(chunk)
            self._take(RESULTS, chunk)
        return bool(chunk)

    def finish(self) -> None:
        """results.jsonl is read again from its start, since a trial may have rewritten it."""
        while self.curve and self.follow_results():
            pass
        self._finishing = True
        self._read_bytes, self._file_tail, self._lines[RESULTS] = 0, "", Lines()
        self.reader.forget(RESULTS)
        while self.follow_results():
            pass
        for source in self._lines:
            self._take(source, b"\n")
        if METRICS in self.reader.sources:
            written = self._read(METRICS, 0, MAX_BYTES[METRICS])
            self._hear(METRICS, written.decode("utf-8-sig", errors="replace"))

    def kill_reason(self) -> str | None:
        silence = self._silence.seconds()
        silent = (rule for rule in self._rules if rule.silent and silence > rule.silent)
        rule = self._broken_rule or next(silent, None)
        return f"kill criterion met: {rule.words()}" if rule else None

    def _read(self, name: str, start: int, most: int) -> bytes:
        try:
            with files.open_untrusted(self._out, name) as file:
                if (size := file.seek(0, os.SEEK_END)) > MAX_BYTES[name]:
                    raise LabError(f"is larger than {MAX_BYTES[name] // 2**20} MB", name)
                file.seek(start)
                return file.read(min(most, size))
        except FileNotFoundError:
            return b""

    def _take(self, source: Source, chunk: bytes) -> None:
        self._silence = Stopwatch()
        text = self._lines[source].finished(chunk)
        self._break(r for r in self._rules if r.pattern and patterns.found(r.pattern, text))
        if source == RESULTS and text:
            self._file_tail = f"{self._file_tail}\n{text}"[-4 * KEPT_BYTES :]
        if source != "stderr" and any(map(text.__contains__, self.labels)):
            for row in filter(None, map(json_object, text.split("\n"))):
                self._note_labels(row)
        if source in self.reader.sources:
            self._hear(source, text)

    def _hear(self, source: Source, text: str) -> None:
        for name, value in self.reader.take(source, text):
            self._break(r for r in self._rules if r.metric == name and _meets(r, value))
            if self.curve and name == self.curve.spec.metric and not self._finishing:
                self.curve.add(value)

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

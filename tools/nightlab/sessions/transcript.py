"""A session's output: read line by line by its agent's adapter, and kept redacted."""

import time
from contextlib import AbstractContextManager
from pathlib import Path

from nightlab.agents.base import Conversation
from nightlab.agents.program import MAX_LINE_BYTES
from nightlab.record.redaction.redact import Redactor
from nightlab.sandbox.base import Stream

MAX_LOG_BYTES = 256 * 2**20


class Transcript(AbstractContextManager["Transcript"]):
    def __init__(self, log: Path, redactor: Redactor, conversation: Conversation) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        self._log = log.open("wb", buffering=0)
        self._redactor, self._conversation = redactor, conversation
        self._unfinished: dict[Stream, bytes] = {"stdout": b"", "stderr": b""}
        self._last_heard = time.monotonic()
        self.objection: str | None = None
        """Why the adapter wants the session ended now."""

    @property
    def silence(self) -> float:
        return time.monotonic() - self._last_heard

    def add(self, stream: Stream, chunk: bytes) -> None:
        self._last_heard = time.monotonic()
        *lines, rest = (self._unfinished[stream] + chunk).split(b"\n")
        self._unfinished[stream] = rest if len(rest) <= MAX_LINE_BYTES else b""
        for line in lines:
            self._read(stream, line.decode(errors="replace"))

    def _read(self, stream: Stream, line: str) -> None:
        if self._log.tell() < MAX_LOG_BYTES:
            self._log.write(self._redactor.text(line).encode() + b"\n")
        if stream == "stdout":
            self.objection = self._conversation.read(line) or self.objection

    def __exit__(self, *_: object) -> None:
        with self._log:
            for stream, rest in self._unfinished.items():
                if rest:
                    self._read(stream, rest.decode(errors="replace"))

"""Seeing one watch to its end. For the owner this is a program of its own; for a session, a thread.

Either way it holds no lock, and reports with the `lab` commands that its starter could have typed.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from nightlab.contract.clock import duration
from nightlab.contract.errors import LabError
from nightlab.protocol import patterns
from nightlab.record import strict_json
from nightlab.record.redaction.redact import Redactor
from nightlab.record.transaction import shorten
from nightlab.sandbox.base import Exit, Launch, Limits, Sandbox, Stream, Usage
from nightlab.sandbox.process import Process
from nightlab.trials import watches
from nightlab.trials.output import Log
from nightlab.trials.printed import MAX_LINE_BYTES
from nightlab.trials.watches import Watch

GRACE_SECONDS = 30
MAX_LOG_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Reporter:
    program: Sequence[str]
    env: Mapping[str, str]

    @classmethod
    def outside_a_session(cls, root: Path) -> "Reporter":
        return cls([sys.executable, "-I", "-m", "nightlab"], {**os.environ, "LAB_ROOT": str(root)})

    def lab(self, *arguments: str) -> None:
        done = subprocess.run(
            [*self.program, *arguments], env=self.env, cwd="/", capture_output=True, input=b""
        )
        if done.returncode:
            raise LabError(done.stderr.decode(errors="replace").strip().removeprefix("lab: "))

    def note(self, watch: Watch) -> None:
        data = strict_json.line(facts(watch)).decode()
        self.lab("log", "note", f"--msg={watch.words()}", f"--data={data}")


def facts(watch: Watch) -> strict_json.Json:
    """The data of a `note` on a watch."""
    keys = ("state", "op", "trial", "budget_min", "exit_code", "reason")
    known = {key: getattr(watch, key) for key in keys}
    return {"watch": watch.id, **{k: v for k, v in known.items() if v not in (None, "")}}


class Supervisor:
    def __init__(
        self, root: Path, watch: Watch, log: BinaryIO, pattern: str, aborting: threading.Event
    ) -> None:
        """`pattern` is the kill regex as it was given: the watch's own copy is redacted."""
        self._pattern = pattern
        self._root, self._watch, self._log, self._aborting = root, watch, log, aborting
        self._redactor = Redactor.for_project(root)
        self._ends = Log()
        self._unfinished: dict[Stream, bytes] = {"stdout": b"", "stderr": b""}
        self._matched: str | None = None
        self._active_at, self._cpu_seconds = time.monotonic(), 0.0

    def run(self, sandbox: Sandbox, launch: Launch, reporter: Reporter) -> None:
        limits = Limits(seconds=60 * self._watch.budget_min)
        launch = replace(launch, limits=limits, grace_seconds=GRACE_SECONDS)
        with self._log:
            ended = sandbox.run(launch, self._hear, self._reason_to_stop)
            for rest in self._unfinished.values():
                self._keep(rest)
            watch = self._judged(ended)
            watches.save(self._root, watch)
            self._report(reporter, watch, ended.seconds)

    def _hear(self, stream: Stream, chunk: bytes) -> None:
        """Only whole lines go on, so that neither a secret nor a match is split in two."""
        self._active_at = time.monotonic()
        heard = self._unfinished[stream] + chunk
        cut = max(heard.rfind(b"\n"), heard.rfind(b"\r")) + 1
        if len(heard) - cut > MAX_LINE_BYTES:
            cut = heard.rfind(b" ", cut) + 1 or len(heard)
        self._unfinished[stream] = heard[cut:]
        self._keep(heard[:cut])

    def _keep(self, lines: bytes) -> None:
        text = lines.decode(errors="replace")
        if self._pattern and self._matched is None:
            matching = (line for line in text.splitlines() if patterns.found(self._pattern, line))
            self._matched = next((f"a line matched --kill-regex: {x}" for x in matching), None)
        content = self._redactor.text(text).encode()
        self._ends.add(content)
        if self._log.seek(0, os.SEEK_END) > MAX_LOG_BYTES:
            self._log.truncate(0)
            content = self._ends.text(self._redactor).encode()
        self._log.write(content)

    def _reason_to_stop(self, usage: Usage) -> str | None:
        if usage.cpu_seconds > self._cpu_seconds:
            self._active_at, self._cpu_seconds = time.monotonic(), usage.cpu_seconds
        if self._aborting.is_set():
            return "the lab was interrupted"
        stall_min = self._watch.stall_min
        if stall_min and time.monotonic() - self._active_at > 60 * stall_min:
            return f"it stalled, with no output and no CPU use for {duration(60 * stall_min)}"
        return self._matched or watches.stop_request(self._root, self._watch)

    def _judged(self, ended: Exit) -> Watch:
        state: watches.State
        if ended.how == "timeout":
            state, reason = "killed", f"it passed its budget of {self._watch.budget_min:g} min"
        elif ended.how == "broken":
            state, reason = "failed", ended.detail
        elif ended.how != "exited" or self._matched:  # a match counts, however quick the command
            state, reason = "killed", ended.detail or str(self._matched)
        else:
            state, reason = ("failed", f"exit code {ended.code}") if ended.code else ("done", "")
        reason = shorten(self._redactor.text(reason), 300).replace("\0", " ")
        return replace(self._watch, state=state, exit_code=ended.code, reason=reason)

    def _report(self, reporter: Reporter, watch: Watch, seconds: float) -> None:
        try:
            reporter.note(watch)
            if watch.trial and watch.state == "killed":
                stub = f"# Trial {watch.trial}\n\nAfter {duration(seconds)}: {watch.words()}\n"
                killed = ("--killed", f"--reason={watch.reason}", f"--summary={stub}")
                reporter.lab("trial", "done", watch.trial, *killed)
        except LabError as error:
            self._log.write(f"\nlab: This ending could not be recorded. {error}\n".encode())


def detach(root: Path, watch: Watch, log: BinaryIO, argv: Sequence[str], pattern: str) -> None:
    """Start a supervisor that outlives the caller and its terminal, in the caller's own folder."""
    program = [sys.executable, "-I", "-m", __name__]
    # Through a shell that leaves at once, so that the caller has no child to wait for.
    subprocess.run(
        ["/bin/sh", "-c", '"$@" &', "sh", *program, str(root), watch.id, pattern, *argv],
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
        check=True,
    )


def _main(project: str, watch_id: str, pattern: str, *argv: str) -> None:
    root, aborting = Path(project), threading.Event()
    signal.signal(signal.SIGTERM, lambda _number, _frame: aborting.set())
    watch, launch = watches.stored(root, watch_id), Launch(argv, Path.cwd(), os.environ)
    with open(sys.stdout.fileno(), "ab", buffering=0, closefd=False) as log:
        supervisor = Supervisor(root, watch, log, pattern, aborting)
        supervisor.run(Process(), launch, Reporter.outside_a_session(root))


if __name__ == "__main__":
    _main(*sys.argv[1:])

"""Watches as files in `.lab/watch/`: what each runs, and how far it has got.

A supervisor holds an flock on its watch's log for as long as it lives. The kernel lets go of that
when it dies, so a watch can never be taken for running by mistake, whatever its file says.
"""

import fcntl
import json
import os
import secrets
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import BinaryIO, Literal

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record import files, strict_json

State = Literal["running", "done", "failed", "killed"]


@dataclass(frozen=True)
class Watch:
    id: str
    op: str | None
    trial: str | None
    command: str
    by: str
    session: str | None
    started: float
    budget_min: float
    stall_min: float | None
    kill_regex: str | None
    state: State = "running"
    exit_code: int | None = None
    reason: str = ""
    closed: bool = False

    @property
    def subject(self) -> str:
        return self.op or f"trial {self.trial}"

    @property
    def log(self) -> str:
        return _path(self.id, "log")

    def words(self) -> str:
        reason = f": {self.reason}" if self.reason else ""
        return f"Watch {self.id} ({self.subject}) {_VERBS[self.state]}{reason}"


_VERBS = {"running": "is running", "done": "is done", "failed": "failed", "killed": "was killed"}


def _path(watch_id: str, suffix: str) -> str:
    return f"{layout.WATCHES}/{watch_id}.{suffix}"


def new_id() -> str:
    return f"w{secrets.token_hex(4)}"


def claim(root: Path, watch: Watch) -> BinaryIO:
    """Create a watch. It is live until every process has closed the log that this returns."""
    (root / layout.WATCHES).mkdir(parents=True, exist_ok=True)
    log = (root / watch.log).open("ab", buffering=0)
    fcntl.flock(log, fcntl.LOCK_EX)
    save(root, watch)
    return log


def save(root: Path, watch: Watch) -> None:
    files.replace(root / _path(watch.id, "json"), strict_json.line(asdict(watch)), durable=False)


def is_live(root: Path, watch_id: str) -> bool:
    try:
        with files.open_untrusted(root, _path(watch_id, "log")) as log:
            fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def stored(root: Path, watch_id: str) -> Watch:
    """A watch as its supervisor last wrote it, which may be a moment before it has reported."""
    path = _path(watch_id, "json")
    try:
        return Watch(**json.loads(files.read_untrusted(root, path)))
    except (ValueError, TypeError):
        raise LabError("is damaged. Delete it: nothing in the record needs it.", path) from None


def _current(root: Path, watch_id: str) -> Watch:
    live = is_live(root, watch_id)  # first, or one that ends meanwhile would look abandoned
    watch = stored(root, watch_id)
    if live:
        return replace(watch, state="running", exit_code=None, reason="")
    if watch.state == "running":
        return replace(watch, state="failed", reason="its supervisor died, and the command with it")
    return watch


def _ids(root: Path) -> list[str]:
    return [path.stem for path in (root / layout.WATCHES).glob("w*.json")]


def every(root: Path) -> list[Watch]:
    """Oldest first. A watch counts as running until its ending is on the record."""
    return sorted((_current(root, each) for each in _ids(root)), key=lambda watch: watch.started)


def running(root: Path) -> list[Watch]:
    return [watch for watch in every(root) if watch.state == "running"]


def find(root: Path, watch_id: str) -> Watch:
    if watch_id not in _ids(root):
        raise LabError(f"There is no watch {watch_id}. `lab watch list` shows them.")
    return _current(root, watch_id)


def ask_to_stop(root: Path, watch: Watch, reason: str) -> None:
    files.replace(root / _path(watch.id, "kill"), os.fsencode(reason), durable=False)


def stop_request(root: Path, watch: Watch) -> str | None:
    path = root / _path(watch.id, "kill")
    return path.read_text("utf-8", errors="replace") if path.exists() else None


def seconds_left(watch: Watch) -> int:
    return max(0, round(watch.started + 60 * watch.budget_min - time.time()))

"""`lab` outside a session: take the lock and run the command, or hand it to whoever holds that."""

import os
import sys
import time
from pathlib import Path

from nightlab import client
from nightlab.commands import parser
from nightlab.commands.call import Call
from nightlab.commands.dispatch import guarded
from nightlab.contract import layout, roles
from nightlab.contract.errors import LabError
from nightlab.driver.groups import GROUPS
from nightlab.machine.lab import Host, Lab
from nightlab.record.git import Git
from nightlab.record.lock import Lock
from nightlab.record.store import Record, address_file

LOCK_SECONDS = 120


def find_root(cwd: Path) -> Path | None:
    if named := os.environ.get("LAB_ROOT"):
        if not (Path(named) / layout.PROTOCOL).is_file():
            raise LabError(f"LAB_ROOT is {named}, which holds no {layout.PROTOCOL}.")
        return Path(named).resolve()
    return next((each for each in (cwd, *cwd.parents) if (each / layout.PROTOCOL).is_file()), None)


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.flush()


def run(argv: list[str]) -> int:
    role = roles.claimed(os.environ.get("LAB_ROLE", ""))
    call = Call(role, Path(), _write, sys.stderr.write, client.read_file, argv)

    def work() -> int | None:
        call.args = parser.parse(argv, GROUPS)
        roles.permit(role, call.args.verb)
        call.cwd = Path.cwd()
        call.root = find_root(call.cwd)
        return enter(call)

    return guarded(call, work)


def enter(call: Call) -> int | None:
    """Run a parsed command, with as much of the record as it needs."""
    if call.args.needs == "nothing":
        return _handle(call)
    git = Git(call.project)
    if not git.exists:
        return _without_git(call, git)
    lock, deadline = Lock(git.folder), time.monotonic() + LOCK_SECONDS
    while not lock.try_acquire():
        if call.args.needs == "reading":
            _require_started(_opened(call))
            return _handle(call)
        if (forwarded := _forward(call, git)) is not None:
            return forwarded
        if time.monotonic() > deadline:
            raise LabError(
                f"Another `lab` has held this project's lock for {LOCK_SECONDS} seconds."
            )
        time.sleep(0.02)
    try:
        return _with_lock(call, lock)
    finally:
        lock.release()


def _handle(call: Call) -> int | None:
    code: int | None = call.args.handler(call)
    return code


def _opened(call: Call) -> Call:
    call.host = Host(Record(call.project))
    return call


def _require_started(call: Call) -> None:
    if not (call.lab.record.started or call.args.starts):
        raise LabError("This project has not started. Write PROTOCOL.md, then run `lab init`.")


def _without_git(call: Call, git: Git) -> int | None:
    """A copy with no repository, such as a download, can be read, checked and started."""
    _require_started(_opened(call))
    if call.args.needs in ("reading", "locking") or call.args.verb == "validate":
        return _handle(call)
    if call.lab.record.started:
        raise LabError("This project is not a git repository. Clone it, or run `git init` here.")
    from nightlab.machine import project

    project.read_protocol(call.project)  # bad input must leave no trace
    git.init()
    return enter(call)


def _forward(call: Call, git: Git) -> int | None:
    """None if no driver answers: the lock's holder is then a command that will soon be done."""
    try:
        connection = client.connect(address_file(git).read_text())
    except OSError:
        return None
    if call.args.needs == "driving":
        raise LabError("A loop is already running in this project. `lab status` shows where it is.")
    try:
        return client.converse(connection, list(call.argv))
    except ConnectionError:
        raise LabError(
            "The loop ended before it answered. `lab events tail` shows whether this took effect."
        ) from None
    finally:
        connection.close()


def _with_lock(call: Call, lock: Lock) -> int | None:
    needs = call.args.needs
    if needs == "locking":
        return _handle(call)
    lab = _opened(call).lab
    lab.record.repair()
    _require_started(call)
    if needs == "reading":
        lock.release()
        return _handle(call)
    if lab.memory["session"] or lab.memory["running"]:
        from nightlab.machine import recovery

        recovery.recover(Lab(lab.host))
    if needs == "writing":
        return _handle(call)
    from nightlab.driver import broker

    with broker.hosting(lab.host):
        return _handle(call)

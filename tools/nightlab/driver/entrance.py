"""`lab` outside a session: take the lock and run the command, or hand it to whoever holds that."""

import os
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from nightlab import client
from nightlab.commands import parser
from nightlab.commands.call import Call
from nightlab.commands.dispatch import guarded
from nightlab.contract import layout, roles
from nightlab.contract.errors import LabError
from nightlab.driver.groups import GROUPS
from nightlab.machine.study.lab import Host, Lab
from nightlab.notify import push
from nightlab.record.clone.journal import Journal
from nightlab.record.feed import Feed
from nightlab.record.git import Git, RecordError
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
    call = Call(
        role,
        Path(),
        argv,
        out=_write,
        err=lambda text: sys.stderr.write(text),
        read=client.read_file,
    )

    def work() -> int | None:
        call.args = parser.parse(argv, GROUPS)
        roles.permit(role, call.args.verb, call.args.right)
        call.cwd = Path.cwd()
        call.root = find_root(call.cwd)
        return enter(call)

    return guarded(call, work)


def enter(call: Call) -> int | None:
    """Run a parsed command, with as much of the record as it needs."""
    if call.args.needs == "nothing":
        return _handle(call)
    git = Git(call.project)
    if getattr(call.args, "dry_run", False):
        return _look(call)
    if not git.exists:
        return _without_git(call, git)
    if not (os.access(call.project, os.W_OK) and os.access(git.folder, os.W_OK)):
        if _only_looks(call):
            return _look(call)
        raise LabError("This checkout is read-only. Work in a clone of it.")
    lock, deadline = Lock.of_project(git), time.monotonic() + LOCK_SECONDS
    while not lock.try_acquire():
        if call.args.needs == "reading":
            return _look(call)
        if (forwarded := _forward(call, git)) is not None:
            return forwarded
        if time.monotonic() > deadline:
            raise LabError(
                f"Another `lab` has held this project's lock for {LOCK_SECONDS} seconds. "
                "It may be on another host that shares this folder. Wait for it, or end it."
            )
        time.sleep(0.02)
    try:
        if call.args.needs != "reading":
            return _with_lock(call, git)
        _repair_if_possible(call)
    finally:
        lock.release()
    return _look(call)


def _handle(call: Call) -> int | None:
    code: int | None = call.args.handler(call)
    return code


def _only_looks(call: Call) -> bool:
    return call.args.needs in ("reading", "locking") or call.args.verb == "validate"


def _restore_events(call: Call) -> None:
    """It comes before the record is opened, which refuses a feed that lacks them."""
    if Journal(Git(call.project)).restore(Feed(call.project / layout.EVENTS)):
        call.warn(f"Git had taken the latest events out of {layout.EVENTS}. They are put back.")


def _open(call: Call) -> Record:
    call.host = call.host or Host(Record(call.project))
    return call.host.record


def _require_started(call: Call) -> None:
    if not (call.lab.record.started or call.args.starts):
        raise LabError(
            "This project has not started. Write PROTOCOL.md, then run ./loop.sh "
            "(or `lab init`, to work by hand)."
        )


def _look(call: Call) -> int | None:
    """Run a command on the record as it stands, and write nothing."""
    if call.args.needs == "locking":
        return _handle(call)
    record = _open(call)
    if not record.unadopted:
        _require_started(call)
        return _handle(call)
    from nightlab.machine.workflow import adoption

    with record.rehearsal() as tx:
        adoption.describe(record, tx)
        call.warn("This project of format 1.3 is shown as it will be once it is adopted.")
        return _handle(call)


def _without_git(call: Call, git: Git) -> int | None:
    """A copy with no repository, such as a download, can be read, checked and started."""
    if _only_looks(call):
        return _look(call)
    record = _open(call)
    if record.started or record.unadopted:
        raise LabError("This project is not a git repository. Clone it, or run `git init` here.")
    _require_started(call)
    from nightlab.machine.workflow import project

    project.read_protocol(call.project)  # bad input must leave no trace
    git.init()
    call.host = None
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


def _repair(call: Call, record: Record) -> None:
    if not record.unadopted:
        if record.repair():
            _after_changes(call, record)
        return
    from nightlab.machine.workflow import adoption

    adoption.adopt(record)
    call.warn("Adopted this project of format 1.3. Its events and evidence are as they were.")
    if call.args.needs != "driving" and (advice := adoption.advice(record)):
        call.warn(advice)


def _after_changes(call: Call, record: Record) -> None:
    """A fresh clone, or the owner's git commands, may have undone what the record relies on."""
    from nightlab.record.clone import local_settings, seals

    local_settings.protect(record.git)
    for run in seals.reattach(record, record.git):
        call.warn(
            f"The commit that run {run} sealed had left this branch's history, as after a rebase. "
            "It is attached again. Push, and clones can verify it."
        )


def _repair_if_possible(call: Call) -> None:
    """What is whole can be read, even where the rest cannot be put right."""
    with suppress(RecordError, OSError):  # opening the record tells of whatever is left
        _restore_events(call)
    record = _open(call)
    try:
        with push.pushing(record):
            _repair(call, record)
    except (RecordError, OSError) as error:
        call.warn(str(error))


def _with_lock(call: Call, git: Git) -> int | None:
    if call.args.needs == "locking":
        if Feed(call.project / layout.EVENTS).awaits_adoption:
            _repair_if_possible(call)
        return _handle(call)
    if _only_looks(call):
        _repair_if_possible(call)
        return _look(call)
    git.require_settled()
    _restore_events(call)
    record = _open(call)
    with push.pushing(record), ExitStack() as stack:
        _repair(call, record)
        _require_started(call)
        if record.state["lab"]["session"] or record.state["lab"]["running"]:
            _recover(call)
        if call.args.needs != "writing":
            _start_hosting(call, stack)
        return _handle(call)


def _recover(call: Call) -> None:
    from nightlab.machine.running import recovery

    recovery.recover(Lab(call.lab.host))


def _start_hosting(call: Call, stack: ExitStack) -> None:
    from nightlab.driver import broker, scratch
    from nightlab.machine.workflow import adoption

    record = call.lab.record
    # Above all, no trial may run on a seal that git does not hold.
    record.require_committed("Add what was recorded")
    if call.args.needs == "driving" and (advice := adoption.advice(record)):
        call.warn(advice)
    stack.enter_context(scratch.own_folder(record.git))
    stack.enter_context(broker.hosting(call.lab.host))

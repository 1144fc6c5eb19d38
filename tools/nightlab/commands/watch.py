"""lab watch"""

import argparse
import math
import shlex
import threading
import time
from dataclasses import asdict, replace

from nightlab.commands.call import Call, table
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.contract.clock import timestamp
from nightlab.contract.errors import LabError
from nightlab.contract.events.logged import Noted
from nightlab.protocol import patterns
from nightlab.record import files, strict_json
from nightlab.record.strict_json import Json
from nightlab.record.transaction import shorten
from nightlab.sandbox.base import Limits
from nightlab.trials import evidence, manual, watches
from nightlab.trials import watch_supervisor as supervising
from nightlab.trials.watches import Watch

LONGEST_MINUTES = 365 * 24 * 60
_KILL_SECONDS = 300  # the grace, the teardown, and a wait for the lock to report


def _minutes(text: str) -> float:
    try:
        minutes = float(text)
    except ValueError:
        minutes = math.nan
    if not 0 < minutes <= LONGEST_MINUTES:
        raise argparse.ArgumentTypeError(f"`{text}` is not a number of minutes, such as 90 or 0.5")
    return minutes


def _parser(parser: Parser) -> None:
    verb = parser.verbs()
    # These two need no lock, so no loop runs them for the owner: the owner's own process does.
    begin = verb("start", "Start a command, and print the watch's id").does(start, "reading")
    end = verb("kill", "End a watch: SIGTERM, then SIGKILL after 30 s").does(kill, "reading")
    subject = begin.add_mutually_exclusive_group(required=True)
    subject.add_argument("--trial", metavar="DIR", help="the open trial that it runs")
    subject.add_argument("--op", metavar="NAME", help="or a name for work that is no trial")
    for flag, meaning in (
        ("--budget-min", "kill it after this long (default: the trial's config)"),
        ("--stall-min", "kill it after this long with no output and no CPU use"),
    ):
        begin.add_argument(flag, type=_minutes, metavar="MINUTES", help=meaning)
    begin.add_argument("--kill-regex", default="", help="kill it when a line of output matches")
    begin.add_argument("command", nargs="+", metavar="COMMAND", help="after `--`")
    end.add_argument("--reason", required=True, help="why")

    verb("list", "List the watches").does(listing, "reading", json=True)
    ask = verb("check", "Show the watches that are running, or have ended and are not closed")
    question = ask.does(check, "reading", json=True).add_mutually_exclusive_group()
    for flag, meaning in (
        ("--counts", "print live=N pending=M"),
        ("--fingerprint", "print a word that changes whenever a watch does"),
        ("--next-deadline", "print the seconds until the first budget runs out, or nothing"),
    ):
        question.add_argument(flag, action="store_true", help=meaning)
    settle = verb("close", "Mark an ended watch as dealt with").does(close, "writing")
    for each in (end, settle):
        each.add_argument("id", metavar="ID", help="from `lab watch start` or `list`")


def _open_trial(call: Call) -> Json:
    """The config of the trial to watch."""
    record = call.lab.record
    launch = manual.find(record, call.args.trial, call.role)
    manual.open_folder(record, launch)
    manual.require_unwatched(record, launch)
    return evidence.launch_of(record, launch.trial)[1]


def _budget_min(call: Call, config: Json) -> float:
    if call.args.budget_min:
        return float(call.args.budget_min)
    rules = config.get("config", {}).get("kill")
    hours = rules.get("max_wall_clock_hours") if isinstance(rules, dict) else None
    if type(hours) not in (int, float) or hours is None or not 0 < hours <= LONGEST_MINUTES / 60:
        raise LabError(
            "A watch needs a budget. Pass `--budget-min MINUTES`, or open its trial with "
            """`--config '{"kill": {"max_wall_clock_hours": 2}}'`."""
        )
    return 60 * float(hours)


def _described(call: Call, session: str | None) -> Watch:
    args, redact = call.args, call.lab.record.redactor.text
    try:
        patterns.checked(args.kill_regex)
    except ValueError as error:
        raise LabError(str(error), "--kill-regex") from None
    if args.trial is None and not args.op.strip():
        raise LabError("is empty. Name the work, such as `download`.", "--op")
    config = {} if args.trial is None else _open_trial(call)
    return Watch(
        id=watches.new_id(),
        op=args.op and shorten(redact(args.op), 60),
        trial=config.get("trial_id"),
        command=shlex.join(map(redact, args.command)),
        by=call.role,
        session=session,
        started=time.time(),
        budget_min=_budget_min(call, config),
        stall_min=args.stall_min,
        kill_regex=redact(args.kill_regex) or None,
    )


def start(call: Call) -> None:
    watch = _start_beside_session(call) if call.forwarded else _start_detached(call)
    call.print(watch.id)
    call.next_step(
        "Write HANDOFF.md, and end the session. A fresh one will be told how this ended.",
        f"`lab watch list` shows how it goes. Its output is in {watch.log}",
    )


def _start_detached(call: Call) -> Watch:
    root, watch = call.project, _described(call, None)
    supervising.Reporter.outside_a_session(root).note(watch)
    with watches.claim(root, watch) as log:
        supervising.detach(root, watch, log, call.args.command, call.args.kill_regex)
    return watch


def _start_beside_session(call: Call) -> Watch:
    from nightlab.machine.budget import watching  # the other verbs are quick, and must stay so

    lab, args, session = call.lab, call.args, call.lab.host.session
    if session is None or not call.cwd.is_relative_to(lab.root):
        raise LabError("A session starts a watch from a folder of the project. Go to one.")
    lab.require_phase("start a watch")
    watch = _described(call, session.id)
    watching.admit(lab, watch)
    launch = replace(session.launch(args.command, session.request.home, Limits()), cwd=call.cwd)
    with lab.transaction() as tx:
        tx.emit(watch.words(), Noted.from_json(supervising.facts(watch)))
    log = watches.claim(lab.root, watch)
    supervisor = supervising.Supervisor(lab.root, watch, log, args.kill_regex, lab.host.aborting)
    reporter = supervising.Reporter([launch.env["LAB_CLIENT"]], {})
    work = (lab.host.isolation.sessions, launch, reporter)
    thread = threading.Thread(target=supervisor.run, args=work, daemon=True)
    thread.start()
    session.beside.append(thread)
    return watch


def _own(call: Call) -> Watch:
    watch = watches.find(call.project, call.args.id)
    if call.role == "phase" and watch.by != "phase":
        raise LabError(f"The owner started watch {watch.id}. A session ends only its own.")
    return watch


def kill(call: Call) -> None:
    root, record, watch = call.project, call.lab.record, _own(call)
    if not call.args.reason.strip():
        raise LabError("is empty. Say why the watch must end.", "--reason")
    if watch.state != "running":
        raise LabError(f"{watch.words()}. There is nothing to kill.")
    watches.ask_to_stop(root, watch, record.redactor.text(call.args.reason))
    deadline = time.monotonic() + _KILL_SECONDS
    with (pause := threading.Condition(record.mutex)):
        while watches.is_live(root, watch.id):
            if time.monotonic() > deadline:
                raise LabError(f"Watch {watch.id} has been told to end, but does not answer.")
            pause.wait(0.05)  # lets go of the mutex, without which a loop cannot take its report
    call.print(watches.find(root, watch.id).words())


def close(call: Call) -> None:
    watch = _own(call)
    if watch.state == "running":
        raise LabError(f'{watch.words()}. Wait, or run `lab watch kill {watch.id} --reason "…"`.')
    if not watch.closed:
        with call.lab.transaction() as tx:
            facts = supervising.facts(watch) | {"closed": True}
            tx.emit(f"Closed. {watch.words()}", Noted.from_json(facts))
        watches.save(call.project, replace(watch, closed=True))
    call.print(f"Closed {watch.id}")
    if watch.trial in call.lab.state["active_trials"]:
        folder = layout.trial(call.lab.state["run"], watch.trial)
        step = f"Its trial is still open. Write its summary.md, and run `lab trial done {folder}`."
        call.next_step(step, step)


def _show(call: Call, found: list[Watch], if_none: str) -> None:
    rows = (
        (w.id, w.subject, w.state + ", closed" * w.closed, timestamp(w.started), w.reason)
        for w in found
    )
    text = table(("watch", "what", "state", "started", "reason"), rows) if found else if_none
    call.report([{**asdict(watch), "log": watch.log} for watch in found], text)


def listing(call: Call) -> None:
    _show(call, watches.every(call.project), "There are no watches.")


def check(call: Call) -> None:
    args, found = call.args, watches.every(call.project)
    unclosed = [watch for watch in found if not watch.closed]
    live = [watch for watch in found if watch.state == "running"]
    if args.counts:
        counts = {"live": len(live), "pending": len(unclosed) - len(live)}
        call.report(counts, " ".join(f"{name}={count}" for name, count in counts.items()))
    elif args.fingerprint:
        digest = files.sha256(strict_json.line([(w.id, w.state, w.closed) for w in found]))[:16]
        call.report(digest, digest)
    elif args.next_deadline:
        seconds = min(map(watches.seconds_left, live), default=None)
        call.report(seconds, "" if seconds is None else str(seconds))
    else:
        _show(call, unclosed, "No watch is running, and none waits to be closed.")


PARSERS = {"watch": _parser}

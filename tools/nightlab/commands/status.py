"""lab status"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

from nightlab import client
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.gates import GateResolved
from nightlab.contract.events.project import PhaseEntered
from nightlab.contract.events.runs import MeasurementDone, RunSealed
from nightlab.contract.events.sessions import SessionEnded
from nightlab.contract.events.trials import TrialDone
from nightlab.contract.phases import PHASES, STATUS_BADGES
from nightlab.contract.rules import CURRENT
from nightlab.judge.budget import PROJECT_BUDGET, spent
from nightlab.machine.budget import budgets, room
from nightlab.machine.study import current
from nightlab.machine.study.lab import Host, Lab
from nightlab.machine.workflow import decisions, revisions
from nightlab.record import pending
from nightlab.record.pending import OpenGate
from nightlab.record.store import Record, address_file
from nightlab.record.strict_json import Json
from nightlab.report import conduct, figures, history, sections, terminal

_WATCH_SECONDS = 1
_CLEAR_SCREEN = "\x1b[H\x1b[2J"
_ANSWER = 'tools/lab gate resolve --approve --note "…"   (or --reject)'
_MOST_DIFF_LINES = 12
_LABEL_WIDTH = 7


def _parser(parser: Parser) -> None:
    parser.does(status, "reading", json=True)
    parser.add_argument("--watch", action="store_true", help="show each change, until the end")


def _proposed_changes(lab: Lab, gate: OpenGate) -> list[str]:
    proposal = decisions.latest(lab.record)
    if proposal is None or proposal.digest != gate.digest:
        return []
    return decisions.diff(lab.record, proposal).splitlines()


def _question(gate: OpenGate) -> str:
    return f"A {gate.gate_type} gate is open: {gate.question}"


def gate_lines(lab: Lab) -> list[str]:
    if (gate := pending.gate(lab.record)) is None:
        return []
    return [_question(gate), *_proposed_changes(lab, gate), f"Answer it: {_ANSWER}"]


def loop_runs(lab: Lab) -> bool:
    """Whether a driver answers. A killed one leaves its address behind."""
    if not lab.record.git.exists:
        return False
    try:
        client.connect(address_file(lab.record.git).read_text()).close()
    except OSError:
        return False
    return True


def _where(lab: Lab, *, running: bool) -> Iterator[str]:
    state, memory = lab.state, lab.memory
    yield " > ".join(f"[{phase}]" if phase == state["phase"] else phase for phase in PHASES)
    if state["status"] == "concluded":
        return
    loop = "A loop is running" if running else "No loop is running"
    yield f"{loop}. The last event was at {state['updated_at']}."
    if running and (session := pending.session(lab.record)):
        yield f"A {session.phase} session is at work: {session.requested}."
    yield from (f"Asked for: {job.kind} trials" for job in pending.jobs(lab.record))
    done = Counter(map(conduct.status_of, lab.record.this_run(TrialDone)))
    if counts := +Counter({**done, "open": len(state["active_trials"])}):
        yield "Trials in this run: " + ", ".join(f"{n} {name}" for name, n in counts.items())
    yield from sections.states(lab.record)
    yield from (f"Held: {reason}" for reason in memory["held"])


def _found(lab: Lab) -> Iterator[str]:
    record, standing = lab.record, history.standing(lab.record)
    yield terminal.findings(standing) or "No verdict yet."
    yield from (f"{name} was set aside: {why}" for name, why in history.set_aside(record).items())
    for done in {each.exp: each for each in record.milestones(MeasurementDone)}.values():
        yield f"{done.exp}, run {done.event['run']}, exploratory: its table is in the report."
    if (latest := history.all_results(record)[-1:]) and latest[0].abandoned:
        yield f"Run {latest[0].run} ended early: {latest[0].abandoned}"
    seals = record.milestones(RunSealed)
    if standing and any(seal.rules != CURRENT for seal in seals):
        from nightlab.machine.analysis import todays_rules  # slow, and few projects need it

        weaker = history.still_standing(record, todays_rules.weaker(record))
        yield from (each.words() for each in weaker)


def _needs(lab: Lab, *, running: bool) -> list[str]:
    if gate := pending.gate(lab.record):
        changes = [line for line in _proposed_changes(lab, gate) if line.startswith(("+", "-"))]
        if len(changes) > _MOST_DIFF_LINES:
            changes[_MOST_DIFF_LINES:] = ["… `./loop.sh --dry-run` prints the whole diff."]
        return [_question(gate), *changes]
    try:
        revisions.frozen_path(lab)
    except LabError as edited:
        return [str(edited)]
    if lab.state["status"] != "concluded" and (lack := _no_room(lab)):
        return [f"Room: {lack}. {room.ADVICE}"]
    last = lab.record.last_in_run(SessionEnded, PhaseEntered)
    if not running and isinstance(last, SessionEnded) and last.status in ("failed", "unusable"):
        log = layout.session_log(last.session)
        return [f"The last session failed. {last.event['msg']}", f"Its log: {log}"]
    return list(_approvals(lab)) or ["Nothing from you."]


def _approvals(lab: Lab) -> Iterator[str]:
    for entry in history.entries(lab.record):
        if not entry.superseded and figures.awaits_approval(entry.hypothesis):
            run = entry.version.results.run
            command = "tools/lab approve" + f" --run {run}" * (run != lab.state["run"])
            yield (
                f"{entry.hypothesis.id} rests on code that an agent changed, and that reports its "
                f"own metric. Read the change, and if it is honest: {command}"
            )


def _no_room(lab: Lab) -> str | None:
    with suppress(LabError):  # `lab validate` tells of a faulty loop.conf
        return room.shortage(lab)
    return None


def _next(lab: Lab, *, running: bool) -> str:
    if lab.memory["gate"]:
        return _ANSWER if running else f"{_ANSWER}, then ./loop.sh"
    if lab.state["status"] == "concluded":
        return f"Read {layout.REPORT}, or send it: tools/lab report --html report.html"
    return "tools/lab status --watch" if running else "./loop.sh"


def _screen(lab: Lab, *, running: bool, for_owner: bool) -> str:
    state, seals = lab.state, len(lab.record.milestones(RunSealed))
    errors = f"{figures.percent(spent(seals))} of the {PROJECT_BUDGET:.0%} error budget"
    parts = {
        "Where": "\n".join(_where(lab, running=running)),
        "Found": "\n".join(_found(lab)),
        **{
            each.label: "\n".join(lines)
            for each in sections.every()
            if for_owner and (lines := each.details(lab.record))
        },
        "Needs": "\n".join(_needs(lab, running=running)),
        "Spent": f"{budgets.spent_words(lab)}; {errors}.",
        **({"Next": _next(lab, running=running)} if for_owner else {}),
    }
    place = f"{state['phase']}, run {state['run']}, revision {state['revision']}"
    stopped = state["status"] == "running" and not running
    badge = "Stopped" if stopped else STATUS_BADGES[state["status"]]
    margin = "\n" + " " * _LABEL_WIDTH
    rows = (label.ljust(_LABEL_WIDTH) + text.replace("\n", margin) for label, text in parts.items())
    return "\n".join([f"{state['project']}: {place}. {badge}.", "", *rows])


def _document(lab: Lab, *, running: bool) -> Json:
    state, memory = dict(lab.state), dict(lab.memory)
    last = lab.record.last_in_run(GateResolved, SessionEnded, PhaseEntered)
    return {
        **{k: state[k] for k in ("project", "phase", "run", "revision", "status", "awaiting")},
        **{key: memory[key] for key in ("jobs", "held", "spend")},
        "answer": last if isinstance(last, GateResolved) else None,
        "planned": current.plan_event(lab.record) is not None,
        "added": decisions.added(lab) if budgets.has_trials_for_another_run(lab) else [],
        "set_aside": history.set_aside(lab.record),
        "seals": len(lab.record.milestones(RunSealed)),
        "findings": [asdict(each) for each in history.standing(lab.record)],
        **{section.key: section.states(lab.record) for section in sections.every()},
        "loop_running": running,
        "next": _next(lab, running=running),
    }


def _show(call: Call, lab: Lab, *, running: bool) -> None:
    if call.args.json:
        call.print_json(_document(lab, running=running))
    else:
        call.print(_screen(lab, running=running, for_owner=call.role != "phase"))


def _watch(call: Call) -> None:
    lab, shown = call.lab, None
    while True:
        running = loop_runs(lab)
        if shown != (now := (lab.state["seq"], running)):
            redraw = sys.stdout.isatty() and not call.args.json
            call.out(_CLEAR_SCREEN if redraw else "\n" if shown else "")
            _show(call, lab, running=running)
            shown = now
        if lab.state["status"] == "concluded":
            return
        time.sleep(_WATCH_SECONDS)
        if lab.record.feed.size() != lab.state["offset"]:
            lab = Lab(Host(Record(call.project)), call.role)


def status(call: Call) -> None:
    if not call.args.watch:
        _show(call, call.lab, running=call.forwarded or loop_runs(call.lab))
    elif call.forwarded:
        raise LabError("A session does not wait for changes. Leave out --watch.")
    else:
        _watch(call)


PARSERS = {"status": _parser}

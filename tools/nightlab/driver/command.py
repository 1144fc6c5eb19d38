"""lab loop"""

from nightlab.commands import init, status
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser, positive
from nightlab.commands.progress import Progress
from nightlab.contract import layout
from nightlab.contract.phases import PHASES
from nightlab.driver import sessions
from nightlab.driver.loop import Loop
from nightlab.machine import current, formats, project, revisions
from nightlab.machine.lab import Lab
from nightlab.record import code
from nightlab.report import history, terminal

_MOST_NAMED = 5


def _parser(parser: Parser) -> None:
    parser.does(loop, "driving").set_defaults(starts=True)
    parser.usage_code = 1  # for loop.sh, 2 means that sessions keep failing
    parser.add_argument(
        "--max-iterations", type=positive, metavar="N", help="sessions to run at most"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="say what would run, and change nothing"
    )
    parser.add_argument(
        "--wait", action="store_true", help="at a gate, wait for the answer and go on"
    )


def loop(call: Call) -> int:
    lab = Lab(call.lab.host)
    if call.args.dry_run:
        _dry_run(call, lab)
        return 0
    if not lab.record.started:
        init.start(call)
    exit_code = 0
    if lab.state["status"] != "concluded" and (call.args.wait or not lab.state["awaiting"]):
        _prepare(call, lab)
        max_sessions = call.args.max_iterations or lab.host.conf.max_iterations
        with Progress(lab.record, call.err) as progress:
            exit_code = Loop(
                lab, progress.say, max_sessions=max_sessions, wait=call.args.wait
            ).run()
    _say_where_it_stands(call, lab)
    return exit_code


def _prepare(call: Call, lab: Lab) -> None:
    """Everything that can be found wrong before the first session, while the owner is awake."""
    record, conf = lab.record, lab.host.conf
    record.git.branch()
    revisions.frozen_path(lab)
    for warning in (*conf.warnings, *formats.problems(lab.root)):
        call.warn(warning)
    call.print(f"Isolation: {lab.host.isolation.describe()}")
    for agent, phase in {conf.agent_for(phase): phase for phase in PHASES}.items():
        call.print(f"Agent: {agent}, {sessions.check_agent(lab, phase)}")
    committed_by_lab = [*code.NOT_CODE, *current.code_paths(record)]
    if left_out := [p for p in record.git.changed() if not layout.within(p, committed_by_lab)]:
        names = ", ".join(left_out[:_MOST_NAMED]) + (", …" if left_out[_MOST_NAMED:] else "")
        call.warn(f"Trials see only what is committed. Commit these if they need them: {names}")


def _dry_run(call: Call, lab: Lab) -> None:
    conf, state = lab.host.conf, lab.state
    if not lab.record.started:
        project.read_protocol(lab.root)
        call.print("Would start the project from PROTOCOL.md.")
    phase = state["phase"]
    if state["status"] == "concluded" or state["awaiting"]:
        _say_where_it_stands(call, lab)
    elif lab.memory["jobs"]:
        call.print(f"Would run the {lab.memory['jobs'][0]['kind']} trials that are waiting.")
    elif lab.memory["turn"] == "lab":
        call.print(f"Would run the exit check of the {phase} phase.")
    elif (agent := conf.agent_for(phase)) == "builtin":
        call.print(f"Would run the {phase} phase with the builtin agent.")
    else:
        call.print(
            f"Would run the {phase} phase with {agent} (model {conf.model(phase) or 'unknown'}, "
            f"permission mode {conf.permission_mode}) on {layout.prompt(phase)}."
        )


def _say_where_it_stands(call: Call, lab: Lab) -> None:
    if findings := terminal.findings(history.standing(lab.record)):
        call.print(f"\n{findings}\n")
    if lab.state["status"] == "concluded":
        call.print(f"Concluded. The report: {lab.root / layout.REPORT}")
    elif lab.state["awaiting"]:
        call.print("\n".join([*status.gate_lines(lab), "Then run ./loop.sh again."]))
    elif lab.host.stopping.is_set():
        call.print(f"Stopped in the {lab.state['phase']} phase. ./loop.sh carries on from here.")


PARSERS = {"loop": _parser}

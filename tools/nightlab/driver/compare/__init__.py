"""lab compare: one command to a verdict, in a project that it makes for the purpose."""

import shutil

from nightlab.commands import check
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser, gate, positive
from nightlab.contract.errors import LabError
from nightlab.driver import entrance, hangup
from nightlab.driver.compare import making, telling
from nightlab.driver.loop import Loop
from nightlab.machine.study.lab import Lab
from nightlab.machine.workflow import project
from nightlab.record import pending
from nightlab.report import history

TRIALS = 100
EXIT_CODES = {"SUPPORTED": 0, "REFUTED": 4, "UNCERTAIN": 5}
_KILLED_BY = 128
_AS_FLAGS = "Here, what `trial:` would grant is given by --read, --env, --network and --gpus."


def _parser(parser: Parser) -> None:
    parser.does(compare, "nothing", json=True).set_defaults(starts=True, units=None)
    add = parser.add_argument
    add("--run", metavar="CMD", required=True, help="the command to test")
    add("--control", metavar="CMD", help="what it must beat (default: the same command)")
    add("--ref", help="the branch, tag or commit to run it on (default: your files as they are)")
    add("--control-ref", metavar="REF", help="the same for the control")
    add("--metric", metavar="NAME", help="a value that both print (default: their wall time)")
    add("--gate", type=gate, help="what to clear, such as '>= 0.01' (default: any gain)")
    add("--ratio", action="store_true", help="the gate is on the ratio, as it is for wall time")
    add("--guard", metavar="CMD", action="append", default=[], help="must exit with 0, as tests do")
    add(
        "--trials", type=positive, default=TRIALS, metavar="N", help="at most (default %(default)s)"
    )
    add("--time-limit", metavar="SPAN", help="for one trial (default 10m)")
    add("--keep", metavar="DIR", help=f"for its project (default: in {making.USUAL_PLACE})")
    add("--exit-code", action="store_true", help="exit with 4 if REFUTED, and 5 if UNCERTAIN")
    add = parser.add_argument_group("what the commands may reach, beside this folder").add_argument
    add("--read", metavar="PATH", action="append", default=[], help="a file or folder")
    add("--env", metavar="NAME", action="append", default=[], help="a variable of yours")
    add("--network", action="store_true", help="the network")
    add("--gpus", type=int, metavar="N", help="GPUs (default: 1, if there is one)")


def compare(call: Call) -> int | None:
    root = making.free_place(call)
    try:
        making.make(call, root)
        call.root, call.args.needs, call.args.handler = root, "driving", _drive
        return entrance.enter(call)
    finally:
        if not (call.host and call.host.record.started):  # it was refused, so it leaves nothing
            shutil.rmtree(root, ignore_errors=True)


def _drive(call: Call) -> int:
    lab, args = Lab(call.lab.host), call.args
    _check(call, lab)
    project.create(lab, project.read_protocol(lab.root), force=False)
    with hangup.outlived(lab.root), telling.Narrowing(lab.record, call.err) as progress:
        Loop(lab, progress.say, max_sessions=lab.host.conf.max_iterations, wait=False).run()
    if lab.state["status"] != "concluded":
        question = asked.question if (asked := pending.gate(lab.record)) else "It was stopped."
        call.warn(f"There is no verdict yet. {question} To go on, see `lab status` in {lab.root}")
        return _KILLED_BY + lab.host.signals[0] if lab.host.signals else 1
    [found] = history.standing(lab.record)
    call.report(telling.document(lab, found), telling.ending(lab, found, args))
    return EXIT_CODES[found.finding] if args.exit_code else 0


def _check(call: Call, lab: Lab) -> None:
    call.err("Trying each command once.\n")
    found = check.examine(lab, lambda _: None, plans=True, smoke=True)
    if failed := next((line for line in found if line.status == "failed"), None):
        arm = failed.topic.removeprefix("exp01 ")
        hint = f"\n{_AS_FLAGS}" if failed.grants else ""
        raise LabError(f"{arm}: {failed.text}{hint}")
    if not lab.host.isolation.trials.isolates and (call.args.ref or call.args.control_ref):
        call.warn(
            "There is no sandbox, so a package that was installed with `pip install -e` would be "
            "your working copy in both arms."
        )


PARSERS = {"compare": _parser}

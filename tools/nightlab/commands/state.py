"""lab state"""

from typing import Any

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract.errors import LabError, suggest
from nightlab.record import strict_json


def _parser(parser: Parser) -> None:
    verb = parser.verbs()
    get = verb("get", "Print the state, or one key of it").does(state_get, "reading", json=True)
    get.add_argument("key", nargs="?", metavar="KEY", help="such as phase or awaiting.question")
    put = verb("set", "Change phase or status, if the exit check passes")
    put.does(state_set, "writing", json=True)
    put.add_argument("settings", nargs="+", metavar="KEY=VALUE", help="phase=… or status=…")


def state_get(call: Call) -> None:
    value: Any = call.lab.state
    for key in call.args.key.split(".") if call.args.key else ():
        if value is not None and not (isinstance(value, dict) and key in value):
            known = value if isinstance(value, dict) else ()
            raise LabError(f"The state has no key `{call.args.key}`. {suggest(key, known)}")
        value = value and value[key]
    if isinstance(value, str) and not call.args.json:
        call.print(value)
    else:
        call.print_json(value)


def state_set(call: Call) -> None:
    from nightlab.contract.events.runs import RunSealed
    from nightlab.machine.study import gates
    from nightlab.machine.workflow import phases

    lab = call.lab
    settings = dict(setting.partition("=")[::2] for setting in call.args.settings)
    if unknown := [key for key in settings if key not in ("phase", "status")]:
        raise LabError(f"`{unknown[0]}` cannot be set. Only `phase=…` and `status=…` can.")
    phase, status = settings.get("phase"), settings.get("status")
    if phase is not None and status not in (None, "running", "idle"):
        raise LabError("Beside a phase, the status can only be running or idle. Set it afterwards.")
    with gates.opened_if_needed(lab):
        if phase is not None:
            phases.move(lab, phase)
        if status is not None and (phase is None or status != lab.state["status"]):
            phases.set_status(lab, status)
    state = lab.state
    if phase == "execute" and (sealed := lab.record.latest(RunSealed)):
        call.err("".join(f"{line}\n" for line in sealed.sizing))
    summary = {key: dict(state)[key] for key in ("phase", "run", "revision", "status")}
    call.print(strict_json.line(summary).decode())


PARSERS = {"state": _parser}

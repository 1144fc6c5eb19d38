"""lab conf, lab format"""

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract.errors import LabError, suggest
from nightlab.contract.events import FORMAT
from nightlab.contract.manifest import manifest
from nightlab.contract.phases import PHASES
from nightlab.protocol import conf as confs

_NOT_KEYS = ("models", "agents", "values", "warnings")


def _conf_parser(parser: Parser) -> None:
    parser.does(conf, "nothing", json=True)
    parser.add_argument("key", nargs="?", metavar="KEY", help="print its value, or its default")


def _format_parser(parser: Parser) -> None:
    verb = parser.verbs()
    verb("show", "Print the contract that this lab writes").does(show, "nothing", json=True)
    verb("sync", "Regenerate FORMAT.json and the JSON Schemas").does(sync, "nothing")
    verb("version", "Print the format's version").does(version, "nothing", json=True)


def _as_written(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def conf(call: Call) -> None:
    loaded, key = confs.load(call.project), call.args.key
    if key is None:
        call.report(loaded.values, "\n".join(f"{k}={v}" for k, v in loaded.values.items()))
        return
    settings = {name: value for name, value in vars(loaded).items() if name not in _NOT_KEYS}
    known = {name: _as_written(value) for name, value in settings.items()}
    known |= dict.fromkeys((*PHASES, "orchestrator"), "")
    known |= {f"agent.{phase}": loaded.agent_for(phase) for phase in PHASES} | loaded.values
    if key not in known:
        raise LabError(f"`{key}` is not a key of loop.conf. {suggest(key, known)}")
    call.report(known[key], known[key])


def show(call: Call) -> None:
    call.print_json(manifest())


def sync(call: Call) -> None:
    from nightlab.machine import formats

    call.print("\n".join(formats.sync(call.project)))


def version(call: Call) -> None:
    call.report(FORMAT, FORMAT)


PARSERS = {"conf": _conf_parser, "format": _format_parser}

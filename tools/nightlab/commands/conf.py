"""lab conf, lab format"""

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract.events import FORMAT
from nightlab.contract.manifest import manifest
from nightlab.protocol import conf as confs


def _conf_parser(parser: Parser) -> None:
    parser.does(conf, "nothing", json=True)
    parser.add_argument("key", nargs="?", metavar="KEY", help="print its value, or its default")


def _format_parser(parser: Parser) -> None:
    verb = parser.verbs()
    verb("show", "Print the contract that this lab writes").does(show, "nothing", json=True)
    verb("sync", "Regenerate FORMAT.json and the JSON Schemas").does(sync, "nothing")
    verb("version", "Print the format's version").does(version, "nothing", json=True)


def conf(call: Call) -> None:
    loaded, key = confs.load(call.project), call.args.key
    if key is None:
        call.report(loaded.values, "\n".join(f"{k}={v}" for k, v in loaded.values.items()))
    else:
        setting = loaded.setting(key.lower())
        call.report(setting, setting)


def show(call: Call) -> None:
    from nightlab.experiments import registry

    call.print_json(manifest(registry.event_kinds()))


def sync(call: Call) -> None:
    from nightlab.machine.study import formats

    call.print("\n".join(formats.sync(call.project)))


def version(call: Call) -> None:
    call.report(FORMAT, FORMAT)


PARSERS = {"conf": _conf_parser, "format": _format_parser}

"""lab init"""

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.machine.workflow import project


def _parser(parser: Parser) -> None:
    parser.does(init, "writing").set_defaults(starts=True)
    parser.add_argument(
        "--force",
        action="store_true",
        help="start again from PROTOCOL.md, if nothing is sealed yet",
    )


def start(call: Call, *, force: bool = False) -> None:
    protocol = project.read_protocol(call.project)
    for warning in protocol.warnings:
        call.warn(warning)
    project.create(call.lab, protocol, force=force)
    frozen = layout.revision(protocol.front.revision)
    call.print(f"Started {protocol.front.id}, and froze its protocol as {frozen}")


def init(call: Call) -> None:
    start(call, force=call.args.force)
    call.next_step("")


PARSERS = {"init": _parser}

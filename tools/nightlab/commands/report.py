"""lab report"""

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.machine import documents


def _parser(parser: Parser) -> None:
    parser.does(report, "writing")
    parser.add_argument("--prose", metavar="@FILE", help="the prose of REPORT.md")
    parser.add_argument("--claims", metavar="@FILE", help="the prose of CLAIMS.md")


def report(call: Call) -> None:
    lab, args = call.lab, call.args
    if not lab.is_owner:
        lab.require_phase("write the report", "conclude")
    prose = call.text(args.prose, "--prose") if args.prose else None
    claims = call.text(args.claims, "--claims") if args.claims else None
    documents.write_report(lab, prose, claims)
    call.print(f"Wrote {layout.REPORT} and {layout.CLAIMS}")
    if call.role == "phase":
        call.next_step("Read both, write HANDOFF.md, and end the session.")


PARSERS = {"report": _parser}

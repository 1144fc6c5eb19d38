"""lab protocol"""

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.machine.study import current
from nightlab.machine.workflow import decisions, revisions


def _parser(parser: Parser) -> None:
    verb = parser.verbs()
    verb("freeze", "Confirm that PROTOCOL.md is frozen as it stands").does(freeze, "reading")
    activate = verb("activate", "Freeze the next revision, and put it in force")
    activate.does(activate_next, "writing")
    activate.add_argument("--diff-summary", required=True, help="what changed, and why")


def freeze(call: Call) -> None:
    call.print(revisions.frozen_path(call.lab))


def activate_next(call: Call) -> None:
    lab, summary = call.lab, call.args.diff_summary
    edited = lab.is_owner and revisions.working(lab).text != current.protocol(lab.record).text
    if edited or (lab.is_owner and not decisions.cleared(lab)):
        revisions.activate(lab, revisions.working(lab), summary, vouched=True)
    else:
        decisions.activate_proposed(lab, summary)
    revision = lab.state["revision"]
    call.print(f"Revision {revision} is in force, frozen as {layout.revision(revision)}")


PARSERS = {"protocol": _parser}

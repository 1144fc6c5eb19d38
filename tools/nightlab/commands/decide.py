"""lab decide"""

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.machine.analysis import documents
from nightlab.machine.workflow import decisions, phases


def _parser(parser: Parser) -> None:
    verb = parser.verbs()
    revise = verb("revise", "Propose the protocol's next revision, and another run")
    revise.add_argument("protocol", metavar="@FILE", help="the whole revised PROTOCOL.md")
    rerun = verb("rerun", "Propose another run of the same protocol")
    conclude = verb("conclude", "Propose to end the project")
    for each in (revise, rerun, conclude):
        each.does(decide, "writing", json=True)
        each.add_argument("--reason", required=True, help="the result that motivates it")
    aside = verb("set-aside", "Leave an undecided hypothesis out of later runs")
    aside.does(set_aside, "writing").add_argument("hypothesis", metavar="H")
    aside.add_argument("--reason", required=True, help="for the report")


def set_aside(call: Call) -> None:
    lab, name = call.lab, call.args.hypothesis
    with lab.transaction():
        decisions.set_aside(lab, name, call.args.reason)
        if lab.state["status"] == "concluded":
            documents.write_report(lab)
    call.print(f"{name} is set aside. Later plans leave it out, and the report says why.")


def decide(call: Call) -> None:
    lab, kind = call.lab, call.args.verb.removeprefix("decide ")
    text, name = call.file(call.args.protocol) if kind == "revise" else ("", "")
    with lab.transaction():
        proposal = decisions.propose(lab, kind, call.args.reason, text, name)
        if lab.is_owner:
            phases.move(lab, decisions.target(proposal))
    if lab.is_owner:
        call.report(
            proposal.event, f"Run {lab.state['run']} is now in its {lab.state['phase']} phase."
        )
        call.next_step("")
        return
    fate = (
        "A gate is open for the owner." if lab.state["awaiting"] else "The lab will carry it out."
    )
    call.report(proposal.event, f"Proposed to {kind}. {fate}")
    call.next_step("Write HANDOFF.md, and end the session.")


PARSERS = {"decide": _parser}

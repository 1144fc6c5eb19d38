"""lab plan"""

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.machine.sealing import objections
from nightlab.machine.workflow import planning
from nightlab.record import strict_json


def _parser(parser: Parser) -> None:
    put = parser.verbs()("set", "Check a draft against the protocol, and make it this run's plan")
    put.does(plan_set, "writing", json=True)
    put.add_argument(
        "draft",
        nargs="?",
        metavar="@FILE",
        help="leave it out if the protocol spells out every experiment",
    )
    put.add_argument("--ask", action="store_true", help="put a change that needs the owner to them")
    put.add_argument("--reason", default="", help="why a gate, metric, control or scorer changes")


def plan_set(call: Call) -> None:
    args, lab = call.args, call.lab
    draft, name = None, "PROTOCOL.md"
    if args.draft:
        inline = args.draft.lstrip().startswith("{")
        text, name = (args.draft, "the draft") if inline else call.file(args.draft)
        draft = strict_json.parse_object(text, name)
    plan = planning.set_plan(lab, draft, name, ask=args.ask, reason=args.reason)
    if plan is None:
        call.report(lab.state["awaiting"], "The plan is not set yet: a gate is open for the owner.")
        call.next_step("End the session. Once they approve, set this same draft again.")
        return
    run = lab.state["run"]
    lines = (
        f"{each.id} tests {each.hypothesis}: {each.metric} "
        f"{each.gate.words(control=len(each.arms) > 1)} ({plan.spec(each.id, run)})"
        for each in plan.experiments
    )
    measured = (
        f"{each.id} measures {each.metric}, and tests nothing" for each in plan.measurements
    )
    doubts = (
        f"The owner is asked before the seal, unless trials settle it: {each.text}"
        for each in objections.unanswered(lab.record, plan.experiments)
    )
    document = plan.to_json(run, lab.state["revision"], lab.state["updated_at"])
    call.report(document, "\n".join([*lines, *measured, *doubts]))
    call.next_step("Complete each spec, write HANDOFF.md, and end the session.")


PARSERS = {"plan": _parser}

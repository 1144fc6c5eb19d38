"""lab certify"""

from dataclasses import asdict

from nightlab.commands import run
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract.events.runs import RunDone, RunSealed
from nightlab.machine.analysis import judging
from nightlab.machine.running import jobs
from nightlab.machine.study import gates
from nightlab.machine.workflow import phases
from nightlab.report import history, terminal


def _parser(parser: Parser) -> None:
    parser.does(certify, "hosting", json=True, right="working")


def certify(call: Call) -> None:
    """Each step is skipped once it is on the record, so a second call only prints the result."""
    lab, record = call.lab, call.lab.record
    number = lab.state["run"]
    if not record.latest(RunSealed, run=number):
        lab.require_phase("certify", "pilot")
        with gates.opened_if_needed(lab):
            phases.move(lab, "execute")
    if not record.latest(RunDone, run=number):
        if call.forwarded or call.role == "phase":
            call.report({"waiting": True}, "The winner is sealed, and the loop will test it.")
            call.next_step("Write HANDOFF.md, and end the session.", "`lab status`")
            return
        if lab.state["phase"] == "execute":
            jobs.request(lab, "sealed")
            run.run_here(call)
            phases.move(lab, "analyze")
        judging.analyze(lab)
    results = history.results_of(record, number)
    call.report(asdict(results), terminal.findings(results.hypotheses))


PARSERS = {"certify": _parser}

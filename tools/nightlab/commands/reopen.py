"""lab reopen"""

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.contract.events.runs import RunSealed
from nightlab.judge.budget import slot_level
from nightlab.machine.budget import budgets
from nightlab.machine.workflow import extending
from nightlab.report import figures


def _parser(parser: Parser) -> None:
    parser.does(reopen, "writing", json=True)


def reopen(call: Call) -> None:
    lab = call.lab
    extending.reopen(lab)
    run, revision = lab.state["run"], lab.state["revision"] + 1
    level, left = slot_level(len(lab.record.milestones(RunSealed)) + 1), budgets.remaining(lab)
    call.report(
        {"run": run, "level": level, "budgets": left},
        f"Run {run} is open. Its seal will be at a one-sided level of {figures.percent(level)}.\n"
        f"The budgets carry on too. Spent so far: {budgets.spent_words(lab)}.",
    )
    call.next_step(
        "",
        f"Add your question to {layout.PROTOCOL}, with `revision: {revision}` and rev{revision} in "
        "its Changelog. Then run `lab protocol activate`, and `./loop.sh`.",
    )


PARSERS = {"reopen": _parser}

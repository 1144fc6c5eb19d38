"""lab validate, lab verify"""

from dataclasses import asdict

from nightlab.commands.call import Call
from nightlab.commands.dispatch import REFUSED
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.machine.analysis import todays_rules, verification
from nightlab.machine.analysis.judging import Outcomes
from nightlab.machine.workflow import validation

_MOST_SHOWN = 50


def _validate_parser(parser: Parser) -> None:
    parser.does(validate, "writing", json=True).set_defaults(starts=True)


def _verify_parser(parser: Parser) -> None:
    parser.does(verify, "locking", json=True)


def validate(call: Call) -> int:
    problems, warnings = validation.validate(call.lab)
    for warning in warnings:
        call.warn(warning)
    for problem in problems[:_MOST_SHOWN]:
        call.err(f"lab: {problem}\n")
    call.report(
        {"ok": not problems, "problems": problems, "warnings": warnings}, "" if problems else "ok"
    )
    return REFUSED if problems else 0


def verify(call: Call) -> None:
    if not (call.project / layout.EVENTS).exists():
        raise LabError("is missing, so there is no record to verify.", layout.EVENTS)
    record, judged = verification.verify(call.project)
    state = record.state
    runs = {each.run: Outcomes(verdicts=each.verdicts, findings=each.findings) for each in judged}
    weaker = todays_rules.weaker(record)
    lines = [f"The chain of {state['seq']} events is whole, and so is every file that it names."]
    for run, found in runs.items():
        words = (
            f"{name} {verdict} ({found['findings'][name]})"
            for name, verdict in found["verdicts"].items()
        )
        lines.append(f"Run {run}, recomputed from its trials: {', '.join(words)}")
        lines += (f"  {each.words()}" for each in weaker if each.run == run)
    lines.append(f"Head: {state['head']}")
    document = {"ok": True, "events": state["seq"], "head": state["head"], "runs": runs}
    today = [{**asdict(each), "note": each.words()} for each in weaker]
    call.report({**document, "todays_rules": today}, "\n".join(lines))


PARSERS = {"validate": _validate_parser, "verify": _verify_parser}

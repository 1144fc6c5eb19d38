"""lab extend"""

from dataclasses import asdict

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser, positive
from nightlab.machine.workflow import extending
from nightlab.report import figures


def _parser(parser: Parser) -> None:
    parser.does(extend, "writing", json=True)
    parser.add_argument("hypotheses", nargs="*", metavar="H", help="default: all that can go on")
    parser.add_argument(
        "--trials", type=positive, help="at most this many more (default: the likely number)"
    )


def extend(call: Call) -> None:
    event, outlooks = extending.extend(call.lab, call.args.trials, call.args.hypotheses)
    lines = [
        f"Run {event.event['run']} goes on with the seal of run {event.sealed_run}, for up to "
        f"{figures.count(event.trials, 'trial')}. It spends none of the error budget.",
        *(f"{name}: {figures.outlook(each)}" for name, each in outlooks.items()),
    ]
    document = {
        "run": event.event["run"],
        "sealed_run": event.sealed_run,
        "trials": event.trials,
        "hypotheses": {name: asdict(each) for name, each in outlooks.items()},
    }
    call.report(document, "\n".join(lines))
    call.next_step("")


PARSERS = {"extend": _parser}

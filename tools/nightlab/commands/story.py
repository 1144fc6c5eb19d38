"""lab replay, lab digest"""

import time
from dataclasses import asdict
from itertools import groupby
from textwrap import indent

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser, run_number
from nightlab.contract.clock import timestamp
from nightlab.contract.errors import LabError
from nightlab.contract.phases import STATUS_BADGES
from nightlab.report import history, markdown, story

_SECONDS = {"day": 86400, "week": 7 * 86400}


def _replay_parser(parser: Parser) -> None:
    parser.does(replay, "reading", json=True)
    parser.add_argument("--run", type=run_number, help="which (default: the current run)")


def _digest_parser(parser: Parser) -> None:
    parser.does(digest, "reading", json=True)
    periods = parser.add_mutually_exclusive_group()
    for period, summary in (("day", "the last 24 hours (default)"), ("week", "the last 7 days")):
        periods.add_argument(
            f"--{period}", dest="period", action="store_const", const=period, help=summary
        )


def replay(call: Call) -> None:
    current = call.lab.state["run"]
    if (run := call.args.run or current) > current:
        raise LabError(f"There is no run {run}: the latest is run {current}.")
    steps = story.replay(call.lab.record, run)
    lines = [f"Run {run} of {call.lab.state['project']}. Times are UTC."]
    for (day, phase), part in groupby(steps, lambda step: (step.ts[:10], step.phase)):
        lines.append(f"\n{phase}, {day}")
        lines += (f"  {s.ts[11:19]}  {indent(s.words, ' ' * 12).lstrip()}" for s in part)
    call.report([asdict(step) for step in steps], "\n".join(lines))


def digest(call: Call) -> None:
    record, period = call.lab.record, call.args.period or "day"
    recent = story.digest(record, timestamp(time.time() - _SECONDS[period]))
    text = markdown.render(
        "digest",
        digest=recent,
        period=period,
        title=history.protocol(record).front.title,
        state=record.state,
        badge=STATUS_BADGES[record.state["status"]],
    )
    findings = [{"run": e.version.results.run, **asdict(e.hypothesis)} for e in recent.findings]
    call.report({**asdict(recent), "findings": findings}, text.rstrip())


PARSERS = {"replay": _replay_parser, "digest": _digest_parser}

"""lab status"""

from dataclasses import asdict

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract.phases import STATUS_BADGES
from nightlab.judge.budget import PROJECT_BUDGET, spent
from nightlab.machine import budget, current, decisions
from nightlab.machine.lab import Lab
from nightlab.report import history, terminal


def _parser(parser: Parser) -> None:
    parser.does(status, "reading", json=True)


def gate_lines(lab: Lab) -> list[str]:
    if (gate := lab.memory["gate"]) is None:
        return []
    proposal = decisions.latest(lab.record)
    proposed = proposal is not None and proposal["data"]["digest"] == gate["digest"]
    return [
        f"A {gate['gate_type']} gate is open: {gate['question']}",
        *(decisions.diff(lab.record, proposal).splitlines() if proposal and proposed else ()),
        'Answer it: tools/lab gate resolve --approve --note "…"   (or --reject)',
    ]


def status(call: Call) -> None:
    lab = call.lab
    state, memory = lab.state, lab.memory
    standing = history.standing(lab.record)
    seals = len(memory["milestones"].get("run.sealed", ()))
    answers = lab.record.this_run("gate.resolved", "session.end", "phase.enter")[-1:]
    lines = [
        f"{state['project']}: {state['phase']}, run {state['run']}, revision {state['revision']}. "
        f"{STATUS_BADGES[state['status']]}.",
        *(f"Waiting to run: {job['kind']} trials" for job in memory["jobs"]),
        *(f"Held: {reason}" for reason in memory["held"]),
        *filter(None, [terminal.findings(standing)]),
        f"Spent: {budget.spent_words(lab)}; {spent(seals):.1%} of the {PROJECT_BUDGET:.0%} error budget.",
        *gate_lines(lab),
    ]
    document = {
        **{
            key: dict(state)[key]
            for key in ("project", "phase", "run", "revision", "status", "awaiting")
        },
        **{key: dict(memory)[key] for key in ("jobs", "held", "spend")},
        "answer": next((e["data"] for e in answers if e["type"] == "gate.resolved"), None),
        "planned": current.plan_event(lab.record) is not None,
        "seals": seals,
        "findings": [asdict(each) for each in standing],
    }
    call.report(document, "\n".join(lines))


PARSERS = {"status": _parser}

"""lab certify, lab candidates and lab search"""

from dataclasses import asdict, replace

from nightlab.commands import run
from nightlab.commands.call import Call, table
from nightlab.commands.parser import Parser, positive, run_number
from nightlab.contract.errors import LabError, suggest
from nightlab.contract.events.runs import PlanSet, RunDone, RunSealed
from nightlab.experiments.search import nights
from nightlab.experiments.search.events import SearchClosed, SearchContinued
from nightlab.experiments.search.report import SECTION
from nightlab.experiments.search.spec import WINNER, SearchSpec
from nightlab.machine.analysis import judging
from nightlab.machine.budget import budgets
from nightlab.machine.running import jobs
from nightlab.machine.sealing.sizing import Sizer
from nightlab.machine.study import current, gates
from nightlab.machine.study import rows as study_rows
from nightlab.machine.workflow import extending, phases
from nightlab.record.transaction import shorten
from nightlab.report import history, terminal

_RESERVE_SPENT = (
    "The reserve is spent. Add rows to the data, or the certificate will ask to reuse the old "
    "ones, and its finding will be UNCERTAIN."
)


def _candidates_parser(parser: Parser) -> None:
    parser.does(candidates, "reading", json=True, right="reading")
    parser.add_argument("id", nargs="?", help="such as c012, or `winner` for all that it changed")
    parser.add_argument("--exp", help="the search, if there are several")
    parser.add_argument("--run", type=run_number, help="default: the latest with a search")


def _search_parser(parser: Parser) -> None:
    parser.does(search_on, "writing", json=True, right="owning")
    parser.add_argument("--trials", type=positive, help="for the night (default: as in `budgets`)")


def _certify_parser(parser: Parser) -> None:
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


def candidates(call: Call) -> None:
    args = call.args
    search = SECTION.one(call.lab.record, args.exp, args.run)
    rows = {row.id: row for row in search.rows}
    if args.id is None:
        cells = (
            (r.id, r.score_words, r.outcome, shorten(r.words, 70), shorten(r.detail, 70))
            for r in rows.values()
        )
        header = ("id", search.start.metric, "outcome", "idea", "why")
        call.report([asdict(row) for row in rows.values()], table(header, cells))
        return
    if best := search.history.best:
        rows[WINNER] = replace(rows[best.id], settings=search.changes, diff=search.diff)
    if (row := rows.get(args.id)) is None:
        raise LabError(f"{search.id} has no candidate `{args.id}`. {suggest(args.id, rows)}")
    outcome = f"{search.start.metric} {row.score_words}, {row.outcome}: {row.detail}"
    call.report(asdict(row), f"{row.id}: {row.words}\n{outcome}\n\n{row.diff}".rstrip())


def search_on(call: Call) -> None:
    """The plan is the last search's, less the hypotheses that had none."""
    lab, record = call.lab, call.lab.record
    if (closed := record.latest(SearchClosed)) is None:
        raise LabError("No search has ended, so there is none to go on with. Run `./loop.sh`.")
    planned = record.milestones(PlanSet, run=closed.event["run"])[-1]
    plan = current.plan_of(record, planned)
    tested = {each.hypothesis for each in plan.experiments if isinstance(each, SearchSpec)}
    plan = replace(plan, experiments=tuple(e for e in plan.experiments if e.hypothesis in tested))
    lines = []
    with lab.transaction() as tx:
        extending.explore_again(lab, plan, planned.event["revision"], call.args.trials)
        plan = current.plan(record)
        for spec in (each for each in plan.experiments if isinstance(each, SearchSpec)):
            last = nights.last_night(spec, record)
            why = nights.why_afresh(spec, last, record) if last else "it has not been searched"
            lines.append(
                f"{spec.id} {f'starts afresh, since {why}' if why else 'goes on from its winner'}."
            )
            tx.emit(lines[-1], SearchContinued(exp=spec.id))
        if Sizer(lab, plan, None, study_rows.current_rows(lab)).reuse:
            call.warn(_RESERVE_SPENT)
    left = budgets.remaining(lab)
    room = ", ".join(budgets.amount(key, value) for key, value in left.items())
    lines.append(f"Run {lab.state['run']} has {room or 'no budget'}, and a certificate of its own.")
    call.report({"run": lab.state["run"], "budgets": left}, "\n".join(lines))
    call.next_step("")


PARSERS = {"certify": _certify_parser, "candidates": _candidates_parser, "search": _search_parser}

"""The owner goes on after a verdict: with the last seal, or with another night of exploring."""

from collections.abc import Sequence
from typing import NamedTuple

from nightlab.contract import layout
from nightlab.contract.errors import LabError, suggest
from nightlab.contract.events.project import PhaseEntered, StatusSet
from nightlab.contract.events.runs import PlanSet, RunExtended, RunSealed
from nightlab.contract.phases import PHASES
from nightlab.judge.results import Outlook
from nightlab.machine.analysis import results
from nightlab.machine.budget import budgets, spend
from nightlab.machine.running import jobs
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.machine.study import current, gates
from nightlab.machine.study.lab import Lab
from nightlab.machine.workflow import phases, planning, project, revisions
from nightlab.protocol.document import Protocol
from nightlab.protocol.plan import Plan
from nightlab.record.strict_json import Json
from nightlab.report import figures, history

_SEALED_KEYS = {"edit", "workdir", "trial", "data", "accept"}


class Extension(NamedTuple):
    event: RunExtended
    outlooks: dict[str, Outlook]
    """By hypothesis."""


def extend(lab: Lab, trials: int | None, hypotheses: Sequence[str] = ()) -> Extension:
    """With no number of trials, it takes those that would probably settle the tests."""
    record = lab.record
    lab.require_owner("extend a test")
    with lab.transaction() as tx:
        sealed = _last_seal(lab)
        confirmation = Confirmation.of_seal(record, sealed)
        _require_as_sealed(lab, confirmation)
        outlooks = _outlooks(lab, confirmation, hypotheses)
        trials = _enough(trials, outlooks)
        _begin_run(lab, "The owner has chosen to extend the test.")
        run = sealed.event["run"]
        plan = record.read(record.milestones(PlanSet, run=run)[-1])
        kept = f"{layout.run(lab.state['run'])}/plan-1.json"
        for path in (kept, layout.PLAN):
            tx.write_bytes(path, plan)
        tx.emit(f"Kept the plan of run {run}", PlanSet(file=kept, approval=""))
        more = figures.count(trials, "trial")
        event = tx.emit(f"{', '.join(outlooks)} may go on for {more}", RunExtended(
            sealed_run=run, hypotheses=list(outlooks), trials=trials, spent=spend.count_trials(lab)
        ))  # fmt: skip
        if phases.is_out_of_trials(lab):
            raise LabError(f"A unit runs each arm, which takes more than {more}. Raise `--trials`.")
        for phase in PHASES[1 : PHASES.index("execute") + 1]:
            phases.step(tx, phase)
    project.make_run_folders(lab)
    return Extension(event, outlooks)


def reopen(lab: Lab) -> None:
    lab.require_owner("reopen the project")
    with lab.transaction():
        _require_ended(lab)
        _begin_run(lab, "The owner has reopened the project.", may_retest=False)
    project.make_run_folders(lab)


def explore_again(lab: Lab, plan: Plan, revision: int, trials: int | None) -> None:
    """A new run of a plan that was made under `revision`, with the budgets afresh.

    Its seal spends the next error budget. What the owner has revised since is taken up.
    """
    lab.require_owner("start another night")
    with lab.transaction() as tx:
        _require_ended(lab)
        _begin_run(lab, "The owner has chosen another night.")
        if (written := revisions.working(lab)).text != current.protocol(lab.record).text:
            revisions.activate(lab, written, "For another night.", vouched=True)
        budgets.renew(lab, trials)
        if lab.state["revision"] == revision:
            planning.record_plan(lab, plan)
        else:
            planning.set_plan(lab, _not_spelled(lab, plan, revision), layout.PLAN, ask=False)
        for phase in ("build", "pilot"):
            phases.step(tx, phase)
        jobs.request(lab, "smoke")
        jobs.request(lab, "pilot")
    project.make_run_folders(lab)


def _not_spelled(lab: Lab, plan: Plan, revision: int) -> Json:
    """As a draft: what a plan added to its protocol, where today's is silent too."""
    then = history.protocol_of(lab.record, history.revision(lab.record, revision))
    entries = []
    for each in plan.experiments:
        owners = {
            key for p in (then, current.protocol(lab.record)) for key in p.spelled.get(each.id, ())
        }
        entries.append(each.model_dump(mode="json", exclude_defaults=True, exclude=owners - {"id"}))
    return {"experiments": entries}


def _begin_run(lab: Lab, note: str, *, may_retest: bool = True) -> None:
    with lab.transaction() as tx:
        if lab.state["awaiting"]:
            gates.resolve(lab, approve=False, note=note)
        if lab.state["status"] != "running":
            tx.emit("Running again", StatusSet(status="running"))
        entered = PhaseEntered(from_=lab.state["phase"], to="init", vouched=may_retest)
        phases.step(tx, "init", entered)


def _last_seal(lab: Lab) -> RunSealed:
    if (sealed := lab.record.latest(RunSealed)) is None:
        raise LabError("No test has been sealed, so there is none to extend.")
    _require_ended(lab)
    return sealed


def _require_ended(lab: Lab) -> None:
    if (phase := lab.state["phase"]) not in ("decide", "conclude"):
        raise LabError(
            f"Run {lab.state['run']} is still in its {phase} phase. Let `./loop.sh` finish it, or "
            'end it with `lab run abandon --reason "…"`.'
        )


def _require_as_sealed(lab: Lab, confirmation: Confirmation) -> None:
    revisions.frozen_path(lab)
    number = confirmation.seal.revision
    then = history.protocol_of(lab.record, history.revision(lab.record, number))

    def parts(protocol: Protocol) -> dict[str, object]:
        spelled = [protocol.spelled.get(each.id) for each in confirmation.plan.experiments]
        stated = (
            protocol.hypotheses.get(each.hypothesis) for each in confirmation.plan.by_hypothesis
        )
        return {
            **protocol.front.model_dump(include=_SEALED_KEYS),
            "max_wall_clock_per_trial": protocol.front.budgets.max_wall_clock_per_trial,
            "experiments": spelled,
            "Success criteria": [each and (each.statement, each.criterion) for each in stated],
        }

    now = parts(current.protocol(lab.record))
    if changed := [f"`{key}`" for key, value in parts(then).items() if value != now[key]]:
        raise LabError(
            f"The protocol's {' and '.join(changed)} changed after the seal, and a test can go on "
            f"only as it was sealed, under {layout.revision(number)}."
        )


def _outlooks(lab: Lab, confirmation: Confirmation, asked: Sequence[str]) -> dict[str, Outlook]:
    tested = {part.hypothesis for part in confirmation.plan.by_hypothesis}
    standing = {each.id: each for each in history.standing(lab.record) if each.id in tested}
    if unknown := [name for name in asked if name not in standing]:
        raise LabError(
            f"The last seal did not test `{unknown[0]}`. {suggest(unknown[0], standing)}"
        )
    found, refusals = {}, []
    for name in asked or standing:
        hypothesis = standing[name]
        if hypothesis.verdict != "INCONCLUSIVE":
            refusals.append(f"{name} has its verdict, {hypothesis.verdict}.")
        elif outlook := results.outlook(confirmation, name):
            found[name] = outlook
        else:
            refusals.append(f"{name} cannot go on. {figures.why_it_ended(hypothesis)}")
    if not found or (asked and refusals):
        raise LabError(" ".join(refusals))
    return found


def _enough(trials: int | None, outlooks: dict[str, Outlook]) -> int:
    if trials:
        return trials
    if likely := sum(each.likely or 0 for each in outlooks.values()):
        return likely
    most = sum(each.most for each in outlooks.values())
    raise LabError(
        f"Even the {most} more trials that the seal allows would probably not settle it. "
        "To go on all the same, give `--trials`."
    )

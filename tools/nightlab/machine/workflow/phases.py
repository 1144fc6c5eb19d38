"""Moving between phases. Whoever asks for a move, the same exit check decides it."""

import math
from collections.abc import Sequence
from itertools import takewhile

from nightlab.contract.errors import LabError, suggest
from nightlab.contract.events.project import (
    PhaseEntered,
    PhaseExited,
    PhaseHeld,
    ProjectConcluded,
    StatusSet,
)
from nightlab.contract.events.runs import RunAbandoned, RunDone
from nightlab.contract.events.sessions import SessionEnded
from nightlab.contract.events.trials import JobDone, JobRequested
from nightlab.contract.phases import PHASES, TRANSITIONS
from nightlab.machine.analysis import documents, judging
from nightlab.machine.budget import budgets
from nightlab.machine.running import jobs, measuring
from nightlab.machine.sealing import designs, seal
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.machine.sealing.exploration import Explored
from nightlab.machine.study import current
from nightlab.machine.study import rows as project_rows
from nightlab.machine.study.gates import OR_ABANDON, NeedsOwner
from nightlab.machine.study.lab import Lab
from nightlab.machine.workflow import decisions, project
from nightlab.record import pending
from nightlab.record.git import RecordError
from nightlab.record.transaction import Transaction, shorten
from nightlab.report import history
from nightlab.trials import disks, evidence, manual

MOST_LAPS = 3


class NotReady(LabError):
    """An exit check failed."""

    def __init__(self, phase: str, reasons: Sequence[str]) -> None:
        super().__init__(f"Cannot leave {phase} yet:" + "".join(f"\n- {each}" for each in reasons))
        self.reasons = reasons


def _require(lab: Lab, reasons: Sequence[str]) -> None:
    if reasons:
        raise NotReady(lab.state["phase"], reasons)


def _require_nothing_open(lab: Lab) -> None:
    reasons = [
        f"Trial {trial} is open. Close it with `lab trial done {trial}`, or wait for the lab to."
        for trial in lab.state["active_trials"]
    ]
    if lab.memory["jobs"]:
        reasons.append(
            "A job is waiting. The loop runs it once no session is alive, and then moves on."
        )
    _require(lab, reasons)


def step(tx: Transaction, to: str, entered: PhaseEntered | None = None) -> None:
    left = tx.state["phase"]
    tx.emit(f"Left {left}", PhaseExited(from_=left, to=to))
    tx.emit(f"Entered {to}", entered or PhaseEntered(from_=left, to=to))


def move(lab: Lab, to: str) -> None:
    """Leave the current phase, if its exit check passes. Leaving pilot for execute is the seal."""
    with lab.record.mutex:
        lab.require_phase("change phase")
        phase = lab.state["phase"]
        if to not in PHASES:
            raise LabError(f"`{to}` is not a phase. {suggest(to, PHASES)}")
        if to not in TRANSITIONS[phase]:
            legal = (
                " or ".join(TRANSITIONS[phase]) or "nothing but `lab state set status=concluded`"
            )
            raise LabError(f"Illegal transition from {phase} to {to}. After {phase} comes {legal}.")
        _require_nothing_open(lab)
        if (phase, to) in (("build", "pilot"), ("pilot", "execute")):
            current.plan(lab.record)
            _require(lab, jobs.commit_code(lab))
        with lab.transaction() as tx:
            step(tx, to, _exit(lab, tx, to))
        project.make_run_folders(lab)


def _exit(lab: Lab, tx: Transaction, to: str) -> PhaseEntered | None:
    """Check the way out of the current phase, and do what leaving it entails."""
    record, phase = lab.record, lab.state["phase"]
    if phase == "init":
        current.plan(record)
    elif phase == "pilot" and to == "build":
        if lab.memory["laps"] + 1 >= MOST_LAPS and not lab.is_owner:
            raise NeedsOwner(
                f"This would be lap {MOST_LAPS} between pilot and build. Approve to go on, with "
                "any advice as the note; reject to have the run abandoned.",
                gate_type="stalled",
                about=OR_ABANDON,
            )
    elif phase in ("build", "pilot"):
        project_rows.current_rows(lab)
        explored = Explored(record)
        piloted = explored.plan.experiments if phase == "pilot" else ()
        chosen = ((each, designs.of(lab, explored, each).has_pilot) for each in piloted)
        problems = [p for e, has in chosen for p in explored.pilot_problems(e, has_pilot=has)]
        for name in measuring.due(record) if phase == "pilot" else ():
            problems.append(f"{name} has not been measured. Run `lab run pilot {name}`.")
        _require(lab, [*explored.smoke_problems(), *problems])
        if phase == "pilot":
            seal.seal(lab, tx, explored)
    elif phase == "execute":
        confirmation = Confirmation.current(record)
        if is_out_of_trials(lab):
            raise budgets.OutOfTrials(f"{budgets.trials_spent(lab)}.")
        if not (confirmation and confirmation.finished):
            _require(lab, ["Sealed trials are still to run. Ask for them with `lab run sealed`."])
    elif phase == "analyze":
        if record.latest(RunDone, run=lab.state["run"]) is None:
            _require(lab, ["The run has no verdicts yet. Run `lab analyze`."])
    else:
        return decisions.leave(lab, to)
    return None


def conclude(lab: Lab) -> None:
    with lab.transaction() as tx:
        lab.require_phase("conclude", "conclude")
        if not documents.has_report(lab):
            _require(lab, ["There is no report. Run `lab report --prose @drafts/REPORT.md`."])
        findings = {each.id: each.finding for each in history.standing(lab.record)}
        headline = ", ".join(f"{name} {finding}" for name, finding in findings.items())
        title = shorten(current.protocol(lab.record).front.title, 80)
        tx.emit(f"{title}: {headline}", ProjectConcluded(runs=lab.state["run"], findings=findings))
        documents.write_report(lab)


def set_status(lab: Lab, status: str) -> None:
    if status == "concluded":
        conclude(lab)
        return
    if status not in ("running", "idle"):
        raise LabError(
            "The status can be set to running, idle or concluded. To wait, raise a gate."
        )
    with lab.transaction() as tx:
        lab.require_phase("set the status")
        if status != lab.state["status"]:
            tx.emit(f"Now {status}", StatusSet(status=status))


def abandon(lab: Lab, reason: str) -> None:
    """Walk the legal edges to decide. Whatever was not finished is recorded as INCONCLUSIVE."""
    with lab.transaction() as tx:
        lab.require_phase("abandon the run", *PHASES[: PHASES.index("decide")])
        if not reason.strip():
            raise LabError("Abandoning a run needs a reason, which goes into the report.")
        lab.require_no_job_in_hand("abandon the run")
        for job in pending.jobs(lab.record):
            jobs.finish(lab, job, "The run was abandoned.")
        for trial in list(lab.state["active_trials"]):
            manual.close(
                lab.record, lab.by, evidence.launch_of(lab.record, trial)[0], verdict=None, note="",
                summary="The lab closed this trial.", kill_reason="the run was abandoned",
            )  # fmt: skip
        _require_nothing_open(lab)
        has_only_measured = current.plan_event(lab.record) and _has_only_measured(lab)
        if lab.state["phase"] != "analyze" and not has_only_measured:
            if is_out_of_trials(lab):
                tx.emit(reason, RunAbandoned(reason=reason, out_of_trials=True))
            else:
                tx.emit(f"Abandoned: {reason}", RunAbandoned(reason=reason))
        as_the_lab = Lab(lab.host)
        while (phase := lab.state["phase"]) != "decide":
            if phase == "analyze":
                judging.analyze(as_the_lab)
            step(tx, TRANSITIONS[phase][0])


def _has_only_measured(lab: Lab) -> bool:
    """Then it has done all that it was for."""
    return not (current.plan(lab.record).experiments or measuring.due(lab.record))


def is_out_of_trials(lab: Lab) -> bool:
    """Whether the run can get no further for want of them."""
    if lab.state["phase"] not in PHASES[: PHASES.index("analyze")]:
        return False
    if (left := budgets.trials_left(lab)) == math.inf:
        return False
    if (confirmation := Confirmation.current(lab.record)) is None:
        return left < 1
    return (unit := confirmation.next_unit) is not None and left < unit.trials


def advance(lab: Lab) -> None:
    """The lab's turn after a session: move on, or put on record why a fresh session is needed."""
    lab, phase = Lab(lab.host), lab.state["phase"]
    try:
        if phase == "conclude":
            conclude(lab)
        elif phase == "decide":
            proposal = decisions.cleared(lab)
            move(lab, decisions.target(proposal) if proposal else "conclude")
        elif not (phase in ("build", "pilot") and _ask_for_smoke(lab)):
            move(lab, TRANSITIONS[phase][0])
    except NeedsOwner as need:
        need.open_gate(lab)
    except seal.NothingToConfirm as nothing:
        abandon(lab, nothing.reason)
    except budgets.OutOfTrials as spent:
        abandon(lab, spent.why)
    except RecordError:
        raise  # a fault of the repository, which no session can fix
    except LabError as error:
        if disks.is_cause_of(error):
            raise
        reasons = error.reasons if isinstance(error, NotReady) else [str(error)]
        kept = [shorten(lab.record.redactor.text(reason), 450) for reason in reasons[:5]]
        with lab.transaction() as tx:
            tx.emit(f"Cannot leave {phase} yet: {kept[0]}", PhaseHeld(reasons=kept))


def _ask_for_smoke(lab: Lab) -> bool:
    """Code that nobody has tried needs no session's judgement, only a smoke trial."""
    recent = lab.record.this_run(SessionEnded, JobRequested, JobDone)
    since_session = list(takewhile(lambda e: not isinstance(e, SessionEnded), reversed(recent)))
    ended = [each for each in since_session if isinstance(each, JobDone)]
    _require(lab, [job.detail for job in ended if not job.ok] or jobs.commit_code(lab))
    explored = Explored(lab.record)
    asked_already = any(isinstance(each, JobRequested) for each in since_session)
    if asked_already or not any(map(explored.unproven, explored.plan.experiments)):
        return False
    return jobs.request(lab, "smoke") is not None

"""Jobs: a session asks for trials and ends, and the lab runs them while no tokens are spent."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from random import Random

from nightlab.contract import chance, layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import base
from nightlab.contract.events.logged import Noted
from nightlab.contract.events.trials import JobDone, JobKind, JobRequested, TrialResult
from nightlab.contract.phases import Stage
from nightlab.experiments import registry
from nightlab.experiments.base import Exploration, Unit
from nightlab.machine.budget import budgets
from nightlab.machine.running import measuring, placement
from nightlab.machine.running.bench import JobBench, Stopped
from nightlab.machine.sealing import seal
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.machine.sealing.exploration import PILOT_UNITS, Explored
from nightlab.machine.study import current, provenance
from nightlab.machine.study import rows as project_rows
from nightlab.machine.study.gates import OR_ABANDON, NeedsOwner
from nightlab.machine.study.lab import Lab
from nightlab.protocol.schema import Experiment
from nightlab.record import code, pending
from nightlab.record.git import RecordError
from nightlab.record.pending import WaitingJob
from nightlab.record.strict_json import Json
from nightlab.record.transaction import shorten
from nightlab.trials import disks
from nightlab.trials.executor import Unplaceable
from nightlab.trials.runner import Runner
from nightlab.trials.spec import STAGES, ByRow, Inputs
from nightlab.trials.workspace import Workspace

_Environment = tuple[str | None, Sequence[str]]
"""Its digest, and the parts of it that are not the sealed ones."""

MOST_PILOT_UNITS = 10_000

_PHASES = {
    "smoke": ("build", "pilot"),
    "calibration": ("init", "build", "pilot"),
    "pilot": ("pilot",),
    "sealed": ("execute",),
}
_UNITS = {"pilot": PILOT_UNITS, "calibration": 0}
"""A calibration is a type's exploring without the pilot that may follow it."""


def request(
    lab: Lab,
    kind: JobKind,
    experiments: Sequence[str] = (),
    units: int | None = None,
    *,
    review: bool = False,
) -> JobRequested | None:
    """Ask for a job. Returns None if the same one is already waiting."""
    with lab.transaction() as tx:
        lab.require_phase(f"run {kind} trials", *_PHASES[kind])
        if (units or 0) > MOST_PILOT_UNITS:
            raise LabError(f"A pilot has {MOST_PILOT_UNITS} units at most. Lower `--units`.")
        plan = current.plan(lab.record)
        names, units = sorted({plan.get(n).id for n in experiments}), units or _UNITS.get(kind, 1)
        waiting = ((j.kind, j.experiments, j.units, j.review) for j in pending.jobs(lab.record))
        if (kind, names, units, review) in waiting:
            return None
        return tx.emit(f"Asked for {kind} trials", JobRequested(
            kind=kind, experiments=names, units=units, review=review, seed=chance.fresh_seed(),
            agent=provenance.agent(lab),
        ))  # fmt: skip


def commit_code(lab: Lab) -> list[str]:
    """Commit what trials will run. Returns why any of it could not be."""
    session = lab.host.session
    if session is None:
        return code.commit(lab.record, current.code_paths(lab.record), "Add the code for trials")
    session.save_work()
    return code.commit(lab.record, session.access.edit, "Add the session's code")


def run_waiting(lab: Lab) -> list[JobDone]:
    """Run the waiting jobs until none is left, a gate opens, or the lab is stopped.

    A job that needs an agent's judgement raises NeedsSession, and stays waiting.
    """
    lab, done = Lab(lab.host), []
    while lab.memory["jobs"] and not lab.state["awaiting"]:
        job = pending.jobs(lab.record)[0]
        try:
            after = (_run_sealed if job.kind == "sealed" else _explore)(lab, job)
        except Stopped:
            lab.record.commit("Add the trials so far")
            break
        except RecordError:
            raise
        except LabError as error:
            if disks.is_cause_of(error):
                raise
            with lab.transaction():
                done.append(finish(lab, job, str(error)))
                _ask_if_needed(lab, error)
        else:
            done.append(finish(lab, job, None, after))
    return done


def _ask_if_needed(lab: Lab, error: LabError) -> None:
    if isinstance(error, Unplaceable):
        advice = "Then approve; or reject to have the run abandoned."
        error = NeedsOwner(f"{error} {advice}", gate_type="blocked", about=OR_ABANDON)
    if isinstance(error, NeedsOwner) and not lab.state["awaiting"]:
        error.open_gate(lab)


def finish(
    lab: Lab, job: WaitingJob, fault: str | None, after: _Environment | None = None
) -> JobDone:
    with lab.transaction() as tx:
        detail = shorten(lab.record.redactor.text(fault or ""), 600)
        done = JobDone(job=job.job, kind=job.kind, ok=not fault, detail=detail, review=job.review)
        msg = f"The {job.kind} trials {f'stopped: {detail}' if fault else 'are done'}"
        if after:
            done = base.replace(done, environment=after[0], changed=after[1])
        return tx.emit(msg, done)


def _runner(lab: Lab, job: WaitingJob, workspace: Workspace, commit: str) -> Runner:
    workspace.sandbox.sweep(workspace.label)
    return Runner(
        workspace, commit=commit, isolation=lab.host.isolation.level, agent=job.agent,
        should_stop=lab.host.aborting.is_set,
    )  # fmt: skip


def _explore(lab: Lab, job: WaitingJob) -> None:
    if problems := commit_code(lab):
        raise LabError(" ".join(problems))
    rows = project_rows.current_rows(lab)
    explored = Explored(lab.record)

    def inputs(experiment: Experiment, unit: Unit) -> Inputs | None:
        if rows is None or unit.purpose not in ("smoke", "pilot"):
            return rows.exploratory(unit.seed) if rows else None
        # Two seeds on one fold tell the seeds' noise from the rows'.
        paired = unit.purpose == "pilot" and not experiment.units
        fold = job.seed + unit.index // 2 if paired else unit.seed
        return rows.trying(experiment, fold)

    def choice(experiment: Experiment) -> Json:
        return explored.frozen(experiment).choice

    with seal.workspace(lab, explored.tree) as space, placement.executor(lab, space) as executor:
        runner = _runner(lab, job, space, lab.record.git.head() or "")
        bench = JobBench(lab, runner, executor, explored.version, inputs, choice, explored.results)
        for experiment in explored.plan.experiments:
            if job.experiments and experiment.id not in job.experiments:
                continue
            current.require_owners_keys(lab.record, experiment)
            kind, random = registry.named(experiment.type), Random(f"{job.seed} {experiment.id}")
            if job.kind != "smoke":
                kind.explore(experiment, Exploration(job.units, random), bench)
                continue
            unproven = explored.unproven(experiment)
            for unit in kind.draw(experiment, "smoke", 1, random):
                bench.run(experiment, [replace(unit, arms=tuple(unproven))])
        asked = job.kind == "pilot" and (job.experiments or explored.plan.slugs)
        for name in (each for each in measuring.due(lab.record) if asked and each in asked):
            experiment, random = explored.plan.get(name), Random(f"{job.seed} {name}")
            registry.named(experiment.type).explore(experiment, Exploration(1, random), bench)
            measuring.close(lab, explored, experiment)


def _run_sealed(lab: Lab, job: WaitingJob) -> _Environment:
    """Returns what the job's last event must add: the environment after the last trial."""
    record = lab.record
    confirmation = Confirmation.current(record)
    assert confirmation
    sealed, draw = confirmation.seal, confirmation.draw
    _check_unchanged(lab, confirmation)
    rows = project_rows.current_rows(lab)

    def inputs(experiment: Experiment, unit: Unit) -> Inputs | None:
        in_blocks = sealed.experiments[experiment.id].claims[0].claim.unit == "seed"
        by_row: ByRow = "never" if in_blocks else "always"
        return rows.reserved(draw.block(experiment.id, unit), by_row) if rows else None

    def version(experiment: Experiment, arm: str) -> str:
        return sealed.experiments[experiment.id].versions[arm]

    def choice(experiment: Experiment) -> Json:
        return confirmation.choices[experiment.id]

    # The tree is no commit's own, so a fresh clone must work it out again.
    with seal.workspace(lab, code.tree(record, sealed.commit), sealed.commit) as space:
        runner = _runner(lab, job, space, sealed.commit)
        seal.require_same_environment(lab, space, sealed)
        admit = partial(placement.admit_to_sealed_run, lab, space, sealed.environment_digest)
        with placement.executor(lab, space, admit) as executor:
            bench = JobBench(lab, runner, executor, version, inputs, choice, confirmation.results)
            takes_turns = budgets.trials_left(lab) < math.inf and not confirmation.extensions
            passes = (STAGES[:1], STAGES) if takes_turns else (STAGES,)
            with suppress(budgets.OutOfTrials):  # the loop then ends the run with what it has
                for stages, experiment in product(passes, confirmation.plan.experiments):
                    _confirm(experiment, confirmation, bench, stages)
            here, changed = seal.environment_now(lab, sealed)
            _tell_of_edits(lab, sealed.commit)
            after = executor.environment_after(here, _nodes_that_count(lab))
            return after, changed


def _tell_of_edits(lab: Lab, commit: str) -> None:
    """An owner who has edited a script since the seal may think that the trials ran the edit."""
    changed = lab.record.git.paths("diff", "--name-only", "--ignore-submodules=dirty", commit, "--")
    if edited := [
        path
        for path in changed
        if code.reaches_trials(path) and not layout.within(path, layout.CONTROLS)
    ]:
        with lab.transaction() as tx:
            msg = f"The trials ran the sealed code, without the later edits to {', '.join(edited)}"
            tx.emit(msg, Noted.from_json({}))


def _nodes_that_count(lab: Lab) -> set[str]:
    results = lab.record.this_run(TrialResult)
    counted = (each for each in results if each.purpose in STAGES and each.status != "infra")
    return {each.node for each in counted if each.node}


def _confirm(
    experiment: Experiment, confirmation: Confirmation, bench: JobBench, stages: Sequence[Stage]
) -> None:
    kind, choice = registry.named(experiment.type), confirmation.choices[experiment.id]
    if confirmation.due(experiment):
        _refuse_changed(kind.changed(experiment, choice, bench))
    at_once = bench.grants.parallel
    while (now := Confirmation.current(bench.record)) and (units := now.due(experiment, at_once)):
        if units[0].purpose not in stages:
            return
        bench.run(experiment, bench.within_budget(units))
    kind.changed(experiment, choice, bench)  # too late to ask, but the checks read what it records


def _check_unchanged(lab: Lab, confirmation: Confirmation) -> None:
    """What the seal holds only by its digest must still be what it was."""
    sealed, table = confirmation.seal, project_rows.table(lab.record)
    changed = (
        "The data file" if sealed.data and table and table.sha256 != sealed.data.sha256 else None
    )
    for experiment in confirmation.plan.experiments:
        digests = sealed.experiments[experiment.id].outside_scorer
        if digests and digests != seal.outside_scorer(experiment.scorer, lab.root):
            changed = f"The scorer of {experiment.id}"
    _refuse_changed(changed)


def _refuse_changed(changed: str | None) -> None:
    if changed:
        raise NeedsOwner(
            f"{changed} has changed since the seal. Put back the one that was sealed and approve, "
            "or reject to have the run abandoned.",
            gate_type="blocked",
            about=OR_ABANDON,
        )

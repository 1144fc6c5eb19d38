"""The seal: fix all that could be tuned to a result, pay for the test, and only then draw."""

import re
from dataclasses import replace
from pathlib import Path

from nightlab.agents.shell import named_paths
from nightlab.contract import chance, layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.project import ProjectAdopted
from nightlab.contract.events.runs import RunSealed, UnitsDrawn
from nightlab.contract.events.sessions import CodeChanged
from nightlab.contract.rules import CURRENT
from nightlab.experiments import registry
from nightlab.experiments.base import Unit
from nightlab.judge.budget import slot_level
from nightlab.judge.checks import firewall
from nightlab.machine.budget import budgets
from nightlab.machine.sealing import exposure, hopeless, objections
from nightlab.machine.sealing.exploration import Explored
from nightlab.machine.sealing.sealed import Draw, Seal, SealedData, SealedExperiment
from nightlab.machine.sealing.sizing import SizedExperiment, Sizer
from nightlab.machine.study import current, gates
from nightlab.machine.study import rows as project_rows
from nightlab.machine.study.lab import Lab
from nightlab.protocol.plan import Plan
from nightlab.protocol.schema import Experiment
from nightlab.record import code, files, strict_json
from nightlab.record.store import Record
from nightlab.record.transaction import Transaction, shorten
from nightlab.trials.workspace import Workspace, scorer_files

_A_WINNERS_BRANCH = re.compile(r"nightlab(-\d+)?[-/]r\d{3,}-")
"""An agent wrote it, maybe in another study."""
_SIZINGS_SHOWN = 10  # as many as an event has room for
_CHANGES_NAMED = 5
_PARTS = {
    "packages": "its packages",
    "virtualenvs": "its virtualenvs",
    "untracked": "git-ignored files under `edit`",
}


class NothingToConfirm(LabError):
    """No seal could give a finding, and one would still spend rows and error budget."""

    def __init__(self, plan: Plan) -> None:
        self.reason = "It had only measurements, and so nothing to seal."
        if plan.experiments:
            self.reason = "Nothing beat the starting point, so there is nothing new to test."
        super().__init__(f'{self.reason} Run `lab run abandon --reason "…"`, which spends nothing.')


def workspace(lab: Lab, tree: str, commit: str | None = None) -> Workspace:
    record = lab.record
    front = current.protocol(record).front
    secrets, rules = current.secrets(record), current.rules(record)
    return Workspace(record, lab.host.isolation.trials, front, tree, secrets, rules, commit)


def outside_scorer(command: str | None, root: Path) -> dict[str, str]:
    places = scorer_files(command or "", root)[1]
    named = (path.resolve() for path in named_paths(command or "", root))
    return {p.name: files.sha256_of(p) for p in named if any(map(p.is_relative_to, places))}


def seal(lab: Lab, tx: Transaction, explored: Explored) -> None:
    """Add the seal and its draw to a transaction. The code must already be committed."""
    record, run = lab.record, lab.state["run"]
    choices = ((len(each.arms), explored.frozen(each)) for each in explored.plan.experiments)
    if not any(chosen.is_new and (chosen.arms_differ or arms == 1) for arms, chosen in choices):
        raise NothingToConfirm(explored.plan)
    objections.require_answered(lab)
    sizer = Sizer(lab, explored.plan, explored, project_rows.current_rows(lab))
    sized = sizer.all()
    if sizer.reuse:
        gates.ensure_approved(
            lab,
            sizer.reuse,
            "Too few reserved rows are still unused. Approve to score this run on rows that an "
            "earlier seal used, which holds its findings at UNCERTAIN. Or reject, and add "
            "rows or raise `data.per_seal`.",
            otherwise='With no fresh rows, run `lab run abandon --reason "no fresh rows"`.',
        )
    hopeless.require_approved(lab, sized)
    _ask_before_opening(lab, explored)
    reserved = budgets.total((1, budgets.wrap_up_cost(lab)), *((1, each.cost) for each in sized))
    # Short of trials, it runs those that there are, and `lab extend` can add the rest.
    budgets.admit(
        lab, {**reserved, "trials": 1}, "the sealed run, with its replication and wrap-up,"
    )
    with workspace(lab, explored.tree) as space:
        environment, environment_digest = space.environment, space.environment_digest
    plan = current.plan_event(record)
    assert plan
    sealed = Seal(
        run=run,
        revision=lab.state["revision"],
        rules=CURRENT,
        slot=sizer.slot,
        level=slot_level(sizer.slot),
        commit=record.git.head() or "",
        tree=explored.tree,
        plan=plan.file,
        plan_sha256=plan.event["files"][plan.file],
        environment=environment,
        environment_digest=environment_digest,
        data=sizer.reserve and SealedData(
            sha256=sizer.reserve.rows.table.sha256, rows=sized[0].rows, reused=bool(sizer.reuse)
        ),
        sandbox=lab.host.isolation.trials.name,
        isolation=lab.host.isolation.level,
        reserved=reserved,
        experiments={each.experiment.id: _sealed(record, explored, each) for each in sized},
    )  # fmt: skip
    path = f"{layout.run(run)}/seal.json"
    tx.write_verbatim(path, strict_json.pretty(sealed.model_dump(mode="json")))
    tx.emit(f"Sealed run {run} at a one-sided level of {sealed.level:.2%}", RunSealed(
        slot=sealed.slot, level=sealed.level, commit=sealed.commit, tree=sealed.tree,
        isolation=sealed.isolation, reserved=sealed.reserved, rules=sealed.rules, file=path,
        approval=sizer.reuse, sizing=[shorten(e.words(), 200) for e in sized[:_SIZINGS_SHOWN]],
    ))  # fmt: skip
    path = f"{layout.run(run)}/units.json"
    tx.write_bytes(path, _draw(record, sizer, sized).model_dump_json().encode() + b"\n")
    count = sum(stage.drawn for each in sized for stage in each.stages)
    tx.emit(f"Drew {count} fresh units", UnitsDrawn(file=path))


def _ask_before_opening(lab: Lab, explored: Explored) -> None:
    frozen = [explored.frozen(each) for each in explored.plan.experiments]
    questions = [each.question for each in frozen if each.question]
    if questions and current.protocol(lab.record).front.autonomy == "gated" and not lab.is_owner:
        gates.ensure_approved(
            lab,
            gates.digest_of("seal", explored.tree, [each.choice for each in frozen]),
            " ".join(questions),
            otherwise='Run `lab run abandon --reason "…"`, which leaves the reserve unopened.',
        )


def _sealed(record: Record, explored: Explored, sized: SizedExperiment) -> SealedExperiment:
    experiment, edit = sized.experiment, current.protocol(record).front.edit
    # Agents wrote an adopted project's code before anything kept track of that.
    changes = record.milestones(CodeChanged, ProjectAdopted)
    unaudited = any(change.outside for change in record.milestones(CodeChanged))
    scorer = current.scorer(record, experiment)
    inside, outside = scorer_files(scorer.command, record.root) if scorer else ([], [])
    editable = any(layout.within(path, edit) for path in inside)
    touched = (editable and bool(changes)) or (unaudited and bool(inside or outside))
    # Whoever writes a pattern picks the number, as whoever prints it does.
    picked = {"pattern": experiment.pattern, "guards": any(g.pattern for g in experiment.guards)}
    reporting = ["arms", *filter(picked.get, picked)]
    frozen = explored.frozen(experiment)
    refs = [
        ref
        for arm in experiment.arms
        if (ref := registry.named(experiment.type).ref(experiment, arm))
    ]
    reporting += ["refs"] if refs else []
    return SealedExperiment(
        choice=frozen.choice,
        scope=frozen.scope,
        claims=sized.claims,
        why_this_design=sized.design.why,
        own_chance=explored.own_chance(experiment)
        if sized.design.unit == "seed on all rows"
        else {},
        fixed_seed="" if current.protocol(record).front.data else frozen.fixed_seed,
        versions={arm: explored.version(experiment, arm) for arm in experiment.arms},
        unit_cost=dict(sized.unit_cost),
        agents_scorer=scorer is not None and (touched or not scorer.trusted),
        agents_output=bool(changes)
        or any(map(_A_WINNERS_BRANCH.search, refs))
        or not all(current.owner_wrote(record, experiment, key) for key in reporting),
        outside_scorer=outside_scorer(experiment.scorer, record.root)
        if scorer and scorer.trusted
        else {},
    )


def _draw(record: Record, sizer: Sizer, sized: list[SizedExperiment]) -> Draw:
    draw, earlier = Draw(units={}, blocks={}), exposure.seen_so_far(record)
    for each in sized:
        experiment, count = each.experiment, sum(stage.drawn for stage in each.stages)
        units = _fresh_units(experiment, count, earlier.seeds)
        if (tasks := sizer.tasks(experiment)) is not None:
            drawn = zip(units, chance.source().sample(tasks, count), strict=True)
            units = [replace(unit, task=task) for unit, task in drawn]
            if found := exposure.task_breaches(units, earlier):
                raise LabError(f"The firewall refuses the seal: {firewall.words('task', found)}.")
        first = each.stages[0].drawn
        if sizer.reserve and each.dealing:
            units = each.dealing.given_blocks(units, first)
            name = draw.dealt[experiment.id] = sizer.reserve.name_of(each.dealing)
            draw.blocks.setdefault(name, sizer.reserve.deal(each.dealing))
        again = enumerate(units[first:])
        draw.units[experiment.id] = {
            "first": units[:first],
            "replication": [replace(unit, purpose="replication", index=i) for i, unit in again],
        }
    for blocks in draw.blocks.values():
        _refuse_exposed(record, blocks, may_reuse=bool(sizer.reuse))
    return draw


def _fresh_units(experiment: Experiment, count: int, taken: set[str]) -> list[Unit]:
    """A seed that any trial or unit has had is drawn again. `taken` gains the new ones."""
    kind, fresh = registry.named(experiment.type), []
    for unit in kind.draw(experiment, "first", count, chance.source()):
        seed = unit.seed
        while str(seed) in taken:
            seed = kind.draw(experiment, "first", 1, chance.source())[0].seed
        taken.add(str(seed))
        fresh.append(replace(unit, seed=seed))
    return fresh


def _refuse_exposed(record: Record, blocks: list[list[str]], *, may_reuse: bool) -> None:
    if found := exposure.row_breaches(record, blocks, count_used=not may_reuse):
        raise LabError(
            f"The firewall refuses the seal: {firewall.words('row', found)}. "
            "Add rows that nothing has seen to the data file."
        )


def environment_now(lab: Lab, sealed: Seal) -> tuple[str, list[str]]:
    """Its digest, and the first few of its parts that are not the sealed ones."""
    with workspace(lab, code.tree(lab.record, sealed.commit)) as space:
        return _environment_of(space, sealed)


def _environment_of(space: Workspace, sealed: Seal) -> tuple[str, list[str]]:
    now, then, digest = space.environment, sealed.environment, space.environment_digest
    inputs, were = now.get("inputs", {}), then.get("inputs", {})
    changed = [f"`{name}`" for name in {**were, **inputs} if inputs.get(name) != were.get(name)]
    changed += [words for key, words in _PARTS.items() if now[key] != then[key]]
    return digest, [shorten(each, 100) for each in changed[:_CHANGES_NAMED]]


def require_same_environment(lab: Lab, space: Workspace, sealed: Seal) -> None:
    """Ask the owner before any trial is paid for in an environment other than the sealed one."""
    digest, changed = _environment_of(space, sealed)
    if digest == sealed.environment_digest:
        return
    gates.ensure_approved(
        lab,
        gates.digest_of("environment", sealed.run, digest),
        f"The trials' environment is not the sealed one: it differs from {layout.run(sealed.run)}"
        f"/seal.json in {' and '.join(changed)}. Put that back, or leave it if it does not "
        "matter, and approve; or reject to have the run abandoned.",
        otherwise='Put the environment back, or run `lab run abandon --reason "environment"`.',
        about={"environment": digest, **gates.OR_ABANDON},
    )

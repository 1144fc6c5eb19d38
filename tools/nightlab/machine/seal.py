"""The seal: fix everything that could be tuned to a result, pay for the test, and only then draw."""

import random
from dataclasses import replace
from pathlib import Path

from nightlab.agents.shell import named_paths
from nightlab.contract import layout
from nightlab.experiments import registry
from nightlab.judge import design
from nightlab.judge.budget import slot_level
from nightlab.machine import budget, current, gates
from nightlab.machine import rows as project_rows
from nightlab.machine.exploration import Explored
from nightlab.machine.lab import Lab
from nightlab.machine.sealed import Draw, Seal, SealedClaim, SealedData, SealedExperiment
from nightlab.machine.sizing import Sized, Sizer
from nightlab.protocol import splits
from nightlab.record import files, strict_json
from nightlab.record.store import Record
from nightlab.record.transaction import Transaction
from nightlab.trials.spec import STAGES
from nightlab.trials.workspace import Workspace, scorer_files


def workspace(lab: Lab, tree: str) -> Workspace:
    record = lab.record
    front = current.protocol(record).front
    return Workspace(record, lab.host.isolation.trials, front, tree, current.secrets(record))


def outside_scorer(command: str | None, root: Path) -> dict[str, str]:
    places = scorer_files(command or "", root)[1]
    named = (path.resolve() for path in named_paths(command or "", root))
    return {p.name: files.sha256_of(p) for p in named if any(map(p.is_relative_to, places))}


def seal(lab: Lab, tx: Transaction, explored: Explored) -> None:
    """Add the seal and its draw to a transaction. The code must already be committed."""
    record, run = lab.record, lab.state["run"]
    sizer = Sizer(lab, explored, project_rows.current_rows(lab))
    if sizer.reuse:
        gates.ensure_approved(
            lab,
            sizer.reuse,
            "Too few reserved rows are still unused. Approve to score this run on rows that an "
            "earlier seal used, which holds its findings at UNCERTAIN. Or reject, and add rows.",
            otherwise='With no fresh rows, run `lab run abandon --reason "no fresh rows"`.',
        )
    sized = sizer.all()
    stages = ((len(STAGES) * each.units, each.unit_cost) for each in sized)
    reserved = budget.total((1, budget.wrap_up_cost(lab)), *stages)
    budget.admit(lab, reserved, "the sealed run, with its replication and wrap-up,")
    with workspace(lab, explored.tree) as space:
        environment, environment_digest = space.environment, space.environment_digest
    plan = current.plan_event(record)
    assert plan
    sealed = Seal(
        run=run,
        revision=lab.state["revision"],
        slot=sizer.slot,
        level=slot_level(sizer.slot),
        commit=record.git.head() or "",
        tree=explored.tree,
        plan=plan["data"]["file"],
        plan_sha256=plan["files"][plan["data"]["file"]],
        environment=environment,
        environment_digest=environment_digest,
        data=sizer.rows and SealedData(
            sha256=sizer.rows.table.sha256, rows=sizer.takeable()[0], reused=bool(sizer.reuse)
        ),
        sandbox=lab.host.isolation.trials.name,
        isolation=lab.host.isolation.level,
        reserved=reserved,
        experiments={each.experiment.id: _sealed(record, explored, sizer, each) for each in sized},
    )  # fmt: skip
    path = f"{layout.run(run)}/seal.json"
    tx.write_verbatim(path, strict_json.pretty(sealed.model_dump(mode="json")))
    tx.emit("run.sealed", f"Sealed run {run} at a one-sided level of {sealed.level:.2%}", {
        **sealed.model_dump(include={"slot", "level", "commit", "tree", "isolation", "reserved"}),
        "file": path,
        "approval": sizer.reuse,
        "sizing": [line[:200] for line in (each.words() for each in sized[:10])],
    })  # fmt: skip
    path = f"{layout.run(run)}/units.json"
    tx.write_bytes(path, _draw(sizer, sized).model_dump_json().encode() + b"\n")
    count = len(STAGES) * sum(each.units for each in sized)
    tx.emit("units.drawn", f"Drew {count} fresh units", {"file": path})


def _sealed(record: Record, explored: Explored, sizer: Sizer, sized: Sized) -> SealedExperiment:
    experiment, edit = sized.experiment, current.protocol(record).front.edit
    changes = [event["data"] for event in record.milestones("code.changed")]
    unaudited = any(change["outside"] for change in changes)
    scorer = current.scorer(record, experiment)
    inside, outside = scorer_files(scorer.command, record.root) if scorer else ([], [])
    editable = any(layout.within(path, edit) for path in inside)
    touched = (editable and bool(changes)) or (unaudited and bool(inside or outside))
    claims = []
    for claim, sizing in sized.claims:
        stages = design.designs(claim, sized.units, sizer.slot, sizer.claim_count, experiment.looks)
        claims.append(
            SealedClaim(claim=claim, sizing=sizing, designs=dict(zip(STAGES, stages, strict=True)))
        )
    return SealedExperiment(
        claims=claims,
        versions={arm: explored.version(experiment, arm) for arm in experiment.arms},
        unit_cost=dict(sized.unit_cost),
        agents_scorer=scorer is not None and (touched or not scorer.trusted),
        agents_output=bool(changes) or not current.owner_wrote_arms(record, experiment),
        outside_scorer=outside_scorer(experiment.scorer, record.root)
        if scorer and scorer.trusted
        else {},
    )


def _draw(sizer: Sizer, sized: list[Sized]) -> Draw:
    chance = random.SystemRandom()
    draw = Draw(units={}, blocks={})
    for each in sized:
        experiment, count = each.experiment, len(STAGES) * each.units
        # One draw for both stages, so that no seed can come up in each.
        units = registry.named(experiment.type).draw(experiment, "first", count, chance)
        if (rows := sizer.rows) is not None:
            units = [replace(unit, block=unit.index) for unit in units]
            share, seed = rows.source.per_seal, chance.getrandbits(64)
            dealt = splits.deal(rows.table, rows.split, sizer.used, share, count, seed)
            draw.blocks.setdefault(count, [sorted({row.fingerprint for row in b}) for b in dealt])
        again = enumerate(units[each.units :])
        draw.units[experiment.id] = {
            "first": units[: each.units],
            "replication": [replace(unit, purpose="replication", index=i) for i, unit in again],
        }
    return draw

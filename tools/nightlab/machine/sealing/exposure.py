"""What the record says of each seed, task and row, for the firewall."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nightlab.contract.events import Event
from nightlab.contract.events.base import types_of
from nightlab.contract.events.project import PhaseEntered
from nightlab.contract.events.runs import DataSplit
from nightlab.contract.events.trials import LabTrialLaunched, ManualTrialLaunched, TrialLaunched
from nightlab.experiments.base import Unit
from nightlab.judge.checks import firewall
from nightlab.judge.checks.firewall import CONFIRMATION, EXPLORATION, Exposure
from nightlab.machine.study import rows as project_rows
from nightlab.record.view import View
from nightlab.report import history
from nightlab.trials.spec import STAGES, exposed_tasks

_READ = types_of(TrialLaunched, PhaseEntered)


class SeenUnits(NamedTuple):
    """What some trials were given, be they the lab's or opened by hand."""

    seeds: set[str]
    tasks: set[str]


def _seen_in(events: Sequence[Event]) -> SeenUnits:
    launches = LabTrialLaunched.among(events)
    seeds = {each.seed for each in launches} | {e.seed for e in ManualTrialLaunched.among(events)}
    return SeenUnits({str(seed) for seed in seeds if seed is not None}, exposed_tasks(launches))


@history.once_for_each_run
def _seen_in_run(record: View, run: int) -> SeenUnits:
    return _seen_in(history.events_of(record, run, _READ))


def seen(record: View, run: int, events: Sequence[Event]) -> SeenUnits:
    """In every run before this one, and in these events of its own."""
    found = _seen_in(events)
    for earlier in range(history.revisions(record)[0].event["run"], run):
        seeds, tasks = _seen_in_run(record, earlier)
        found.seeds.update(seeds)
        found.tasks.update(tasks)
    return found


def seen_so_far(record: View) -> SeenUnits:
    return seen(record, record.state["run"], record.events_in_run(_READ))


def seed_breaches(units: Iterable[Unit], exposed: SeenUnits) -> dict[str, list[str]]:
    entries = (
        {
            "id": str(unit.seed),
            "content": str(unit.seed),
            "role": CONFIRMATION if unit.purpose in STAGES else EXPLORATION,
            "exposed": str(unit.seed) in exposed.seeds,
        }
        for unit in units
    )
    return firewall.breaches(entries, Exposure(exposed.seeds))


def task_breaches(units: Iterable[Unit], exposed: SeenUnits) -> dict[str, list[str]]:
    """A task is known by the digest of its tree, which its copies share."""
    entries = (
        {"id": unit.task, "content": unit.task, "role": CONFIRMATION, "exposed": False}
        for unit in units
    )
    return firewall.breaches(entries, Exposure(exposed.tasks))


def row_breaches(
    record: View,
    blocks: Sequence[Sequence[str]],
    *,
    before: float = math.inf,
    count_used: bool = True,
) -> dict[str, list[str]]:
    """A row is known by its fingerprint, which its copies share. One in no split has no role."""
    splits = [record.read_json(e) for e in record.milestones(DataSplit) if e.seq < before]
    roles = {row: CONFIRMATION for split in splits for row in split["reserved"]}
    opened = {row for split in splits for row in split["open"]}
    used = project_rows.used(record, before) if count_used else frozenset()
    entries = (
        {"id": row, "content": row, "role": roles.get(row), "exposed": row in used}
        for block in blocks
        for row in block
    )
    return firewall.breaches(entries, Exposure(ids=opened))

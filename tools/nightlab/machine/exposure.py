"""What the record says of each seed, task and row, for the firewall."""

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile

from nightlab.contract.events import Event
from nightlab.experiments.base import Unit
from nightlab.judge import firewall
from nightlab.judge.firewall import CONFIRMATION, EXPLORATION, Exposure
from nightlab.machine import rows as project_rows
from nightlab.record.view import View
from nightlab.trials.spec import STAGES, exposed_tasks


def trials_before(record: View, seq: float = math.inf) -> list[Event]:
    """The launch and the end of every trial of any run, the lab's or opened by hand."""
    events = takewhile(lambda event: event.get("seq", 0) < seq, record.events())
    return [event for event in events if event["type"] in ("trial.launch", "trial.done")]


def seeds(trials: Iterable[Event]) -> Exposure:
    return Exposure({str(event["data"]["seed"]) for event in trials if "seed" in event["data"]})


def seed_breaches(units: Iterable[Unit], exposed: Exposure) -> dict[str, list[str]]:
    entries = (
        {
            "id": str(unit.seed),
            "content": str(unit.seed),
            "role": CONFIRMATION if unit.purpose in STAGES else EXPLORATION,
            "exposed": str(unit.seed) in exposed.ids,
        }
        for unit in units
    )
    return firewall.breaches(entries, exposed)


def task_breaches(units: Iterable[Unit], trials: Iterable[Event]) -> dict[str, list[str]]:
    """A task is known by the digest of its tree, which its copies share."""
    entries = (
        {"id": unit.task, "content": unit.task, "role": CONFIRMATION, "exposed": False}
        for unit in units
    )
    return firewall.breaches(entries, Exposure(exposed_tasks(trials)))


def row_breaches(
    record: View,
    blocks: Sequence[Sequence[str]],
    *,
    before: float = math.inf,
    count_used: bool = True,
) -> dict[str, list[str]]:
    """A row is known by its fingerprint, which its copies share. One in no split has no role."""
    splits = [record.read_json(e) for e in record.milestones("data.split") if e["seq"] < before]
    roles = {row: CONFIRMATION for split in splits for row in split["reserved"]}
    opened = {row for split in splits for row in split["open"]}
    used = project_rows.used(record, before) if count_used else frozenset()
    entries = (
        {"id": row, "content": row, "role": roles.get(row), "exposed": row in used}
        for block in blocks
        for row in block
    )
    return firewall.breaches(entries, Exposure(ids=opened))

"""Pools of tasks as the record knows them: by digests, since a mutation is its own answer."""

from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.experiments.repair.events import TasksGenerated
from nightlab.experiments.repair.pool import generate as generator
from nightlab.experiments.repair.pool.folder import Recipe
from nightlab.experiments.repair.pool.store import Pool
from nightlab.judge.firewall import Exposure
from nightlab.machine.study.lab import Lab
from nightlab.record.view import View


def generate(
    lab: Lab,
    request: generator.Request,
    say: Callable[[str], None],
    on_verdict: Callable[[int, int], None],
) -> TasksGenerated:
    surroundings = generator.Surroundings(
        lab.host.isolation.trials,
        lambda recipe: _earlier_tasks(lab.record, recipe),
        say,
        on_verdict,
        lab.host.stopping,
    )
    return register(lab, generator.generate(request, surroundings))


def require_apart(lab: Lab, pool: Path, sources: list[Path]) -> None:
    """Agents read the project, and a workspace is a copy of a source."""
    project = lab.root.resolve()
    if any(pool.is_relative_to(folder) for folder in (project, *sources)):
        raise LabError(
            "would hold the answers inside the project or a source. Name a folder outside them "
            "with `--pool`.",
            pool,
        )


def register(lab: Lab, pool: Pool) -> TasksGenerated:
    """The pool's event, which is written the first time."""
    if event := recorded(lab.record, pool.digest):
        return event
    count, rejections = len(pool.tasks), pool.manifest.rejections
    listing = [{"id": t.id, "digest": t.digest, "repository": t.repository} for t in pool.tasks]
    tried = count + sum(rejections.values())
    with lab.transaction() as tx:
        # Sorted, since the order of the draws would say something of the seed.
        listing.sort(key=lambda task: task["id"])
        path = f"{layout.RUNS}/tasks/{pool.digest[:12]}.json"
        tx.write_json(path, {"tasks": listing})
        return tx.emit(f"Admitted {count} of {tried} planted bugs as tasks", TasksGenerated(
            file=path, pool=pool.digest, recipe=pool.manifest.recipe.digest, tasks=count,
            repositories=len({task.repository for task in pool.tasks}), rejections=rejections,
        ))  # fmt: skip


def recorded(record: View, digest: str) -> TasksGenerated | None:
    return next((e for e in record.milestones(TasksGenerated) if e.pool == digest), None)


def listed(record: View, event: TasksGenerated) -> list[dict[str, str]]:
    """The id, the digest and the repository of each of a pool's tasks."""
    tasks: list[dict[str, str]] = record.read_json(event)["tasks"]
    return tasks


def _earlier_tasks(record: View, recipe: Recipe) -> Exposure:
    """A pool that is made again, as on another machine, meets what it met the first time."""
    pools = takewhile(lambda e: e.recipe != recipe.digest, record.milestones(TasksGenerated))
    tasks = [task for event in pools for task in listed(record, event)]
    return Exposure({task["id"] for task in tasks}, {task["digest"] for task in tasks})

"""Drawing candidates until enough are admitted. Each verdict is on disk before the next."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.experiments.repair.pool import chain, folder, sampling
from nightlab.experiments.repair.pool.folder import Manifest, Recipe
from nightlab.experiments.repair.pool.mutant import Mutant
from nightlab.experiments.repair.pool.rejections import (
    REPAIRABILITY,
    Category,
    Rejected,
    Repairability,
)
from nightlab.experiments.repair.pool.repository import Repository
from nightlab.experiments.repair.pool.sampling import Target
from nightlab.experiments.repair.pool.static_checks import StaticChecks
from nightlab.experiments.repair.pool.suite import Suite
from nightlab.experiments.repair.pool.task import Task
from nightlab.judge.checks.firewall import Exposure
from nightlab.record import files
from nightlab.record.strict_json import Json

ATTEMPTS_PER_FUNCTION = 3
RESUME = "Run the same command again to carry on from there."


@dataclass(frozen=True)
class JournalEntry:
    """One candidate's page in the journal."""

    record: Json
    diff: str
    rejection: Category | None
    reason: str
    repairability: Repairability | None


@dataclass
class Admission:
    pool: Path
    recipe: Recipe
    repositories: Sequence[Repository]
    suites: Mapping[str, Suite]
    exposure: Exposure
    jobs: int
    stopping: threading.Event
    """Set when it ends for any reason, so that the suites in hand end too."""
    on_verdict: Callable[[int, int], None]
    """Told how many are admitted, and how many were tried."""

    def __post_init__(self) -> None:
        self._checks = StaticChecks(self.recipe, self.repositories, self.exposure)
        self._tasks: dict[str, str] = {}
        self._rejections: Counter[str] = Counter()

    def run(self) -> Manifest:
        """Verdicts are taken in the order of the draws, so `jobs` changes nothing but the time."""
        targets = sampling.targets(self.recipe, self.repositories)
        with ThreadPoolExecutor(self.jobs) as workers:
            try:
                for attempt in range(ATTEMPTS_PER_FUNCTION):
                    targets = self._lap(targets, attempt, workers)
            finally:
                self.stopping.set()
        return Manifest(self.recipe, self._tasks, dict(sorted(self._rejections.items())))

    def _lap(
        self, targets: Sequence[Target], attempt: int, workers: ThreadPoolExecutor
    ) -> list[Target]:
        """Try each function once. Returns those that gave no task."""
        ahead, in_hand = deque(targets), deque[tuple[Target, Mutant, Future[JournalEntry]]]()
        done = set()
        while in_hand or (ahead and len(self._tasks) < self.recipe.count):
            room = min(2 * self.jobs, self.recipe.count - len(self._tasks))
            if ahead and len(in_hand) < room:
                target = ahead.popleft()
                if candidate := sampling.draw(self.recipe, target, attempt):
                    in_hand.append((target, candidate, self._start(candidate, target[0], workers)))
                continue
            (repository, function), candidate, verdict = in_hand.popleft()
            if self._count(candidate, verdict.result()):
                done.add((repository.name, function))
        return [target for target in targets if (target[0].name, target[1]) not in done]

    def _start(
        self, candidate: Mutant, repository: Repository, workers: ThreadPoolExecutor
    ) -> Future[JournalEntry]:
        """The checks see every candidate again on resuming, which restores what they remember."""
        suite = self.suites[repository.name]
        try:
            record = self._checks.screen(candidate)
        except Rejected as rejection:
            return workers.submit(self._log, candidate, rejection)

        def verify() -> JournalEntry:
            if earlier := self._logged(candidate):
                return earlier
            try:
                task, failure = chain.verify(candidate, record, repository, suite)
            except Rejected as rejection:
                return self._log(candidate, rejection)
            self._keep(task, failure)
            return self._log(candidate, None)

        return workers.submit(verify)

    def _count(self, candidate: Mutant, entry: JournalEntry) -> bool:
        if entry.rejection == "infrastructure_failure":
            # To go on without it would make the pool depend on the machine's luck.
            raise LabError(f"{entry.reason}\n{len(self._tasks)} tasks are admitted. {RESUME}")
        if entry.rejection:
            self._rejections[entry.rejection] += 1
        else:
            task_id = candidate.record["task_id"]
            self._tasks[task_id] = files.sha256_of(folder.task_file(self.pool, task_id))
            self._checks.admitted(candidate.record["source_repository"], candidate.mutation)
        self.on_verdict(len(self._tasks), len(self._tasks) + self._rejections.total())
        return not entry.rejection

    def _page(self, candidate: Mutant) -> Path:
        return self.pool / folder.JOURNAL / f"{candidate.record['mutation_id']}.json"

    def _logged(self, candidate: Mutant) -> JournalEntry | None:
        try:
            entry = folder.load(self._page(candidate), JournalEntry)
        except LabError:
            return None
        return None if entry.rejection == "infrastructure_failure" else entry

    def _keep(self, task: Task, failure: str) -> None:
        folder.save(folder.task_file(self.pool, task.id), task)
        files.replace(folder.failure_file(self.pool, task.id), failure.encode(errors="replace"))

    def _log(self, candidate: Mutant, rejected: Rejected | None) -> JournalEntry:
        category, reason = (rejected.category, rejected.reason) if rejected else (None, "")
        diff = candidate.mutation.diff
        entry = JournalEntry(candidate.record, diff, category, reason, REPAIRABILITY.get(category))
        folder.save(self._page(candidate), entry)
        return entry

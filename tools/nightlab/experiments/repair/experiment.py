"""A repair experiment as the machine sees it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.contract.events.trials import LabTrialLaunched, TrialResult
from nightlab.experiments.base import (
    FEWEST_PILOT_UNITS,
    Bench,
    ExperimentType,
    Exploration,
    FrozenChoice,
    Unit,
)
from nightlab.experiments.repair import drift, figures, pools, repair_runner
from nightlab.experiments.repair.calibration import Calibration
from nightlab.experiments.repair.events import TasksCalibrated, TasksGenerated
from nightlab.experiments.repair.pool.folder import MANIFEST
from nightlab.experiments.repair.spec import RepairSpec, pool_folder
from nightlab.experiments.repair.subjects.model import Model
from nightlab.judge import design
from nightlab.judge.budget import REPLICATION_LEVEL
from nightlab.judge.results import ReportTable
from nightlab.judge.types import Claim, Observation
from nightlab.protocol.conf import Conf
from nightlab.record import dotenv
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.trials import spec as trial_specs
from nightlab.trials.attempt import PerformedSpec
from nightlab.trials.spec import STAGES, TrialSpec


class Repair(ExperimentType[RepairSpec]):
    spec = RepairSpec
    owners_keys = ("subject",)
    scores_itself = True
    events = (TasksGenerated, TasksCalibrated)
    place_in_format = 2

    def reruns(self, experiment: RepairSpec) -> int:
        return experiment.reruns or 2 * experiment.k

    def preparatory_trials(self, experiment: RepairSpec, units: int) -> int:
        return len(STAGES) * units * experiment.screen.total if experiment.screen else 0

    def conditions(self, experiment: RepairSpec) -> Json:
        keys = experiment.model_dump(mode="json", include={"pool", "subject", "caps", "screen"})
        return {**keys, "reruns": self.reruns(experiment)}

    def secrets(self, keys: Json, root: Path) -> list[Path]:
        folder = pool_folder(str(keys.get("pool")), root)
        return [folder] if (folder / MANIFEST).exists() else []

    def obstacle(self, experiment: RepairSpec, conf: Conf, root: Path) -> str | None:
        if Model(experiment.subject, dotenv.variables(root)).is_reachable():
            return None
        remedy = "See that its server runs, at that address."
        return f"The model's endpoint, {experiment.subject.url}, could not be reached. {remedy}"

    def explore(self, experiment: RepairSpec, request: Exploration, bench: Bench) -> None:
        calibration = Calibration(experiment, bench.record)
        if drift.has_changed(experiment, bench):
            raise LabError(
                f"{experiment.subject.model} no longer gives its first answer to the canary "
                "prompt, so the model has changed. Name a pinned version of it, or set "
                "`canary: false` if it never answers the same way twice."
            )
        calibration.complete(bench, request.random)
        if experiment.units is None and request.units:
            self._pilot(experiment, calibration, request, bench)

    def _pilot(
        self, experiment: RepairSpec, calibration: Calibration, request: Exploration, bench: Bench
    ) -> None:
        """It uses up its tasks, so it takes first those that this run has piloted already."""
        launched = trial_specs.exposed_tasks(bench.record.this_run(LabTrialLaunched))
        usable = [t for t in calibration.admitted if t in launched or t in calibration.fresh]
        spare = len(usable) - self._tasks_needed(experiment)
        if spare < FEWEST_PILOT_UNITS:
            short = f"{experiment.id} has {len(usable)} tasks, too few to spare any for a pilot."
            remedy = calibration.warnings or ["Give it `units`, or make a larger pool."]
            raise LabError(" ".join([short, *remedy]))
        tasks = usable[: min(spare, request.units)]
        units = self.draw(experiment, "pilot", len(tasks), request.random)
        bench.run(experiment, [replace(u, task=t) for u, t in zip(units, tasks, strict=True)])

    def _tasks_needed(self, experiment: RepairSpec) -> int:
        fewest = design.fewest_units(self.claims(experiment)[0], REPLICATION_LEVEL)
        return len(STAGES) * (experiment.units or fewest)

    def freeze(self, experiment: RepairSpec, record: Record) -> FrozenChoice:
        try:
            calibration = Calibration(experiment, record)
        except LabError as error:
            return FrozenChoice(problems=[str(error)])
        name, fresh = experiment.id, calibration.fresh
        if calibration.due:
            return FrozenChoice(
                problems=[f"{name} has tasks to calibrate. Run `lab run pilot {name}`."]
            )
        if len(fresh) < (needed := self._tasks_needed(experiment)):
            short = (
                f"{name} needs {needed} fresh tasks or more, and its pool has {len(fresh)} left."
            )
            remedy = calibration.warnings or ["Make a larger pool with `lab tasks generate`."]
            return FrozenChoice(problems=[" ".join([short, *remedy])])
        origins = ", ".join(sorted({calibration.screened[task].repository for task in fresh}))
        kind = "screened bugs" if experiment.screen else "unscreened bugs"
        return FrozenChoice(
            choice={"pool": calibration.pool.digest, "harness": calibration.harness},
            scope=f"for {experiment.subject.model} and {kind} planted in {origins}",
            tasks=fresh,
        )

    def changed(self, experiment: RepairSpec, choice: Json, bench: Bench) -> str | None:
        if pools.opened(experiment, bench.record).digest != choice["pool"]:
            return f"The pool of {experiment.id}"
        subject = repair_runner.granted_subject(experiment.subject, bench.grants, bench.record.root)
        if subject.harness != choice["harness"]:
            return f"The harness of {experiment.id}"
        return f"The model of {experiment.id}" if drift.has_changed(experiment, bench) else None

    def trial(
        self, experiment: RepairSpec, unit: Unit, arm: str, choice: Json | None = None
    ) -> TrialSpec:
        loop, caps = experiment.arms.get(arm, arm), experiment.caps
        return PerformedSpec(
            experiment.id, arm, unit.purpose, unit.index, unit.seed, loop, ("repaired",),
            time_limit=caps.seconds,
            caps={"max_turns": caps.turns, "max_tokens": caps.tokens},
            task=unit.task or "",
            perform=partial(repair_runner.perform, experiment),
        )  # fmt: skip

    def claims(self, experiment: RepairSpec) -> list[Claim]:
        return [replace(claim, scale="pass^k") for claim in super().claims(experiment)]

    def observe(self, experiment: RepairSpec, results: Sequence[TrialResult]) -> Observation:
        """An arm counts once all its reruns are in, and has failed if any of them did."""
        by_arm = {arm: [each for each in results if each.arm == arm] for arm in experiment.arms}
        return {
            arm: figures.scores(reruns, experiment.k)
            if all(each.status == "ok" for each in reruns)
            else None
            for arm, reruns in by_arm.items()
            if len(reruns) == self.reruns(experiment)
        }

    def tables(
        self, experiment: RepairSpec, units: Sequence[Observation], trials: Sequence[TrialResult]
    ) -> list[ReportTable]:
        return figures.tables(experiment, units, trials)


TYPE = Repair()

"""Running a job's units: their arms back to back, within the budgets and the failure limit."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, product
from threading import Condition, Event

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.trials import TrialDone, TrialResult
from nightlab.contract.rules import WHOLE_LABELS
from nightlab.experiments import registry
from nightlab.experiments.base import Unit
from nightlab.judge.types import ChosenDesign
from nightlab.machine.budget import budgets
from nightlab.machine.budget.pacing import POLL_SECONDS, Pacer, Pause
from nightlab.machine.running import allowance
from nightlab.machine.running.failing_arms import FailingArms
from nightlab.machine.running.metric_units import MetricUnits
from nightlab.machine.sealing import designs
from nightlab.machine.sealing.exploration import Explored
from nightlab.machine.study import current
from nightlab.machine.study.gates import OR_ABANDON, NeedsOwner
from nightlab.machine.study.lab import Lab
from nightlab.protocol.schema import Experiment
from nightlab.record.strict_json import Json
from nightlab.report import history
from nightlab.trials import disks
from nightlab.trials import spec as trial_specs
from nightlab.trials.executor import Executor, SlotLease
from nightlab.trials.runner import Runner
from nightlab.trials.spec import STAGES, Inputs, TrialSpec

FAILURES_IN_A_ROW = 3
_TRIALS_TO_ESTIMATE_FROM = 20


class Stopped(Exception):
    """The lab was asked to stop. The job stays on the record, and resumes at the next start."""


def _place(experiment: str, trial: TrialSpec | TrialResult) -> tuple[object, ...]:
    """What the attempts at one trial have in common."""
    return experiment, trial.arm, trial.purpose, trial.seed, trial.rerun, trial.version


def _alike(experiment: str, trial: TrialSpec | TrialResult) -> tuple[str, str]:
    """Trials that cost about the same. Each candidate is a new arm, so its forerunners must do."""
    return experiment, "" if trial.purpose == "search" else trial.arm


def _same_code(experiment: str, trial: TrialSpec | TrialResult) -> tuple[object, ...]:
    """Trials that a guard's command need run for only once. A seal trusts no earlier run."""
    return experiment, trial.arm, trial.version, trial.purpose in STAGES


def _within(units: Sequence[Unit], trials: float) -> list[Unit]:
    totals = accumulate(each.trials for each in units)
    return [unit for unit, total in zip(units, totals, strict=True) if total <= trials]


class JobBench:
    def __init__(
        self,
        lab: Lab,
        runner: Runner,
        executor: Executor,
        version: Callable[[Experiment, str], str],
        inputs: Callable[[Experiment, Unit], Inputs | None],
        choice: Callable[[Experiment], Json],
        so_far: Sequence[TrialResult],
    ) -> None:
        self._executor, self._choice = executor, choice
        self._lab, self._runner, self._version, self._inputs = lab, runner, version, inputs
        self._front = current.protocol(lab.record).front
        self.record, self.conf, self.edit = lab.record, lab.host.conf, self._front.edit
        self.grants, self.slots = self._front.trial, executor.slots
        self.guardrails = current.protocol(lab.record).sections["Guardrails"]
        self._plan, self._rules = current.plan(lab.record), current.rules(lab.record)
        sealed = history.seal_of(lab.record, lab.state["run"])
        self._planned_in = sealed.event["run"] if sealed else lab.state["run"]
        self._scorers = {e.id: current.scorer(lab.record, e) for e in self._plan.everything}
        self._attempts: dict[tuple[object, ...], list[TrialResult]] = defaultdict(list)
        self._in_full: dict[tuple[str, str], list[TrialResult]] = defaultdict(list)
        self._smoked: dict[tuple[str, str], list[TrialResult]] = defaultdict(list)
        self._guard_commands = {each.id: each.guard_commands for each in self._plan.experiments}
        self._guards_run: dict[tuple[object, ...], dict[str, float]] = {}
        self._nodes: dict[tuple[str, str, int], str] = {}
        """Where each unit last ran, so that one which a stop has cut in two goes on there."""
        self._pacer = Pacer(lab)
        self._in_flight: list[budgets.Cost] = []
        self._landed = Condition()
        self._lost_in_a_row = 0
        """Trials that the infrastructure has failed on every rerun."""
        self._failing = FailingArms()
        self._halted = Event()
        self._scales = {
            (each.id, smoke): MetricUnits(each)
            for each in self._plan.everything
            for smoke in (True, False)
        }
        """A smoke trial is far shorter, so a script may well print its time in another unit."""
        versions = {(e.id, version(e, arm)) for e in self._plan.experiments for arm in e.arms}
        for result in so_far:
            self._remember(result)
            if (
                (result.exp, result.version) in versions
                or result.purpose == "search"
                or (result.exp in (each.id for each in self._plan.measurements))
            ):
                self._aligned(result)

    def _aligned(self, result: TrialResult) -> TrialResult:
        return self._scales[result.exp, result.purpose == "smoke"].aligned(result)

    def _remember(self, result: TrialResult) -> None:
        self._failing.add(result)
        self._attempts[_place(result.exp, result)].append(result)
        if result.node:
            self._nodes[result.exp, result.purpose, result.seed] = result.node
        if result.status == "ok":
            by_arm = self._smoked if result.purpose == "smoke" else self._in_full
            by_arm[_alike(result.exp, result)].append(result)
            commands = self._guard_commands.get(result.exp, ())
            passed = {name: score for name, score in result.scores.items() if name in commands}
            self._guards_run.setdefault(_same_code(result.exp, result), passed)

    def run(self, experiment: Experiment, units: Sequence[Unit], version: str = "") -> None:
        choice = self._choice(experiment)
        if units and units[0].purpose == "pilot":
            units = _within(units, budgets.spare_trials(self._lab))
        with ThreadPoolExecutor(self._front.trial.parallel) as pool:
            futures = [
                pool.submit(self._run_unit, experiment, unit, choice, version) for unit in units
            ]
        # One unit's fault stops the others, so it is the one to tell of.
        faults = [fault for future in futures if (fault := future.exception())]
        if faults:
            raise min(faults, key=lambda fault: isinstance(fault, Stopped))

    def within_budget(self, units: Sequence[Unit]) -> list[Unit]:
        """The first few, and at least one. A unit that lacks an arm would tell nothing."""
        budgets.admit(self._lab, {"trials": units[0].trials}, "the next unit")
        return _within(units, budgets.trials_left(self._lab))

    def attempt(self, experiment: Experiment, unit: Unit, spec: TrialSpec) -> TrialResult:
        assert not (spec.sealed and spec.pruner), "a sealed trial always runs to its end"
        if known := trial_specs.settled(self._attempts_at(spec)):
            return known
        with self.record.mutex:
            spec = self._completed(experiment, spec, self._inputs(experiment, unit))
        with self._runner.workspace.holding(spec.overlay), self._lease(experiment, unit) as lease:
            return self._settle(spec, lease)

    def smoked(self, experiment: Experiment, arm: str) -> TrialResult | None:
        """It sets each metric's unit, and a first cost, for the trials that stand beside it."""
        version = self._version(experiment, arm)
        found = next((t for t in self._smoked[experiment.id, arm] if t.version == version), None)
        if found and not (candidates := self._in_full[experiment.id, ""]):
            candidates.append(found)
        return found and self._scales[experiment.id, False].aligned(found)

    def design(self, experiment: Experiment) -> ChosenDesign:
        return designs.of(self._lab, self._explored, experiment)

    def spare_trials(self, experiment: Experiment) -> float:
        return min(self._spare(experiment).values(), default=math.inf)

    def scarcest_budget(self, experiment: Experiment) -> str:
        spare = self._spare(experiment)
        return budgets.name_in_protocol(min(spare, key=spare.__getitem__))

    def _spare(self, experiment: Experiment) -> dict[str, float]:
        with self.record.mutex:
            return allowance.spare_trials(self._lab, self._explored, experiment)

    @cached_property
    def _explored(self) -> Explored:
        return Explored(self.record)

    def _run_unit(self, experiment: Experiment, unit: Unit, choice: Json, version: str) -> None:
        if self._halted.is_set():
            return
        try:
            kind, inputs = registry.named(experiment.type), self._inputs(experiment, unit)
            with self._lease(experiment, unit) as lease:
                for rerun, arm in product(range(unit.reruns), unit.arms):
                    spec = self._completed(
                        experiment, kind.trial(experiment, unit, arm, choice), inputs
                    )
                    spec = replace(
                        spec, rerun=rerun, version=version or self._version(experiment, arm)
                    )
                    self._require_ok(experiment, self._settle(spec, lease))
        except BaseException:
            self._halted.set()
            raise

    def _lease(self, experiment: Experiment, unit: Unit) -> SlotLease:
        near = self._nodes.get((experiment.id, unit.purpose, unit.seed), "")
        return SlotLease(self._executor, near, self._told_to_stop)

    def _told_to_stop(self) -> bool:
        return self._lab.host.stopping.is_set() or self._halted.is_set()

    def _completed(
        self, experiment: Experiment, spec: TrialSpec, inputs: Inputs | None
    ) -> TrialSpec:
        limits = (
            spec.time_limit or experiment.time_limit,
            self._front.budgets.max_wall_clock_per_trial,
        )
        return replace(
            spec,
            guard_commands=experiment.guard_commands,
            scorer=self._scorers[experiment.id],
            inputs=inputs,
            time_limit=min(filter(None, limits), default=None),
            kill=experiment.kill,
            forms=experiment.forms if self._rules >= WHOLE_LABELS else {},
            rules=self._rules,
            spec_file=self._plan.spec(experiment.id, self._planned_in),
        )

    def _attempts_at(self, spec: TrialSpec) -> list[TrialResult]:
        return self._attempts[_place(spec.experiment, spec)]

    def _settle(self, spec: TrialSpec, lease: SlotLease) -> TrialResult:
        """Run a trial until an attempt counts. Only the infrastructure's faults earn another."""
        attempts = self._attempts_at(spec)
        while (result := trial_specs.settled(attempts)) is None:
            if attempts and attempts[-1].note == disks.IS_FULL:
                self._lab.host.stopping.wait(
                    POLL_SECONDS
                )  # a quota shows in no count of free bytes
            elif faults := sum(not attempt.interrupted for attempt in attempts):
                self._lab.host.stopping.wait(self._lab.host.conf.backoff_sec * 2 ** (faults - 1))
            self._attempt(spec, lease)
            if counted := trial_specs.settled(attempts):
                self._lost_in_a_row = self._lost_in_a_row + 1 if counted.status == "infra" else 0
        return result

    def _require_ok(self, experiment: Experiment, result: TrialResult) -> None:
        """An exploratory failure ends its job: there is code to fix, and more trials would not."""
        scored_as_worst = result.purpose == "pilot" and experiment.worst is not None
        is_a_result = scored_as_worst or experiment in self._plan.measurements
        if result.status != "ok" and result.purpose not in STAGES and not is_a_result:
            self._check_failures()
            log = f"{layout.trial(self._lab.state['run'], result.trial)}/console.log"
            raise LabError(f"{result.exp} {result.arm} failed: {result.note}. See {log}.")

    def _attempt(self, spec: TrialSpec, lease: SlotLease) -> None:
        if (slot := lease.slot(spec)) is None:
            raise Stopped
        while isinstance(cost := self._reserve(spec), Pause):
            self._pacer.nap(cost)
        try:
            known = self._guards_run.get(_same_code(spec.experiment, spec), {})
            self._remember(self._runner.run(replace(spec, known_scores=known), slot, self._aligned))
        finally:
            with self._landed:
                self._in_flight.remove(cost)
                self._landed.notify_all()

    def _reserve(self, spec: TrialSpec) -> budgets.Cost | Pause:
        """Set the trial's cost aside, beside that of the trials under way."""
        lab = self._lab
        with self._landed:
            self._landed.wait_for(lambda: not self._in_flight or self._fits_beside_others(spec))
            with lab.record.mutex:
                if self._told_to_stop() or lab.state["awaiting"]:
                    raise Stopped
                if self._plan.get(spec.experiment).by_hypothesis():  # an ablation may well fail
                    self._check_failures()
                self._failing.require_none(lab)
                cost, work = self._estimate(spec), "the next trial"
                whole = self._with_wrap_up(cost)
                budgets.admit(lab, whole, work if whole == cost else f"{work}, with the wrap-up,")
                budgets.admit_to_rolling_caps(lab, cost["cost_usd"], work)
                if pause := self._pacer.pause_before(cost["cost_usd"]):
                    return pause
            self._in_flight.append(cost)
            return cost

    def _fits_beside_others(self, spec: TrialSpec) -> bool:
        """If not, it waits for their real cost before anything pauses or asks the owner."""
        lab = self._lab
        with lab.record.mutex:
            headroom = self._pacer.headroom()
            if not (headroom or budgets.caps(lab)):
                return True
            if not self._in_full[_alike(spec.experiment, spec)]:
                return False
            together = budgets.total(*((1, c) for c in [*self._in_flight, self._estimate(spec)]))
            short = budgets.shortfall(lab, self._with_wrap_up(together))
            return not short and all(together["cost_usd"] <= room for room in headroom)

    def _with_wrap_up(self, cost: budgets.Cost) -> budgets.Cost:
        kept = budgets.kept_for_later_phases(self._lab) if cost["cost_usd"] else {}
        return budgets.total((1, cost), (1, kept)) if any(kept.values()) else cost

    def _estimate(self, spec: TrialSpec) -> budgets.Cost:
        arm = _alike(spec.experiment, spec)
        if known := self._in_full[arm] or self._smoked[arm]:
            return budgets.mean_cost(self._lab, known[-_TRIALS_TO_ESTIMATE_FROM:])
        gpu_hours = budgets.SOME if self._front.trial.gpus else 0
        return {
            "cost_usd": budgets.SOME,
            "seconds": budgets.SOME,
            "gpu_hours": gpu_hours,
            "trials": 1,
        }

    def _check_failures(self) -> None:
        if max(self._lab.memory["failed_in_a_row"], self._lost_in_a_row) >= FAILURES_IN_A_ROW:
            last = next(self._lab.record.newest_first(TrialDone)).event
            raise NeedsOwner(
                f"{FAILURES_IN_A_ROW} trials in a row have failed. The last: {last['msg']}. "
                "Approve to go on, with any advice as the note; reject to have the run abandoned.",
                gate_type="stalled",
                about=OR_ABANDON,
            )

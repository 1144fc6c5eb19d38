"""Running units for a job: each arm once, back to back, within the budgets and the failure limit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.experiments import registry
from nightlab.experiments.base import Unit
from nightlab.machine import budget, current
from nightlab.machine.gates import NeedsOwner
from nightlab.machine.lab import Lab
from nightlab.protocol.schema import Experiment
from nightlab.trials import spec as trial_specs
from nightlab.trials.runner import Runner
from nightlab.trials.spec import Inputs, TrialResult, TrialSpec

FAILURES_IN_A_ROW = 3
_RERUN_WAIT_SECONDS = (0, 1, 4, 16)


class Stopped(Exception):
    """The lab was asked to stop. The job stays on the record, and resumes at the next start."""


class Bench:
    def __init__(
        self,
        lab: Lab,
        runner: Runner,
        version: Callable[[Experiment, str], str],
        inputs: Callable[[Experiment, Unit], Inputs | None],
    ) -> None:
        self._lab, self._runner, self._version, self._inputs = lab, runner, version, inputs
        self._front = current.protocol(lab.record).front
        self._plan = current.plan(lab.record)
        self._scorers = {e.id: current.scorer(lab.record, e) for e in self._plan.experiments}
        self._attempts: dict[tuple[object, ...], list[TrialResult]] = defaultdict(list)
        self._by_arm: dict[tuple[str, str], list[TrialResult]] = defaultdict(list)
        self._halted = Event()
        for result in trial_specs.results(lab.record.this_run("trial.done")):
            self._remember(result)

    def _remember(self, result: TrialResult) -> None:
        key = result.exp, result.arm, result.purpose, result.seed, result.version
        self._attempts[key].append(result)
        if result.purpose != "smoke":
            self._by_arm[result.exp, result.arm].append(result)

    def run(self, experiment: Experiment, units: Sequence[Unit]) -> None:
        with ThreadPoolExecutor(self._front.trial.parallel) as pool:
            futures = [pool.submit(self._run_unit, experiment, unit) for unit in units]
        for future in futures:
            future.result()

    def _run_unit(self, experiment: Experiment, unit: Unit) -> None:
        if self._halted.is_set():
            return
        try:
            inputs = self._inputs(experiment, unit)
            for arm in unit.arms:
                self._settle(experiment, self._spec(experiment, unit, arm, inputs))
        except BaseException:
            self._halted.set()
            raise

    def _spec(
        self, experiment: Experiment, unit: Unit, arm: str, inputs: Inputs | None
    ) -> TrialSpec:
        limits = (experiment.time_limit, self._front.budgets.max_wall_clock_per_trial)
        return replace(
            registry.named(experiment.type).trial(experiment, unit, arm),
            version=self._version(experiment, arm),
            scorer=self._scorers[experiment.id],
            inputs=inputs,
            time_limit=min(filter(None, limits), default=None),
            kill=experiment.kill,
            spec_file=self._plan.spec(experiment.id, self._lab.state["run"]),
        )

    def _settle(self, experiment: Experiment, spec: TrialSpec) -> None:
        """Run a trial until an attempt counts. Only the infrastructure's faults earn another."""
        attempts = self._attempts[spec.experiment, spec.arm, spec.purpose, spec.seed, spec.version]
        while (result := trial_specs.settled(attempts)) is None:
            faults = sum(not attempt.interrupted for attempt in attempts)
            if self._lab.host.stopping.wait(_RERUN_WAIT_SECONDS[faults]):
                raise Stopped
            self._admit(spec)
            self._remember(self._runner.run(spec))
        # An exploratory failure ends its job: there is code to mend, and more trials would waste time.
        tolerated = spec.sealed or (spec.purpose == "pilot" and experiment.worst is not None)
        if result.status != "ok" and not tolerated:
            self._check_failures()
            log = f"{layout.trial(self._lab.state['run'], result.trial)}/console.log"
            raise LabError(f"{spec.experiment} {spec.arm} failed: {result.note}. See {log}.")

    def _admit(self, spec: TrialSpec) -> None:
        with self._lab.record.mutex:
            if self._lab.state["awaiting"]:
                raise Stopped
            self._check_failures()
            recent = self._by_arm[spec.experiment, spec.arm][-20:]
            budget.admit(self._lab, budget.mean_cost(recent), "the next trial")

    def _check_failures(self) -> None:
        if self._lab.memory["failed_in_a_row"] >= FAILURES_IN_A_ROW:
            last = next(e for e in self._lab.record.newest_first() if e["type"] == "trial.done")
            raise NeedsOwner(
                f"{FAILURES_IN_A_ROW} trials in a row have failed. The last: {last['msg']}. "
                "Approve to go on, with any advice as the note; reject to have the run abandoned.",
                gate_type="stalled",
            )

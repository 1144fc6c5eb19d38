"""One repair trial, as the machine that runs it is told of it: this one, or a cluster's node."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from nightlab.contract.errors import LabError
from nightlab.experiments.repair import loops, pools
from nightlab.experiments.repair.controller import Controller
from nightlab.experiments.repair.grader import Grader
from nightlab.experiments.repair.spec import Caps
from nightlab.experiments.repair.subjects import registry
from nightlab.experiments.repair.subjects.base import Fault, Meter, Subject, SubjectSpec
from nightlab.experiments.repair.subjects.model import Model
from nightlab.experiments.repair.trace import Trace
from nightlab.sandbox.base import Usage
from nightlab.trials.order import Workplace
from nightlab.trials.workspace import TrialMachine

_Status = Literal["ok", "failed", "infra", "interrupted"]

_READY: WeakKeyDictionary[TrialMachine, dict[Path, "_Ready"]] = WeakKeyDictionary()
_PREPARING = threading.Lock()


@dataclass(frozen=True)
class RepairOutcome:
    trace: Trace
    status: _Status
    seconds: float
    excused: float


@dataclass(frozen=True)
class RepairProcedure:
    folder: Path
    paths: Sequence[str]
    agent: SubjectSpec
    variables: Mapping[str, str] = field(repr=False)
    """Those that the agent's keys name."""
    loop: str
    caps: Caps
    trace: Trace
    """As it starts: the task, the arm, the seed, and the harness that the lab expects."""

    def carry_out(self, place: Workplace) -> RepairOutcome:
        grader, subject = self._prepared(place)
        caps, told, task = self.caps, self.trace, pools.by_key(grader.pool, self.trace.task)

        def should_stop() -> bool:
            used = {"cost_usd": meter.cost_usd, "tokens": meter.tokens}
            return bool(place.watch(Usage(time.monotonic() - meter.began, 0), used))

        meter = Meter(caps.tokens, caps.seconds, should_stop, max_usd=caps.usd)
        status: _Status = "ok"
        try:
            loop = loops.BUILT_IN.get(self.loop) or loops.CommandLoop(
                self.loop, place, told.seed, grader.pool.answers(task, grader.sandbox)
            )
            Controller(grader, task, meter, told).run(
                subject, loop, caps.turns, place.machine.hidden
            )
        except (Fault, LabError, OSError) as fault:
            status, told.fault = "infra", str(fault)
        except loops.LoopFailed as failure:
            status, told.fault = "failed", str(failure)
        if told.repaired is None and (status == "ok" or (status == "infra" and should_stop())):
            status = "interrupted"
        return RepairOutcome(told, status, time.monotonic() - meter.began, meter.excused)

    def _prepared(self, place: Workplace) -> tuple[Grader, Subject]:
        with _PREPARING:
            here = _READY.setdefault(place.machine, {})
            if place.folder not in here:
                here[place.folder] = _Ready(Grader(pools.at(place.folder), place.machine.sandbox))
            ready = here[place.folder]
            if self.agent not in ready.subjects:
                model = Model(self.agent, self.variables)
                subject = registry.for_model(model)
                if place.folder != self.folder:
                    self._require_fit(ready.grader, model, subject)
                ready.subjects[self.agent] = subject
            return ready.grader, ready.subjects[self.agent]

    def _require_fit(self, grader: Grader, model: Model, subject: Subject) -> None:
        """Whatever a node lacks would otherwise count against the arms."""
        if subject.harness != self.trace.harness:
            raise LabError("Its agent under test is not this machine's. Install the same on both.")
        if not model.is_reachable():
            raise LabError("It cannot reach the `url` of the agent under test.")
        task = pools.by_key(grader.pool, self.trace.task)
        if not grader.pool.runs_here(task, grader.sandbox):
            raise LabError("The tasks' tests do not work there. Install what they need.")


@dataclass(frozen=True)
class _Ready:
    """What one machine's trials on one pool share."""

    grader: Grader
    subjects: dict[SubjectSpec, Subject] = field(default_factory=dict)

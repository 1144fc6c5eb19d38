"""One attempt at a trial: run it, watch it, score it. It writes nothing to the record."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from dataclasses import replace as replace_field
from pathlib import Path
from typing import NamedTuple

from nightlab.contract import layout
from nightlab.contract.clock import duration
from nightlab.contract.errors import LabError
from nightlab.contract.events.base import replace
from nightlab.contract.events.trials import PRUNED, TrialResult
from nightlab.contract.rules import PIPEFAIL, WHOLE_LABELS
from nightlab.protocol import units
from nightlab.protocol.units import Form
from nightlab.record import files
from nightlab.sandbox.base import Exit, Halt, Usage
from nightlab.stats._inputs import Array
from nightlab.trials import disks, evidence, pipes
from nightlab.trials.executor import LocalSlot, Outcome, Slot, SlotLost
from nightlab.trials.order import Procedure, WorkOrder
from nightlab.trials.output import CURVE_BEST, CURVE_STEP, Output
from nightlab.trials.reading.base import GUARD_MARK, Reader, Reading
from nightlab.trials.reading.reader import WholeLabelReader
from nightlab.trials.reading.version1 import FirstReader
from nightlab.trials.scorers import scoring
from nightlab.trials.scorers.builtin_scorers import PREDICTIONS
from nightlab.trials.scorers.owners_scorer import NotTheTrialsFault
from nightlab.trials.spec import INFRA_EXIT_CODE, WALL_SECONDS, TrialSpec, scores_digest
from nightlab.trials.workspace import Workspace, granted

INTERRUPTED = Halt.INTERRUPTED.value
_GUARD_CHARS = 20_000
_CANNOT_RUN = (126, 127)
_USAGE = ("cost_usd", "tokens")


def reader_for(spec: TrialSpec) -> Reader:
    followed = [rule.metric for rule in spec.kill if rule.metric]
    followed += [spec.curve.metric] if spec.curve else []
    names = (*spec.metrics, *spec.watched, *followed)
    if spec.rules < WHOLE_LABELS:
        return FirstReader({*names, *_USAGE})
    forms = {name: spec.forms.get(name, Form()) for name in names}
    return WholeLabelReader(
        forms, _USAGE, followed=followed, may_quote=not spec.withheld, arm=spec.arm
    )


def blank_result(spec: TrialSpec, trial: str, slot: Slot) -> TrialResult:
    return TrialResult(
        trial=trial, exp=spec.experiment, arm=spec.arm, purpose=spec.purpose, unit=spec.unit,
        measures=spec.measures,
        seed=spec.seed, version=spec.version, status="ok", task=spec.task, rerun=spec.rerun,
        node=slot.node.name if slot.node else "",
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class PerformedSpec(TrialSpec):
    """A trial that its type of experiment carries out, as a procedure, and scores."""

    perform: Callable[["Attempt"], TrialResult]


class _GuardRun(NamedTuple):
    seconds: float
    fault: str


class Attempt:
    def __init__(
        self,
        workspace: Workspace,
        spec: TrialSpec,
        trial: str,
        out: Path,
        should_stop: Callable[[], bool],
        slot: Slot | None = None,
    ) -> None:
        self.workspace, self.spec, self._slot = workspace, spec, slot or LocalSlot(workspace, {})
        self._out, self.should_stop = out, should_stop
        self.blank = blank_result(spec, trial, self._slot)
        self.output = Output(out, reader_for(spec), spec.kill, spec.curve)
        self._pruned: str | None = None
        self._heard: Mapping[str, float] = {}
        self.readings: dict[str, Reading] = {}
        """Of the scores that the trial gave itself."""
        self.deviations: dict[str, Array] = {}
        """Of those that a scorer gave, by cluster of rows."""

    def run(self, on_progress: Callable[[Usage, Mapping[str, float]], None]) -> TrialResult:
        if isinstance(self.spec, PerformedSpec):
            return self._performed(self.spec)
        self._out.mkdir(parents=True)
        ended = self._execute(on_progress)
        result = replace(
            self.blank,
            seconds=round(ended.seconds, 4),
            gpu_hours=round(self.workspace.grants.gpus * ended.seconds / 3600, 6),
        )
        try:
            self.output.finish()
            result = self._with_usage(result)
            if curve := self.output.curve:
                result = replace(result, curve=curve.outline())
            result = self._judge_ending(result, ended) or self._scored(result)
        except NotTheTrialsFault as error:
            result = replace(result, status="infra", note=str(error))
        except (LabError, PermissionError) as error:
            # A kill or a broken sandbox says more than the state in which it left the outputs.
            failed = replace(result, status="failed", note=str(error))
            result = self._judge_ending(result, ended) or failed
        if result.status == "failed" and not self._out.exists():
            result = replace(result, status="infra", note="$LAB_OUT was deleted while it ran")
        result = self._excused(result, ended)
        # A trial that had already failed stays failed: a stop must not buy it another try.
        scoring_was_cut = ended.code == 0 and result.status != "ok" and self.should_stop()
        if ended.halt is Halt.INTERRUPTED or scoring_was_cut:
            return replace(result, status="infra", note=INTERRUPTED, interrupted=True, killed=True)
        return result

    def carry_out(self, procedure: Procedure[Outcome]) -> Outcome:
        def watch(_usage: Usage, values: Mapping[str, float]) -> str | None:
            self._heard = values
            return Halt.INTERRUPTED if self.should_stop() else None

        return self._slot.carry_out(procedure, self.workspace.export(), watch)

    def _performed(self, spec: PerformedSpec) -> TrialResult:
        began = time.monotonic()
        try:
            return spec.perform(self)
        except SlotLost as lost:  # what it was last heard to have spent still counts
            return replace(
                self.blank, status="infra", note=str(lost),
                seconds=round(time.monotonic() - began, 4),
                cost_usd=_amount(self._heard, "cost_usd"), tokens=_amount(self._heard, "tokens"),
            )  # fmt: skip

    def _excused(self, result: TrialResult, ended: Exit) -> TrialResult:
        """The machine's trouble is not the arm's. No score has a say in this."""
        space, failed = self.workspace, result.status != "ok"
        written = (self._out, space.folder, *granted(space.grants.write, space.root))
        if failed and (disks.any_full(written) or disks.said_in(result.note)):
            return replace(result, status="infra", note=disks.IS_FULL, interrupted=True)
        if space.grants.gpus and not self._slot.node and (lost := evidence.lost_gpus()):
            return replace(result, status="infra", note=lost, interrupted=True, scores={}, rows=0)
        scored_itself = (
            self.spec.scorer is None and self.spec.metrics[0] in self.output.reader.values
        )
        if (
            failed
            and not scored_itself
            and disks.said_in(self.output.log.text(space.record.redactor))
        ):
            return replace(
                result, status="infra", note="it found no room on a disk", ending="asked"
            )
        timed = any(units.is_timing(n, result.measured_in.get(n, "")) for n in self.spec.metrics)
        if ended.paused and (timed or (failed and not result.killed)):
            note = f"the machine paused under it for {duration(ended.paused)}"
            return replace(result, status="infra", note=note, scores={}, rows=0)
        return result

    def _execute(self, on_progress: Callable[[Usage, Mapping[str, float]], None]) -> Exit:
        def watch(usage: Usage, values: Mapping[str, float]) -> str | None:
            if self.should_stop():
                return Halt.INTERRUPTED
            values = dict(values)
            step, best = values.pop(CURVE_STEP, None), values.pop(CURVE_BEST, None)
            on_progress(usage, values)
            if self.spec.pruner and step is not None and best is not None:
                self._pruned = self._pruned or self.spec.pruner((step, best))
            return self._pruned

        order = WorkOrder.of(self.spec)
        tree = self.workspace.export_for(order.command, self.spec)
        ended, self.output = self._slot.run(order, tree, self._out, self.output, watch)
        return ended

    def _with_usage(self, result: TrialResult) -> TrialResult:
        values, labels = self.output.reader.values, self.output.labels
        return replace(
            result,
            cost_usd=_amount(values, "cost_usd"),
            tokens=_amount(values, "tokens"),
            models=sorted(labels["served_model"]),
            fingerprints=sorted(labels["system_fingerprint"]),
        )

    def _judge_ending(self, result: TrialResult, ended: Exit) -> TrialResult | None:
        """The result of a trial that did not run cleanly to its end."""
        killed = {
            "timeout": f"passed its time limit of {duration(self.spec.time_limit or 0)}",
            "memory": "passed its memory limit (`trial.memory`)",
            "processes": ended.detail,
            "stopped": ended.detail,
        }.get(ended.how) or self.output.kill_reason()
        if killed:
            ending: str = ended.how if ended.how in ("timeout", "memory") else ""
            ending = PRUNED if killed == self._pruned else ending
            return replace(result, status="failed", note=killed, killed=True, ending=ending)
        if ended.how == "broken":
            cause = ended.detail if self._slot.lost else f"the sandbox failed: {ended.detail}"
            return replace(result, status="infra", note=cause)
        if ended.code == 0:
            return None
        # One that has seen its own score could ask for another try whenever that is a poor one.
        given = self.output.reader.values
        scored_itself = self.spec.scorer is None and self.spec.metrics[0] in given
        if ended.code == INFRA_EXIT_CODE and scored_itself:
            return replace(result, status="failed", note="exit code 75, after it gave its metric")
        infra = ended.code == INFRA_EXIT_CODE
        piped = self.spec.rules >= PIPEFAIL and pipes.has_pipe(self.spec.command)
        return replace(
            result,
            status="infra" if infra else "failed",
            note=f"exit code {ended.code}{', at its end or inside a pipe' if piped else ''}",
            ending="asked" if infra else "",
        )

    def _scored(self, result: TrialResult) -> TrialResult:
        spec = self.spec
        log = self.workspace.record.root / layout.SCORER_LOGS / f"{result.trial}.log"
        began = time.monotonic()
        scored, deviations = scoring.score(
            self.workspace, spec, self._out, log, self._slot.devices, self.should_stop
        )
        # A jackknife may well take longer than the trial, and budgets must count it.
        may_repeat = spec.inputs and spec.inputs.by_row in ("if cheap", "always")
        scoring_seconds = time.monotonic() - began if may_repeat else 0
        guarded = {
            name: self._guard(command)
            for name, command in spec.guard_commands.items()
            if name not in spec.known_scores
        }
        passed = {**spec.known_scores, **{name: float(not x.fault) for name, x in guarded.items()}}
        scoring_seconds += sum(each.seconds for each in guarded.values())
        independent = {
            name: spec.forms.get(name, Form()).of_bare(name, value)
            for name, value in {**scored, **passed, WALL_SECONDS: result.seconds}.items()
        }
        reader = self.output.reader
        read = self.readings = {n: reader.metric(n) for n in spec.metrics if n not in independent}
        scores = {n: read[n].value if n in read else independent[n] for n in spec.metrics}
        for name, score in scores.items():
            if not math.isfinite(score):
                raise LabError(f"gave a {name} that is not a finite number")
        self.deviations = {
            name: each * spec.forms.get(name, Form()).of_bare(name, 1)
            for name, each in deviations.items()
        }
        predictions = self._out / PREDICTIONS
        has_predictions = spec.scorer is not None and predictions.is_file()
        digest = files.sha256_of(predictions)[:16] if has_predictions else scores_digest(scores)
        checked = (*scored, *spec.watched) if spec.purpose in ("smoke", "search") else ()
        return replace(
            result,
            claimed={n: v for n, v in reader.values.items() if n in checked and math.isfinite(v)},
            scores=scores,
            note=" ".join(filter(None, (result.note, *(x.fault for x in guarded.values())))),
            seconds=round(result.seconds + scoring_seconds, 4),
            printed=list(read),
            rows=len(spec.inputs.cases) if spec.inputs and spec.metrics[0] in deviations else 0,
            measured_in={name: reading.unit for name, reading in read.items() if reading.unit},
            output=digest,
            cost_usd=result.cost_usd + _amount(scored, "cost_usd"),
        )

    def _guard(self, command: str) -> _GuardRun:
        """It sees the trial's code, and neither its rows nor its outputs."""
        spec = replace_field(self.spec, command=command, inputs=None, curve=None)
        order = WorkOrder.of(spec)

        def watch(*_: object) -> str | None:
            return Halt.INTERRUPTED if self.should_stop() else None

        with self.workspace.scratch("guard-") as folder:
            out, tree = Path(folder), self.workspace.export_for(order.command, spec)
            ended, output = self._slot.run(order, tree, out, Output(out, reader_for(spec)), watch)
        said = output.log.text(self.workspace.record.redactor).strip()
        self.output.log.add(f"{GUARD_MARK}{command}\n{said[-_GUARD_CHARS:]}\n".encode())
        last = said.rpartition("\n")[2][:120]
        if ended.how in ("broken", "stopped") or (ended.code and disks.said_in(said)):
            raise NotTheTrialsFault(f"the guard `{command}` was cut off: {ended.detail or last}")
        if ended.code in _CANNOT_RUN:
            raise LabError(f"the guard `{command}` could not be run: {last}")
        how = f"exited with {ended.code}" if ended.how == "exited" else f"met its {ended.how} limit"
        has_passed = (ended.how, ended.code) == ("exited", 0)
        return _GuardRun(ended.seconds, "" if has_passed else f"`{command}` {how}. {last}".strip())


def _amount(values: Mapping[str, float], name: str) -> float:
    """A trial's word on what it used. A negative amount must not earn budget back."""
    amount = values.get(name, 0)
    return amount if 0 < amount < 1e12 else 0

"""Running the owner's scorer, and learning from it how each row bears on a score."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from nightlab.contract.errors import LabError
from nightlab.contract.rules import PIPEFAIL, ROW_SCORES
from nightlab.record import files
from nightlab.sandbox.base import Mount, Stream
from nightlab.stats import _deviations
from nightlab.stats._inputs import Array
from nightlab.trials import pipes
from nightlab.trials.order import lay_out
from nightlab.trials.output import Log
from nightlab.trials.printed import json_object, last_object, values_in
from nightlab.trials.scorers.builtin_scorers import MAX_PREDICTION_BYTES, PREDICTIONS, lines_by_case
from nightlab.trials.spec import INFRA_EXIT_CODE, Inputs, Scorer, TrialSpec
from nightlab.trials.workspace import Workspace, fill_in

if TYPE_CHECKING:
    from nightlab.protocol.tables.table import Selection

SCORER_SECONDS = 3600
JACKKNIFE_GROUPS = 20
CHEAP_SECONDS = 2


class NotTheTrialsFault(LabError):
    pass


def _rounds_to(exact: float, printed: float) -> bool:
    places = (
        max(-int(Decimal(repr(printed)).as_tuple().exponent), 2) if math.isfinite(printed) else 0
    )
    return math.isclose(exact, printed, rel_tol=1e-6, abs_tol=0.51 * 10.0**-places)


class _Printout(NamedTuple):
    scores: dict[str, float]
    by_row: dict[str, list[float]]
    """Of the metrics that are the mean of a score which it gave each case."""


@dataclass(frozen=True)
class OwnersScorer:
    workspace: Workspace
    spec: TrialSpec
    scorer: Scorer
    log: Path
    """For its own output, which only the owner may read."""
    devices: Mapping[str, str]
    should_stop: Callable[[], bool]

    def score(self, out: Path) -> tuple[dict[str, float], dict[str, Array]]:
        """The scores, and the deviations of all of them or of none."""
        inputs, began = self.spec.inputs, time.monotonic()
        scores, by_row = self._run(out, inputs.cases if inputs else None)
        if inputs is None or inputs.by_row == "never":
            return scores, {}
        found = {name: _deviations.of_rows(each, inputs.clusters) for name, each in by_row.items()}
        if not (lacking := [n for n in self.spec.metrics if n in scores and n not in found]):
            return scores, found
        is_free = not scores.get("cost_usd")
        if inputs.by_row == "always":
            if not is_free:
                raise LabError(f"the scorer gave no {lacking[0]} by case whose mean is its total")
            return scores, found | self._jackknife(out, inputs, lacking)
        is_cheap = is_free and time.monotonic() - began < CHEAP_SECONDS
        if inputs.by_row == "if free" or not is_cheap:
            return scores, {}
        try:
            return scores, found | self._jackknife(out, inputs, lacking)
        except NotTheTrialsFault:
            raise
        except LabError:  # so the seal will give each unit a block of rows
            return scores, {}

    def _jackknife(self, out: Path, inputs: Inputs, metrics: Collection[str]) -> dict[str, Array]:
        """It scores again, with each group of clusters left out in turn."""
        lines, count = lines_by_case(out, inputs), int(inputs.clusters.max()) + 1
        if (groups := min(JACKKNIFE_GROUPS, count)) < 2:
            return {name: _deviations.of_jackknife([0]) for name in metrics}
        without_each = []
        for left_out in range(groups):
            kept = inputs.cases[inputs.clusters * groups // count != left_out]
            with self.workspace.scratch("tmp") as folder:
                Path(folder, PREDICTIONS).write_text(
                    "".join(map(lines.__getitem__, kept.ids)), "utf-8"
                )
                without_each.append(self._run(Path(folder), kept).scores)
        again = {name: [each.get(name, math.nan) for each in without_each] for name in metrics}
        if not all(math.isfinite(value) for values in again.values() for value in values):
            raise LabError("the scorer gave no finite number with some of the rows left out")
        return {name: _deviations.of_jackknife(values) for name, values in again.items()}

    def _run(self, out: Path, cases: "Selection | None") -> _Printout:
        workspace, spec = self.workspace, self.spec
        streams, whole = {"stdout": Log(), "stderr": Log()}, bytearray()

        def collect(stream: Stream, chunk: bytes) -> None:
            streams[stream].add(chunk)
            if stream == "stdout" and cases and len(whole) < MAX_PREDICTION_BYTES:
                whole.extend(chunk)

        with workspace.scratch("tmp") as folder:
            env = {**self.devices, "LAB_OUT": str(out), "LAB_SEED": str(spec.seed)}
            if cases and spec.inputs:
                target = spec.inputs.target
                rows = {"answers": cases.answer_lines(target), "cases": cases.case_lines(target)}
                env |= lay_out(rows, Path(folder))
            filled = replace(self.scorer, command=fill_in(self.scorer.command, spec.seed))
            launch = workspace.scorer(filled, Path(folder), env, [Mount.read(out)], SCORER_SECONDS)
            launch = pipes.made_strict(launch) if spec.rules >= PIPEFAIL else launch
            ended = workspace.sandbox.run(
                launch, collect, lambda _: "stop" if self.should_stop() else None
            )
        printed, errors = (stream.text(workspace.record.redactor) for stream in streams.values())
        if ended.code != 0:
            files.replace(self.log, (printed + errors).encode(), durable=False)
            # Not even its exit code leaves: that could carry an answer too.
            log = self.log.relative_to(workspace.record.root)
            infra = ended.how == "broken" or ended.code == INFRA_EXIT_CODE
            fault = NotTheTrialsFault if infra else LabError
            raise fault(f"the scorer failed; the owner can read {log}")
        return self._read(printed, whole.decode(errors="replace"), cases.ids if cases else [])

    def _read(self, printed: str, whole: str, cases: Sequence[str]) -> _Printout:
        """A last object that is no case's outranks the mean of the cases' own."""
        names, last = (*self.spec.metrics, "cost_usd"), last_object(printed)
        ids = cases if self.spec.rules >= ROW_SCORES else []
        objects = filter(None, map(json_object, whole.split("\n"))) if ids else ()
        given = {str(each["id"]): values_in(each, names) for each in objects if "id" in each}
        totals = {} if str(last.get("id")) in ids else values_in(last, names)
        found = _Printout(totals, {})
        for name in self.spec.metrics:
            values = [given.get(case, {}).get(name, math.nan) for case in ids]
            if not (scored := sum(map(math.isfinite, values))):
                continue
            if scored == len(ids):
                mean = totals.setdefault(name, fmean(values))
                if _rounds_to(fmean(values), mean):
                    found.by_row[name] = values
            elif name not in totals:
                raise LabError(f"the scorer did not give every case a finite {name}")
        costs = (given[case].get("cost_usd", 0) for case in ids if case in given)
        totals.setdefault("cost_usd", sum(costs))
        return found

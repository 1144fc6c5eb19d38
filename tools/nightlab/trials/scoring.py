"""From what a trial left behind to its scores. Only finite numbers come out of a scorer."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.contract.rules import PIPEFAIL
from nightlab.protocol import data
from nightlab.record import files
from nightlab.sandbox.base import Mount, Stream
from nightlab.trials import pipes
from nightlab.trials.builtin_scorers import SCORERS, read_pairs
from nightlab.trials.order import lay_out
from nightlab.trials.output import Log
from nightlab.trials.printed import last_object, values_in
from nightlab.trials.spec import INFRA_EXIT_CODE, WALL_SECONDS, Scorer, TrialSpec
from nightlab.trials.workspace import Workspace, fill_in

SCORER_SECONDS = 3600


class NotTheTrialsFault(LabError):
    pass


def refuse_links(out: Path) -> None:
    """A scorer can read the answers, so a link among the outputs could hand them in."""

    def unlisted(_error: OSError) -> None:
        raise LabError("$LAB_OUT holds a folder that cannot be listed")

    for folder, folders, names in os.walk(out, onerror=unlisted):
        for path in (Path(folder, name) for name in (*folders, *names)):
            target = Path(os.path.realpath(path))
            plain = os.path.isfile(target) or os.path.isdir(target)
            if not (plain and target.is_relative_to(out.resolve())):
                raise LabError("$LAB_OUT holds a link that leads out of it, or a special file")


def score(
    workspace: Workspace, spec: TrialSpec, out: Path, log: Path, devices: Mapping[str, str],
    should_stop: Callable[[], bool],
) -> dict[str, float]:  # fmt: skip
    """The metrics that scorers give. A scorer's own output goes to `log`, for the owner alone."""
    if spec.scorer is None:
        return {}
    refuse_links(out)
    scores = {}
    if spec.scorer.command not in SCORERS:
        scores = _run_scorer(workspace, spec, spec.scorer, out, log, devices, should_stop)
    elif spec.inputs:
        pairs = read_pairs(out, spec.inputs)
        scores = {name: SCORERS[name](pairs) for name in spec.metrics if name in SCORERS}
    if spec.metrics[0] not in (*scores, WALL_SECONDS):
        raise LabError(f"the scorer printed no JSON object with a number for {spec.metrics[0]}")
    return scores


def _run_scorer(
    workspace: Workspace, spec: TrialSpec, scorer: Scorer, out: Path, log: Path,
    devices: Mapping[str, str], should_stop: Callable[[], bool],
) -> dict[str, float]:  # fmt: skip
    streams = {"stdout": Log(), "stderr": Log()}

    def collect(stream: Stream, chunk: bytes) -> None:
        streams[stream].add(chunk)

    with workspace.scratch("tmp") as folder:
        env = {**devices, "LAB_OUT": str(out), "LAB_SEED": str(spec.seed)}
        if inputs := spec.inputs:
            answers = data.answer_lines(inputs.cases, inputs.target)
            cases = data.case_lines(inputs.cases, inputs.target)
            env |= lay_out({"answers": answers, "cases": cases}, Path(folder))
        filled = replace(scorer, command=fill_in(scorer.command, spec.seed))
        launch = workspace.scorer(filled, Path(folder), env, [Mount.read(out)], SCORER_SECONDS)
        launch = pipes.made_strict(launch) if spec.rules >= PIPEFAIL else launch
        ended = workspace.sandbox.run(launch, collect, lambda _: "stop" if should_stop() else None)
    printed, errors = (stream.text(workspace.record.redactor) for stream in streams.values())
    if ended.code != 0:
        files.replace(log, (printed + errors).encode(), durable=False)
        # Not even its exit code leaves: that could carry an answer too.
        message = f"the scorer failed; the owner can read {log.relative_to(workspace.record.root)}"
        infra = ended.how == "broken" or ended.code == INFRA_EXIT_CODE
        raise NotTheTrialsFault(message) if infra else LabError(message)
    return values_in(last_object(printed), (*spec.metrics, "cost_usd"))

"""From what a trial left behind to its scores. Only finite numbers come out of a scorer."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from nightlab.contract.errors import LabError
from nightlab.stats import _deviations
from nightlab.stats._inputs import Array
from nightlab.trials.scorers.builtin_scorers import BY_ROW, SCORERS, read_pairs
from nightlab.trials.scorers.owners_scorer import OwnersScorer
from nightlab.trials.spec import WALL_SECONDS, TrialSpec
from nightlab.trials.workspace import Workspace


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


class Scored(NamedTuple):
    scores: dict[str, float]
    deviations: dict[str, Array]
    """By metric, of each cluster of rows. They give away answers."""


def score(
    workspace: Workspace, spec: TrialSpec, out: Path, log: Path, devices: Mapping[str, str],
    should_stop: Callable[[], bool],
) -> Scored:  # fmt: skip
    """The metrics that scorers give. A scorer's own output goes to `log`, for the owner alone."""
    found = Scored({}, {})
    if spec.scorer is None:
        return found
    refuse_links(out)
    if spec.scorer.command not in SCORERS:
        found = Scored(
            *OwnersScorer(workspace, spec, spec.scorer, log, devices, should_stop).score(out)
        )
    elif inputs := spec.inputs:
        pairs = read_pairs(out, inputs)
        for name in filter(SCORERS.__contains__, spec.metrics):
            found.scores[name] = SCORERS[name](pairs)
            if inputs.by_row != "never" and math.isfinite(found.scores[name]):
                found.deviations[name] = _deviations.of_rows(BY_ROW[name](pairs), inputs.clusters)
    if spec.metrics[0] not in (*found.scores, WALL_SECONDS):
        raise LabError(f"the scorer printed no JSON object with a number for {spec.metrics[0]}")
    return found

"""Making a trial of a candidate."""

import json
import re
import shlex
from dataclasses import replace

from nightlab.experiments.base import Unit
from nightlab.experiments.compare.experiment import command_trial
from nightlab.experiments.search.history import Variant
from nightlab.experiments.search.spec import PLACEHOLDER, WINNER, SearchSpec
from nightlab.trials.curve import CurveSpec
from nightlab.trials.spec import TrialSpec

PEAK_MEMORY = "peak_vram_mb"
"""As autoresearch's scripts print it, for its results.tsv."""


def trial_of(
    spec: SearchSpec, unit: Unit, arm: str, source: Variant, time_factor: float
) -> TrialSpec:
    """Values reach it as JSON in LAB_PARAMS, and in the command wherever that says `{name}`."""
    plain = command_trial(spec, unit, WINNER)

    echoed = (name for name, each in spec.parameters.items() if each.echoed)
    explores, curve = unit.purpose in ("smoke", "search"), None
    if spec.curve and explores:
        curve = CurveSpec(spec.curve.metric, spec.curve.sign, spec.curve.by)

    def filled(place: re.Match[str]) -> str:
        value = source.values.get(place[1])
        if value is None:
            return place[0]
        return shlex.quote(value) if isinstance(value, str) else json.dumps(value)

    return replace(
        plain,
        arm=arm,
        command=PLACEHOLDER.sub(filled, plain.command),
        env={"LAB_PARAMS": json.dumps(source.values)} if source.values else {},
        overlay=source.files,
        watched=(*echoed, PEAK_MEMORY) if explores else (),
        curve=curve,
        time_limit=spec.time_limit and spec.time_limit * time_factor,
    )

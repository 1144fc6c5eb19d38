"""Seals that cannot succeed. The owner is asked first, whatever the autonomy."""

import math
from collections.abc import Iterator, Sequence

from nightlab.judge.design import HOPELESS_POWER
from nightlab.judge.looks import schedule
from nightlab.judge.methods.on_rows import fewest_clusters
from nightlab.machine.budget import budgets
from nightlab.machine.sealing.sizing import SizedExperiment
from nightlab.machine.study import gates
from nightlab.machine.study.lab import Lab

_NEITHER = "could give neither GO nor NO-GO"
_MORE_ROWS = "Add rows, or raise `data.per_seal` or `data.reserve`"


def faults(lab: Lab, sized: Sequence[SizedExperiment]) -> Iterator[str]:
    """Each says what would help."""
    left = budgets.trials_left(lab)
    for each in sized:
        first_look = schedule(each.stages[0])[0].units * int(each.unit_cost["trials"])
        if fault := _few_rows(each) or _few_trials(first_look, left) or _little_power(each):
            yield f"{each.experiment.id} {fault}"
        left -= first_look


def _few_rows(sized: SizedExperiment) -> str | None:
    outcomes = (_NEITHER, "could never replicate a GO")
    for name, outcome, stage in zip(
        ("first stage", "replication"), outcomes, sized.stages, strict=True
    ):
        needed = 0 if sized.design.unit == "seed" else fewest_clusters(stage.level)
        if stage.rows and stage.rows.clusters < needed:
            has = f"its {name} has {stage.rows.clusters} independent rows or groups"
            return f"{outcome}: {has}, and needs {needed}. {_MORE_ROWS}."
    return None


def _few_trials(needed: int, left: float) -> str | None:
    if left >= needed:
        return None
    lack = f"that takes {needed} trials, and the budget has {max(left, 0):.0f} left"
    return f"{_NEITHER}: {lack}. Raise `budgets.trials`."


def _little_power(sized: SizedExperiment) -> str | None:
    """A pilot's own estimate is no ground: its idea may merely be a poor one."""
    expect, power = sized.experiment.expect, sized.most_power
    if expect is None or power is None or power >= HOPELESS_POWER:
        return None
    remedy = _MORE_ROWS if sized.rows else "More units, a larger budget or less noise would help"
    has = f"at most {math.ceil(100 * power)}% power at its `expect` of {expect:g}"
    return f"has {has}, with {sized.size_words()}. {remedy}."


def require_approved(lab: Lab, sized: Sequence[SizedExperiment]) -> None:
    if found := list(faults(lab, sized)):
        gates.ensure_approved(
            lab,
            gates.digest_of("hopeless", lab.state["run"], found),
            f"Seal a test that will probably decide nothing? {' '.join(found)} Approve to seal it "
            "all the same. Or first change that, in a revision (`lab protocol activate`), and then "
            "approve. A no ends the run.",
            otherwise='Raise its power, or run `lab run abandon --reason "too little power"`.',
            about=gates.OR_ABANDON,
        )

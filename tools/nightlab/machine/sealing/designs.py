"""Which design an experiment gets, and why."""

from collections.abc import Iterable
from typing import NamedTuple

from nightlab.contract.clock import duration
from nightlab.contract.errors import LabError
from nightlab.contract.events.trials import TrialResult
from nightlab.experiments import registry
from nightlab.judge.types import DesignName
from nightlab.machine.budget import budgets
from nightlab.machine.sealing.exploration import PILOT_UNITS, Explored
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.protocol.schema import Experiment

CAREFUL_UNITS = PILOT_UNITS + 2 * 20
"""A pilot, and two stages of the usual size."""
_CHEAP_SECONDS = 30 * 60
_CHEAP_SHARE = 0.25


class ChosenDesign(NamedTuple):
    name: DesignName
    why: str = ""
    """Empty where there was no choice to make."""


def of(lab: Lab, explored: Explored | None, experiment: Experiment) -> ChosenDesign:
    """Once a pilot has been paid for, only a budget of trials can still call for lean."""
    if explored is None:
        return choose(lab, experiment, [])
    piloted = explored.is_piloted(experiment)
    return choose(lab, experiment, [] if piloted else explored.current(experiment, "smoke"))


def choose(lab: Lab, experiment: Experiment, smoked: Iterable[TrialResult]) -> ChosenDesign:
    front, kind = current.protocol(lab.record).front, registry.named(experiment.type)
    possible = kind.can_be_lean and not front.data
    if experiment.design == "lean" and not possible:
        raise LabError(
            f"{experiment.id} has `design: lean`, which needs `type: compare` and no `data`. "
            "Leave `design` out."
        )
    if experiment.design:
        return ChosenDesign(experiment.design, "as the plan states")
    if experiment.units or experiment.test == "point" or not (experiment.looks and possible):
        return ChosenDesign("careful")
    trials = CAREFUL_UNITS * registry.trials_per_unit(experiment)
    each = budgets.mean_cost(lab, (trial for trial in smoked if trial.status == "ok"))
    cost = {**budgets.total((trials, each)), "trials": trials}
    for key, cap in budgets.caps(lab).items():
        if cost[key] > _CHEAP_SHARE * cap:
            share = (
                f"{budgets.amount(key, cost[key])}, and the budget is {budgets.amount(key, cap)}"
            )
            return ChosenDesign("lean", f"since careful would take about {share}")
    if (seconds := cost["seconds"] / front.trial.parallel) > _CHEAP_SECONDS:
        return ChosenDesign("lean", f"since careful would take about {duration(seconds)}")
    return ChosenDesign("careful", "since that is cheap here")

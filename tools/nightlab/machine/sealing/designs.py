"""Which design an experiment gets, and why."""

from collections.abc import Iterable, Sequence

from nightlab.contract.clock import duration
from nightlab.contract.errors import LabError
from nightlab.contract.events.trials import TrialResult
from nightlab.experiments import registry
from nightlab.judge.types import ChosenDesign, UnitKind
from nightlab.machine.budget import budgets
from nightlab.machine.sealing.exploration import PILOT_UNITS, Explored
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.protocol.schema import Experiment
from nightlab.trials.scorers.owners_scorer import CHEAP_SECONDS

CAREFUL_UNITS = PILOT_UNITS + 2 * 20
"""A pilot, and two stages of the usual size."""
NEEDS_ROW_SCORES = (
    'To use every row, its scorer must print a line for each case, such as {"id": …, "f1": 0.8}, '
    f"or work from any part of predictions.jsonl in under {CHEAP_SECONDS} seconds and at no cost."
)
_LEAST_WITH_A_PILOT = PILOT_UNITS + budgets.SEALED_UNITS
_CHEAP_SECONDS = 30 * 60
_CHEAP_SHARE = 0.25


def of(lab: Lab, explored: Explored | None, experiment: Experiment) -> ChosenDesign:
    if explored is None:
        return choose(lab, experiment, [], [])
    tried = explored.current(experiment, "smoke", "pilot")
    timed = [trial for trials in explored.timed(experiment) for trial in trials]
    return choose(lab, experiment, tried, timed, piloted=explored.is_piloted(experiment))


def choose(
    lab: Lab,
    experiment: Experiment,
    tried: Iterable[TrialResult],
    timed: Sequence[TrialResult],
    *,
    piloted: bool = False,
) -> ChosenDesign:
    """Once a pilot has been paid for, only a budget of trials can still call for lean."""
    front, kind = current.protocol(lab.record).front, registry.named(experiment.type)
    ran = [trial for trial in tried if trial.status == "ok"]
    unit = _unit(experiment, ran) if front.data and not kind.scores_itself else "seed"
    wants_lean = experiment.design == "lean" or experiment.unit == "row"
    if wants_lean and not kind.can_be_lean:
        raise LabError(f"{experiment.id} is of a type that takes no `design: lean` or `unit: row`.")
    in_blocks = bool(front.data) and unit == "seed"
    if in_blocks and wants_lean:
        raise LabError(f"{experiment.id} cannot be tested as it asks. {NEEDS_ROW_SCORES}")
    if unit == "row":
        return ChosenDesign(experiment.design or "lean", "row by row", unit, has_pilot=False)
    if experiment.design == "lean":
        return ChosenDesign("lean", "as the plan states", unit, has_pilot=False)
    fixed = experiment.units or experiment.test == "point" or not experiment.looks
    if experiment.design or fixed or in_blocks or not kind.can_be_lean:
        left = budgets.trials_left(lab)
        has_room = left >= _LEAST_WITH_A_PILOT * registry.trials_per_unit(experiment)
        why = "as the plan states" if experiment.design else ""
        return ChosenDesign("careful", why, unit, has_room or piloted)
    if dear := _cost_if_dear(lab, experiment, [] if piloted else timed):
        return ChosenDesign("lean", f"since careful would take about {dear}", unit, has_pilot=False)
    return ChosenDesign("careful", "since that is cheap here", unit)


def _unit(experiment: Experiment, ran: Sequence[TrialResult]) -> UnitKind:
    """With data. Only the trials that have run can show whether a scorer tells of its rows."""
    in_blocks = experiment.units or experiment.scale == "binary" or experiment.test == "point"
    if in_blocks or (experiment.scorer and not all(trial.rows for trial in ran)):
        return "seed"
    return "row" if experiment.unit == "row" else "seed on all rows"


def _cost_if_dear(lab: Lab, experiment: Experiment, timed: Sequence[TrialResult]) -> str | None:
    trials = CAREFUL_UNITS * registry.trials_per_unit(experiment)
    cost = budgets.total((trials, {**budgets.mean_cost(lab, timed), "trials": 1}))
    for key, cap in budgets.sizes(lab).items():
        if cost[key] > _CHEAP_SHARE * cap:
            return f"{budgets.amount(key, cost[key])}, and the budget is {budgets.amount(key, cap)}"
    seconds = cost["seconds"] / current.protocol(lab.record).front.trial.parallel
    return duration(seconds) if seconds > _CHEAP_SECONDS else None

"""How far an experiment may explore, so that the budgets still cover all that must follow."""

from collections.abc import Sequence

from nightlab.contract.events.sessions import SessionEnded
from nightlab.contract.events.trials import TrialResult
from nightlab.contract.phases import ERRANDS
from nightlab.experiments import registry
from nightlab.machine.budget import budgets, spend
from nightlab.machine.sealing.exploration import Explored
from nightlab.machine.sealing.sizing import Sizer
from nightlab.machine.study import rows
from nightlab.machine.study.lab import Lab
from nightlab.protocol.schema import Experiment

_ROUNDING = 1e-9


def spare_trials(lab: Lab, explored: Explored, experiment: Experiment) -> dict[str, float]:
    """By each budget that it draws on. Those that explore after it get equal shares."""
    if not (left := budgets.remaining(lab)):
        return {}
    planned = explored.plan.experiments
    own = [each for each in explored.results if each.exp == experiment.id]
    ran = [each for each in own if each.purpose != "smoke" and each.status != "infra"]
    sizer = Sizer(lab, explored.plan, explored, rows.current_rows(lab))
    kept = budgets.total(
        (1, budgets.wrap_up_cost(lab)),
        *((1, budgets.session_cost(lab, errand)) for errand in ERRANDS),
        *((1, sizer.least_cost(each, len(ran))) for each in planned),
    )
    # A trial that runs to its end, since the next one may.
    whole = [each for each in ran if each.status == "ok"] or own
    each = budgets.total((1, budgets.mean_cost(lab, whole)), (1, _errands(lab, explored.results)))
    each["trials"] = 1
    spare = {key: (left[key] - kept[key]) / each[key] for key in left if each[key]}
    later = planned[planned.index(experiment) + 1 :]
    rivals = sum(registry.named(e.type).preparatory_trials(e, 0) > 0 for e in later)
    return {key: (n + len(ran)) / (1 + rivals) - len(ran) + _ROUNDING for key, n in spare.items()}


def _errands(lab: Lab, trials: Sequence[TrialResult]) -> budgets.Cost:
    """What the sessions that exploring has asked for have cost, for each trial."""
    held = (
        each for each in lab.record.milestones(SessionEnded, run=lab.state["run"]) if each.errand
    )
    return budgets.total(*((1 / len(trials), spend.of_session(lab, each)) for each in held))

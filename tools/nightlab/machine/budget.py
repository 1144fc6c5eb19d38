"""The protocol's total budgets. Work that would pass one waits for the owner."""

from collections.abc import Iterable, Mapping
from statistics import fmean

from nightlab.contract.clock import duration
from nightlab.machine import current, gates
from nightlab.machine.lab import Lab
from nightlab.trials.spec import TrialResult

Cost = Mapping[str, float]
"""By the keys of the state's `spend`."""

_BUDGET_KEYS = {
    "cost_usd": "money_usd",
    "gpu_hours": "total_gpu_hours",
    "seconds": "max_wall_clock",
    "unpriced_tokens": "tokens",
}
_WRAP_UP_PHASES = ("execute", "analyze", "decide", "conclude")
_EXTENSION = 0.5


def amount(key: str, value: float) -> str:
    words = {"cost_usd": f"${value:.2f}", "gpu_hours": f"{value:.2f} GPU hours"}
    return words.get(key) or (duration(value) if key == "seconds" else f"{value:.0f} tokens")


def caps(lab: Lab) -> dict[str, float]:
    """Each total that is set, with what the owner has added to it at gates."""
    budgets = current.protocol(lab.record).front.budgets
    totals = {key: cap for key, name in _BUDGET_KEYS.items() if (cap := getattr(budgets, name))}
    for answer in (event["data"] for event in lab.record.milestones("gate.resolved")):
        about = answer["about"] or {}
        if answer["decision"] == "approved" and about.get("budget") in totals:
            totals[about["budget"]] += about["more"]
    return totals


def remaining(lab: Lab) -> dict[str, float]:
    return {key: cap - lab.memory["spend"][key] for key, cap in caps(lab).items()}


def mean_cost(results: Iterable[TrialResult]) -> Cost:
    known = list(results)
    keys = ("cost_usd", "gpu_hours", "seconds")
    return {key: fmean(getattr(each, key) for each in known) if known else 0 for key in keys}


def total(*parts: tuple[float, Cost]) -> dict[str, float]:
    """The sum of each cost times its count."""
    return {key: sum(count * cost.get(key, 0) for count, cost in parts) for key in _BUDGET_KEYS}


def session_cost(lab: Lab, phase: str) -> Cost:
    conf = lab.host.conf
    priced = conf.agent_for(phase) == "claude"
    return {"cost_usd": conf.session_reserve_usd if priced else 0}


def wrap_up_cost(lab: Lab) -> Cost:
    return total(*((1, session_cost(lab, phase)) for phase in _WRAP_UP_PHASES))


def admit(lab: Lab, cost: Cost, work: str) -> None:
    """Pass if the budgets cover this work. Otherwise the owner is asked for more, once."""
    for key, left in remaining(lab).items():
        needed = cost.get(key, 0)
        if needed <= left and left > 0:
            continue
        cap = caps(lab)[key]
        more = max(cap * _EXTENSION, (needed - left) * (1 + _EXTENSION))
        gates.ensure_approved(
            lab,
            gates.digest_of("budget", key, cap),
            f"`{_BUDGET_KEYS[key]}` is spent: {work} needs about {amount(key, needed)}, and "
            f"{amount(key, max(left, 0))} of {amount(key, cap)} is left. "
            f"Approve to add {amount(key, more)}; reject to end the run with what it has.",
            otherwise='The budget is spent: run `lab run abandon --reason "budget"`.',
            about={"budget": key, "more": more},
        )


def spent_words(lab: Lab) -> str:
    spend, limits = lab.memory["spend"], caps(lab)
    shown = (key for key in spend if spend[key] or key in limits or key == "cost_usd")
    return ", ".join(
        amount(key, spend[key]) + (f" of {amount(key, limits[key])}" if key in limits else "")
        for key in shown
    )

"""Proposing values with no model: Optuna's TPE sampler, told the history afresh each time."""

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from nightlab.contract.errors import LabError
from nightlab.experiments.search import values
from nightlab.experiments.search.history import SearchHistory, Variant
from nightlab.experiments.search.spec import Parameter, SearchSpec

_RANDOM_AT_FIRST = 4
_MOST_FLIPS = 3
_TRIES_FOR_SOMETHING_NEW = 20


def _distribution(parameter: Parameter) -> BaseDistribution:
    if parameter.low is None or parameter.high is None:
        return CategoricalDistribution(parameter.options)
    if parameter.type == "int":
        return IntDistribution(int(parameter.low), int(parameter.high), log=parameter.log)
    return FloatDistribution(parameter.low, parameter.high, log=parameter.log)


def flipped(spec: SearchSpec, history: SearchHistory) -> tuple[str, Variant] | None:
    """While the best misses the target, try it with each of a few switches flipped, once."""
    if spec.recovery != "diagnose" or spec.target is None or history.best is None:
        return None
    best = history.best.source.values
    switches = [name for name, parameter in spec.parameters.items() if parameter.type == "bool"]
    for name in switches[:_MOST_FLIPS]:
        if all(candidate.source.values[name] == best[name] for candidate in history.run):
            return name, Variant({**best, name: not best[name]})
    return None


def _fits(spec: SearchSpec, source: Variant) -> bool:
    """An earlier night may have had other bounds."""
    try:
        return values.validated(spec, source.values)[0].keys() == spec.parameters.keys()
    except LabError:
        return False


def suggest(spec: SearchSpec, history: SearchHistory, seed: int, *, at_random: bool) -> Variant:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {name: _distribution(parameter) for name, parameter in spec.parameters.items()}
    learner = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_AT_FIRST)
    blind = optuna.samplers.RandomSampler(seed)
    study = optuna.create_study(direction="maximize", sampler=blind if at_random else learner)
    known = [c for night in history.nights for c in night.run if _fits(spec, c.source)]
    scores = {c: spec.sign * (c.score or 0) for c in known if c.judgement and c.judgement.valid}
    worst = min(scores.values(), default=0) - 1
    for candidate in known:
        tried, value = dict(candidate.source.values), scores.get(candidate, worst)
        study.add_trial(optuna.trial.create_trial(params=tried, distributions=space, value=value))
    seen = {candidate.digest for candidate in known}
    for _ in range(_TRIES_FOR_SOMETHING_NEW):
        asked = study.ask(space).params
        source = Variant({name: _tidy(asked[name], spec.parameters[name]) for name in space})
        if source.digest not in seen:
            break
        study.sampler = blind
    return source


def _tidy(value: float, parameter: Parameter) -> float:
    """Four figures are plenty, and they read better in a command."""
    if parameter.type != "float" or parameter.low is None or parameter.high is None:
        return value
    return min(max(float(f"{value:.4g}"), parameter.low), parameter.high)

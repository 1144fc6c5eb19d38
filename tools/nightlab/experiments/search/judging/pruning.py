"""Ending a candidate whose learning curve is clearly behind."""

from collections.abc import Sequence

import numpy
import optuna

from nightlab.experiments.search.spec import CurveKeys
from nightlab.trials.curve import Point

Outline = Sequence[Sequence[float]]

_CHECKPOINTS = numpy.linspace(0.2, 0.8, 13)
"""As shares of the best's whole run. Earlier says too little, and later saves too little."""
_LAG = 0.8
_RECENT = 5


def _value_at(curve: Outline, step: float) -> float:
    steps, values = zip(*curve, strict=True)
    return float(numpy.interp(step, steps, values))


class BehindTheRest:
    """Optuna's median rule, over the latest candidates that ran to their end.

    Alone, that would end half of all ideas that are as good as the rest. So a candidate must also
    be short of where the best was a fifth earlier.
    """

    def __init__(self, keys: CurveKeys, best: Outline, finished: Sequence[Outline]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._keys, self._best = keys, best
        self._steps = _CHECKPOINTS * best[-1][0]
        study = optuna.create_study(
            direction="maximize" if keys.sign > 0 else "minimize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=1),
        )
        for curve in finished[-_RECENT:]:
            seen = {index: _value_at(curve, step) for index, step in enumerate(self._steps)}
            study.add_trial(optuna.trial.create_trial(value=curve[-1][1], intermediate_values=seen))
        self._trial, self._passed = study.ask(), 0

    def __call__(self, point: Point) -> str | None:
        step, value = point
        passed = int(numpy.searchsorted(self._steps, step, side="right"))
        if passed <= self._passed or step >= self._best[-1][0]:
            return None
        self._passed = passed
        self._trial.report(value, passed - 1)
        lags = self._keys.sign * (value - _value_at(self._best, _LAG * step)) < 0
        if not (lags and self._trial.should_prune()):
            return None
        return (
            f"stopped at {step / self._best[-1][0]:.0%} of a run: its {self._keys.metric} was "
            f"{value:.4g}, where the best had {_value_at(self._best, step):.4g}"
        )

"""Holding an experiment's trials to one unit for each metric, where the plan names none."""

from threading import Lock

from nightlab.contract.events.base import replace
from nightlab.contract.events.trials import TrialResult
from nightlab.experiments import registry
from nightlab.protocol import units
from nightlab.protocol.schema import Experiment
from nightlab.trials.spec import own_output, scores_digest


class MetricUnits:
    """The first trial to give a metric sets its unit."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._lock = experiment, Lock()
        self._units: dict[str, str] = {}

    def aligned(self, result: TrialResult) -> TrialResult:
        """The result in the units of those before it, or else failed."""
        scores, measured_in = dict(result.scores), dict(result.measured_in)
        with self._lock:
            for name in result.printed if result.status == "ok" else ():
                given = measured_in.get(name, "")
                usual = self._units.setdefault(name, given)
                if not (given and usual) and not units.known(given or usual):
                    self._units[name] = usual or given  # such a word may be a mere remark
                elif units.unit(given) != units.unit(usual):
                    value = units.converted(scores[name], given, usual)
                    if value is None or not self._is_scale_free(name):
                        note = _mismatch(name, given, usual, converts=value is not None)
                        return replace(result, status="failed", note=note, scores={})
                    scores[name], measured_in[name] = value, usual
        if scores == result.scores:
            return result
        output = own_output(result) or scores_digest(scores)
        return replace(result, scores=scores, measured_in=measured_in, output=output)

    def _is_scale_free(self, name: str) -> bool:
        """Whether the plan holds no number whose meaning would hang on which trial came first."""
        each = self._experiment
        kinds = [guard.of for guard in each.guards if guard.metric == name]
        numbers: list[object] = [rule.value for rule in each.kill if rule.metric == name]
        if name == each.metric:
            kinds.append(each.gate.of)
            numbers += [each.worst, each.range, each.bound, each.control_floor]
            numbers += registry.named(each.type).thresholds(each)
        return set(kinds) == {"ratio"} and all(number is None for number in numbers)


def _mismatch(name: str, given: str, usual: str, *, converts: bool) -> str:
    here, there = (f"in {unit}" if unit else "with no unit" for unit in (given, usual))
    remedy = "Print it in one unit"
    if converts:
        remedy = f"Say which the threshold is in, as `unit: {usual}`, and the lab converts the rest"
    return f"gave {name} {here}, and an earlier trial {there}: these are different units. {remedy}"

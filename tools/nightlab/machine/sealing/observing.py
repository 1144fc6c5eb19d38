"""From the trials on the record to what the judge is given."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nightlab.contract import layout
from nightlab.contract.events.trials import TrialResult
from nightlab.experiments import registry
from nightlab.judge.deviations import Deviations, RowScore
from nightlab.judge.types import Observation
from nightlab.protocol.schema import Experiment
from nightlab.record.view import View


class Observer:
    """It joins to each score the sums that these trials took over their rows."""

    def __init__(self, record: View, trials: Iterable[TrialResult]) -> None:
        sums: dict[str, dict[str, float]] = defaultdict(dict)
        self._deviations: dict[str, dict[str, Deviations]] = defaultdict(dict)
        for trial in (each for each in trials if each.rows):
            path = f"{layout.trial(trial.event['run'], trial.trial)}/{layout.ROW_SUMS}"
            for metric, kept in record.read_json(trial, path).items():
                sums[metric] |= kept["sums"]
                own = Deviations({trial.trial: 1}, kept["rows"], kept["clusters"], sums[metric])
                self._deviations[trial.trial][metric] = own

    def observe(self, experiment: Experiment, unit: Sequence[TrialResult]) -> Observation:
        seen = dict(registry.named(experiment.type).observe(experiment, unit))
        for trial in (each for each in unit if each.rows and each.status == "ok"):
            own = self._deviations[trial.trial].items()
            on_rows = {name: RowScore.of(trial.scores[name], each) for name, each in own}
            seen[trial.arm] = {**trial.scores, **on_rows}
        return seen

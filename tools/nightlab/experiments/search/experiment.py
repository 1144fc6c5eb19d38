"""A search as the machine sees it."""

from dataclasses import asdict
from pathlib import Path

from nightlab.experiments.base import Bench, ExperimentType, Exploration, FrozenChoice, Unit
from nightlab.experiments.search import loop, proposers
from nightlab.experiments.search.events import SEARCH_KINDS, CandidateProposed
from nightlab.experiments.search.history import SearchHistory, Variant
from nightlab.experiments.search.spec import WINNER, SearchSpec
from nightlab.experiments.search.trials import trial_of
from nightlab.protocol.conf import Conf
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.transaction import shorten
from nightlab.trials.spec import TrialSpec

_JOINT = "for its axes changed together, which cannot say which of them brought the gain"


class Search(ExperimentType[SearchSpec]):
    spec = SearchSpec
    reserve_share = 1
    events = SEARCH_KINDS
    progress = (CandidateProposed,)
    place_in_format = 1

    def obstacle(self, experiment: SearchSpec, conf: Conf, root: Path) -> str | None:
        return proposers.obstacle(experiment, conf)

    def explore(self, experiment: SearchSpec, request: Exploration, bench: Bench) -> None:
        loop.search(experiment, bench, request.units)
        # The winner was picked for its scores on the search's folds, so only new ones can size it.
        if experiment.units is None and not self.freeze(experiment, bench.record).problems:
            super().explore(experiment, request, bench)

    def preparatory_trials(self, experiment: SearchSpec, units: int) -> int:
        """If it runs all its candidates, and none needs further folds."""
        return experiment.candidates * experiment.folds

    def shortens_smoke(self, experiment: SearchSpec) -> bool:
        return bool(experiment.smoke)

    def thresholds(self, experiment: SearchSpec) -> list[float | None]:
        return [experiment.target]

    def binds(self, experiment: SearchSpec) -> Json:
        return {"parameters": experiment.defaults} if len(experiment.arms) > 1 else {}

    def freeze(self, experiment: SearchSpec, record: Record) -> FrozenChoice:
        history, name = SearchHistory(record, experiment.id), experiment.id
        if fault := loop.stale(experiment, history, record):
            return FrozenChoice(problems=[fault])
        if history.close is None:
            return FrozenChoice(
                problems=[f"{name} has not been searched. Run `lab run pilot {name}`."]
            )
        remedy, baseline = 'Run `lab run abandon --reason "…"`.', history.baseline
        if (winner := history.best) is None:
            return FrozenChoice(
                problems=[f"No candidate of {name} ran and held its guards. {remedy}"]
            )
        if baseline is None and len(experiment.arms) > 1:
            return FrozenChoice(problems=[f"The control of {name} never gave a score. {remedy}"])
        start = f", against {baseline.score:.4g} at the start" if baseline else ""
        settings = ", ".join(f"{key}={value}" for key, value in winner.source.values.items())
        values = f" ({shorten(settings, 300)})" if settings else ""
        return FrozenChoice(
            choice={
                "id": winner.id,
                "time_factor": winner.proposal.time_factor,
                **asdict(winner.source),
            },
            question=(
                f"Certify {winner.id} of {name}{values}? It scored {winner.score:.4g} in the "
                f"search{start}. This opens the reserve, and can be done only once."
            ),
            arms_differ=winner.source != history.candidates[0].source,
            scope=_JOINT if len(experiment.axes) > 1 else "",
        )

    def trial(
        self, experiment: SearchSpec, unit: Unit, arm: str, choice: Json | None = None
    ) -> TrialSpec:
        chosen = choice if arm == WINNER else None
        source = (
            Variant(chosen["values"], chosen["files"]) if chosen else Variant(experiment.defaults)
        )
        # A winner that a recovery gave more time keeps it, and its control gets the same.
        return trial_of(experiment, unit, arm, source, choice["time_factor"] if choice else 1)


TYPE = Search()

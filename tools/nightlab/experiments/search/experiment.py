"""A search as the machine sees it."""

from dataclasses import asdict
from pathlib import Path
from random import Random

from nightlab.contract.errors import LabError
from nightlab.contract.events.trials import Purpose, TrialResult
from nightlab.experiments.base import Bench, ExperimentType, Exploration, FrozenChoice, Unit
from nightlab.experiments.search import goal, loop, nights, seeds
from nightlab.experiments.search.events import SEARCH_KINDS, CandidateProposed
from nightlab.experiments.search.history import Candidate, SearchHistory, Variant
from nightlab.experiments.search.proposing import proposers
from nightlab.experiments.search.spec import WINNER, WITHOUT_A_BUDGET, SearchSpec
from nightlab.experiments.search.trials import trial_of
from nightlab.protocol.conf import Conf
from nightlab.protocol.schema import CONTROL
from nightlab.record import files
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.transaction import shorten
from nightlab.trials.spec import TrialSpec

_SLOWER_WINNER = 3
_JOINT = "for its axes changed together, which cannot say which of them brought the gain"


class Search(ExperimentType[SearchSpec]):
    spec = SearchSpec
    reserve_share = 1
    can_be_lean = True
    events = SEARCH_KINDS
    progress = (CandidateProposed,)
    place_in_format = 1

    def obstacle(self, experiment: SearchSpec, conf: Conf, root: Path) -> str | None:
        if experiment.advice and not (root / experiment.advice).is_file():
            return f"The `advice` of {experiment.id} is {experiment.advice}, which is no file here."
        try:
            if experiment.advice:
                files.read_text(root / experiment.advice, experiment.advice)
        except LabError as unreadable:
            return str(unreadable)
        return proposers.obstacle(experiment, conf)

    def explore(self, experiment: SearchSpec, request: Exploration, bench: Bench) -> None:
        loop.search(experiment, bench)
        # The winner was picked for its scores on the search's folds, so only new ones can size it.
        unsized = experiment.units is None and bench.design(experiment).has_pilot
        if unsized and not self.freeze(experiment, bench.record).problems:
            super().explore(experiment, request, bench)

    def draw(
        self, experiment: SearchSpec, purpose: Purpose, count: int, random: Random
    ) -> list[Unit]:
        """The smoke trial is the first fold, so a stated `seed` draws it."""
        seeded = purpose == "smoke" and experiment.seed is not None
        return super().draw(
            experiment, purpose, count, Random(experiment.seed) if seeded else random
        )

    def smoke_arm(self, experiment: SearchSpec, arm: str) -> str:
        return experiment.first_arm

    def timed(self, experiment: SearchSpec, record: Record) -> dict[str, list[TrialResult]]:
        history = SearchHistory(record, experiment.id)
        trials = history.trials(record.this_run(TrialResult))
        valid = (each for each in history.judged if each.judgement and each.judgement.valid)

        def ran(candidate: Candidate | None) -> list[TrialResult]:
            folds = trials[candidate.id].values() if candidate else ()
            return [trial for trial in folds if trial.status == "ok"]

        winner = ran(history.best)
        if winner and not history.close:  # a slower one may yet win, and must be certified too
            most = _SLOWER_WINNER * winner[0].seconds
            rivals = (each for each in map(ran, valid) if each and each[0].seconds <= most)
            winner = max(rivals, key=lambda each: each[0].seconds, default=winner)
        return {CONTROL: ran(history.baseline), WINNER: winner}

    def preparatory_trials(self, experiment: SearchSpec, units: int) -> int:
        """If no budget ends it, and no candidate needs further folds."""
        candidates = experiment.candidates or WITHOUT_A_BUDGET["candidates"]
        return candidates * (experiment.folds or WITHOUT_A_BUDGET["folds"])

    def shortens_smoke(self, experiment: SearchSpec) -> bool:
        return bool(experiment.smoke)

    def thresholds(self, experiment: SearchSpec) -> list[float | None]:
        return [experiment.target]

    def binds(self, experiment: SearchSpec) -> Json:
        return {"parameters": experiment.defaults} if len(experiment.arms) > 1 else {}

    def freeze(self, experiment: SearchSpec, record: Record) -> FrozenChoice:
        history, name = SearchHistory(record, experiment.id), experiment.id
        if fault := goal.stale(experiment, history, record):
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
            arms_differ=not history.is_start(winner),
            is_new=nights.is_new(history),
            fixed_seed=seeds.fixed(experiment, history, record),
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

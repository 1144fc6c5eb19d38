"""What smoke and pilot trials have shown of the code as it now stands."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import DataSplit
from nightlab.contract.events.trials import Purpose, TrialResult
from nightlab.experiments import registry
from nightlab.experiments.base import FEWEST_PILOT_UNITS, FrozenChoice
from nightlab.judge import contrasts, design
from nightlab.judge.types import Observation
from nightlab.machine.sealing.observing import Observer
from nightlab.machine.study import current, gates
from nightlab.protocol.schema import Experiment
from nightlab.record import code
from nightlab.record.store import Record
from nightlab.trials import seeding
from nightlab.trials import spec as trial_specs
from nightlab.trials import tree as trees

PILOT_UNITS = 10


def by_unit(results: Sequence[TrialResult]) -> dict[int, list[TrialResult]]:
    """By seed, the attempt that counts for each run of each arm."""
    attempts = defaultdict(list)
    for result in results:
        attempts[result.seed, result.arm, result.rerun].append(result)
    units = defaultdict(list)
    for (seed, *_), tries in attempts.items():
        if counted := trial_specs.settled(tries):
            units[seed].append(counted)
    return dict(units)


def by_arm(
    unit: Iterable[TrialResult], figure: Callable[[TrialResult], Hashable]
) -> dict[str, tuple[Hashable, ...]]:
    """One figure of each of an arm's runs on a unit."""
    figures: dict[str, tuple[Hashable, ...]] = {}
    for result in unit:
        figures[result.arm] = (*figures.get(result.arm, ()), figure(result))
    return figures


class Explored:
    def __init__(self, record: Record) -> None:
        self._record = record
        self.plan = current.plan(record)
        self.tree = code.tree(record)
        self._trees: dict[str, str] = {}

    @property
    def results(self) -> list[TrialResult]:
        return self._record.this_run(TrialResult)

    @cached_property
    def untracked(self) -> str:
        return trees.untracked_digest(self._record, current.protocol(self._record).front.edit)

    @cached_property
    def _surroundings(self) -> tuple[object, ...]:
        front, split = current.protocol(self._record).front, self._record.latest(DataSplit)
        return self.untracked, front.trial.model_dump(), front.data and split and split.seq

    def version(self, experiment: Experiment, arm: str) -> str:
        """A trial speaks for the code only while this has not changed."""
        measured = (
            experiment.scorer,
            experiment.metric,
            [g.run or g.metric for g in experiment.guards],
        )
        own = experiment.arms[arm], registry.named(experiment.type).conditions(experiment)
        forms = [experiment.forms] if experiment.forms else []
        return gates.digest_of(
            self._tree_of(experiment, arm), own, measured, self._surroundings, *forms
        )[:12]

    def _tree_of(self, experiment: Experiment, arm: str) -> str:
        if (ref := registry.named(experiment.type).ref(experiment, arm)) is None:
            return self.tree
        if ref not in self._trees:
            self._trees[ref] = ""
            with suppress(LabError):  # a seal outlives its branch, and a trial would tell of it
                self._trees[ref] = code.tree(self._record, code.commit_of(self._record, ref))
        return self._trees[ref]

    def current(self, experiment: Experiment, *purposes: str) -> list[TrialResult]:
        versions = {(arm, self.version(experiment, arm)) for arm in experiment.arms}
        return [
            result
            for result in self.results
            if result.exp == experiment.id
            and result.purpose in purposes
            and (result.arm, result.version) in versions
        ]

    def unproven(self, experiment: Experiment) -> dict[str, TrialResult | None]:
        """The arms that have not yet given their metric, each with its latest failure, if any."""
        tried = [
            each for each in self.current(experiment, "smoke", "pilot") if not each.interrupted
        ]
        proven = {each.arm for each in tried if each.status == "ok"}
        latest = {each.arm: each for each in tried}
        kind = registry.named(experiment.type)
        arms = (kind.smoke_arm(experiment, arm) for arm in experiment.arms)
        return {arm: latest.get(arm) for arm in arms if arm not in proven}

    def timed(self, experiment: Experiment) -> list[list[TrialResult]]:
        """For each arm, the trials that best say what it costs. Smoke trials come last."""
        kind = registry.named(experiment.type)
        own = kind.timed(experiment, self._record)

        def ran(arm: str, purpose: Purpose) -> list[TrialResult]:
            return [
                t for t in self.current(experiment, purpose) if (t.arm, t.status) == (arm, "ok")
            ]

        return [
            ran(arm, "pilot")
            or list(own.get(arm, ()))
            or ran(kind.smoke_arm(experiment, arm), "smoke")
            for arm in experiment.arms
        ]

    def smoke_problems(self) -> Iterator[str]:
        unproven = {
            f"{experiment.id} {arm}": failure
            for experiment in self.plan.experiments
            for arm, failure in self.unproven(experiment).items()
        }
        for name, failure in unproven.items():
            if failure:
                log = f"{layout.trial(self._record.state['run'], failure.trial)}/console.log"
                yield f"{name} failed: {failure.note}. See {log}, fix it, and run `lab run smoke`."
        if untried := [name for name, failure in unproven.items() if failure is None]:
            yield f"No metric yet from {', '.join(untried)} on this code. Run `lab run smoke`."

    def _units(self, experiment: Experiment, purpose: Purpose) -> list[list[TrialResult]]:
        units = by_unit(self.current(experiment, purpose)).values()
        return [unit for unit in units if len(unit) == registry.trials_per_unit(experiment)]

    def pilot(self, experiment: Experiment) -> list[Observation]:
        return self.observed(experiment, "pilot")

    def observed(self, experiment: Experiment, purpose: Purpose) -> list[Observation]:
        observer = Observer(self._record, self.current(experiment, purpose))
        return [observer.observe(experiment, unit) for unit in self._units(experiment, purpose)]

    def frozen(self, experiment: Experiment) -> FrozenChoice:
        return registry.named(experiment.type).freeze(experiment, self._record)

    def own_chance(self, experiment: Experiment) -> dict[str, str]:
        root, arms = self._record.root, experiment.arms.items()
        return {arm: place for arm, run in arms if (place := seeding.own_chance(run, root))}

    def _clean_pilot(self, experiment: Experiment) -> list[list[TrialResult]]:
        """The pilot's units in which nothing failed, if there are enough to learn from."""
        clean = [u for u in self._units(experiment, "pilot") if all(r.status == "ok" for r in u)]
        return clean if len(clean) >= FEWEST_PILOT_UNITS else []

    def is_piloted(self, experiment: Experiment) -> bool:
        return bool(self._clean_pilot(experiment))

    def needs_pilot(self, experiment: Experiment) -> bool:
        """Under the careful design."""
        unsized = experiment.units is None and not self.is_piloted(experiment)
        return unsized or bool(self.frozen(experiment).problems)

    def pilot_problems(self, experiment: Experiment, *, has_pilot: bool) -> Iterator[str]:
        name, frozen, clean = experiment.id, self.frozen(experiment), self._clean_pilot(experiment)
        yield from frozen.problems
        yield from self._worst_problems(experiment)
        if has_pilot and not (clean or experiment.units or frozen.problems):
            yield f"{name} has no pilot on this code to size it by. Run `lab run pilot {name}`."
        if not (clean and frozen.arms_differ):
            return
        outputs = [by_arm(unit, lambda result: result.output) for unit in clean]
        claims = registry.named(experiment.type).claims(experiment)
        for claim in dict.fromkeys(pair for each in claims for pair in contrasts.pairs(each)):
            control = claim.control
            if control and all(unit[claim.arm] == unit[control] for unit in outputs):
                yield (
                    f"{name}: {claim.arm} and {control} gave the same output on every pilot unit, "
                    "so the arms do not differ. Check that the change is really switched on."
                )
            elif (
                design.noise(claim, self.pilot(experiment)) == 0
                and claim.test == "interval"
                and claim.scale == "continuous"
                and claim.range is None
            ):
                same = f"{claim.arm} the same result"
                if control:
                    same = f"the same difference between {claim.arm} and {control}"
                yield (
                    f"{name}: every pilot unit gave {same}, so the seed does not matter and the "
                    "units are copies. Draw all randomness from $LAB_SEED, or pass {seed} in the "
                    f"command. If {experiment.metric} truly has no spread, give the experiment a "
                    "`range`."
                )

    def _worst_problems(self, experiment: Experiment) -> Iterator[str]:
        if (worst := experiment.worst) is None:
            return
        seen = self.current(experiment, "smoke", "pilot")
        scores = (each.scores.get(experiment.metric) for each in seen)
        sign = 1 if experiment.gate.direction == ">=" else -1
        if beaten := [
            score for score in scores if score is not None and sign * (worst - score) > 0
        ]:
            yield (
                f"{experiment.id}: `worst` is {worst:g}, which beats the {beaten[0]:g} that a "
                "trial scored, so a failure could help the claim. Set a worse one."
            )

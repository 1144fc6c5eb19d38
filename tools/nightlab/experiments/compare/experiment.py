"""A comparison as the machine sees it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, field_validator

from nightlab.experiments.base import ExperimentType, FrozenChoice, Unit
from nightlab.experiments.compare.comparisons import INTERACTION, Comparison, Factors, check_factors
from nightlab.judge.types import Claim
from nightlab.protocol.schema import CONTROL, MAX_ARMS, Experiment
from nightlab.protocol.values import Line, OneOrMore, Word
from nightlab.record import code
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.trials.spec import TrialSpec


class CommandSpec(Experiment):
    smoke: str = Field("", description="Appended to each arm's command in smoke trials.")


class CompareSpec(CommandSpec):
    protocols_keys = ("unit", "factors", "comparisons", "refs")

    refs: dict[Word, Line] | None = Field(None, description="By arm, the `ref` that it was given.")
    factors: dict[Word, tuple[Word, Word]] | None = Field(
        None, description="A 2 x 2: for each factor, the two arms in which it is on."
    )
    comparisons: Annotated[tuple[Comparison, ...], OneOrMore] | None = Field(
        None, max_length=MAX_ARMS, description="In place of each arm against the control."
    )

    @field_validator("refs")
    @classmethod
    def _refs_fit(cls, refs: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        if strays := refs.keys() - info.data.get("arms", refs):
            raise ValueError(f"names `{min(strays)}`, which is no arm.")
        return refs

    @field_validator("factors")
    @classmethod
    def _factors_fit(cls, factors: Factors, info: ValidationInfo) -> Factors:
        check_factors(factors, list(info.data.get("arms", ())))
        guards = info.data.get("guards", ())
        metrics = [info.data.get("metric"), *(guard.metric for guard in guards)]
        if any(guard.of == "each" and metrics.count(guard.metric) > 1 for guard in guards):
            raise ValueError(
                "cannot go with a guard on `each` trial whose metric has another limit."
            )
        return factors

    @field_validator("comparisons")
    @classmethod
    def _comparisons_fit(
        cls, comparisons: tuple[Comparison, ...], info: ValidationInfo
    ) -> tuple[Comparison, ...]:
        names, gate = [each.name for each in comparisons], info.data.get("gate")
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"has {twice[0]} twice.")
        for each in comparisons:
            if "arms" in info.data and "factors" in info.data:
                each.check(list(info.data["arms"]), info.data["factors"] or {})
            if gate and each.gate and (each.gate.unit, each.gate.of) != (gate.unit, gate.of):
                raise ValueError(
                    "has a `gate` whose `unit` or `of` is not that of the experiment's."
                )
        return comparisons

    @property
    def compared(self) -> Sequence[Comparison]:
        """Empty where each arm is set against the control."""
        effects = [*self.factors, INTERACTION] if self.factors else []
        return self.comparisons or [Comparison(effect=name) for name in effects]

    def by_hypothesis(self) -> Sequence[Self]:
        return [
            self.model_copy(update={
                "hypothesis": each.hypothesis or self.hypothesis, "gate": each.gate or self.gate,
                "comparisons": (each,),
            })
            for each in self.compared
        ] or [self]  # fmt: skip


def command_trial(experiment: CommandSpec, unit: Unit, arm: str) -> TrialSpec:
    command = experiment.arms[arm].strip()
    if unit.purpose == "smoke" and experiment.smoke:
        command = f"{command} {experiment.smoke}"
    names = (experiment.metric, *(guard.metric for guard in experiment.guards))
    metrics = tuple(dict.fromkeys(names))
    return TrialSpec(experiment.id, arm, unit.purpose, unit.index, unit.seed, command, metrics)


class Compare(ExperimentType[CompareSpec]):
    spec = CompareSpec
    can_be_lean = True

    def shortens_smoke(self, experiment: CompareSpec) -> bool:
        return bool(experiment.smoke)

    def claims(self, experiment: CompareSpec) -> list[Claim]:
        if not experiment.compared:
            return super().claims(experiment)
        parts = experiment.by_hypothesis()
        blanks = [ExperimentType.claims(self, part)[0] for part in parts]
        factors = experiment.factors or {}
        claims = [p.compared[0].claim(b, factors) for p, b in zip(parts, blanks, strict=True)]
        # Two harms can interact, so beside other claims that must not pass for a gain.
        others = {p.hypothesis for p in parts if p.compared[0].effect != INTERACTION}
        return [
            replace(
                claim, decides=p.compared[0].effect != INTERACTION or p.hypothesis not in others
            )
            for p, claim in zip(parts, claims, strict=True)
        ]

    def binds(self, experiment: CompareSpec) -> Json:
        others = {each.against for each in experiment.compared if each.against}
        fixed: Json = {"refs": {arm: self.ref(experiment, arm) for arm in {CONTROL, *others}}}
        if not experiment.compared:
            return fixed
        return fixed | {
            "comparisons": [each.name for each in experiment.compared],
            "factors": experiment.factors,
            "baseline": {arm: experiment.arms[arm] for arm in others - {CONTROL}},
        }

    def trial(
        self, experiment: CompareSpec, unit: Unit, arm: str, choice: Json | None = None
    ) -> TrialSpec:
        ref = choice["commits"].get(arm) if choice else self.ref(experiment, arm)
        return replace(command_trial(experiment, unit, arm), ref=ref)

    def freeze(self, experiment: CompareSpec, record: Record) -> FrozenChoice:
        """A branch may move, so the seal holds its commit."""
        if not experiment.refs:
            return FrozenChoice()
        commits = {arm: code.commit_of(record, ref) for arm, ref in experiment.refs.items()}
        places = (f"{arm} at {experiment.refs[arm]} ({each[:7]})" for arm, each in commits.items())
        return FrozenChoice({"commits": commits}, scope=f"with {' and '.join(places)}")

    def ref(self, experiment: CompareSpec, arm: str) -> str | None:
        return (experiment.refs or {}).get(arm)


TYPE = Compare()

"""A run's course: its plan, its data, its seal and its verdicts."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from nightlab.contract.events.base import EventData
from nightlab.contract.phases import Finding, IsolationLevel, Verdict
from nightlab.contract.rules import FIRST


class PlanSet(EventData, type="plan.set"):
    """The run has a new plan."""

    file: str
    approval: str


class NumericGate(TypedDict):
    metric: str
    direction: Literal[">=", "<="]
    value: float
    of: Literal["difference", "ratio", "each"]


class GateOverridden(EventData, type="gate.overridden"):
    """A plan changes what a hypothesis was bound to."""

    hypothesis: str
    old: NumericGate
    new: NumericGate
    changed: Sequence[str]
    run: int
    reason: str


class DataSplit(EventData, type="data.split"):
    """The data's rows are divided into open and reserved ones."""

    sha256: str
    target: str
    group: str | None
    order: str | None
    reserve: float
    left_out: Sequence[str] = ()
    """The columns that only count the rows."""
    columns: str
    rules: int = FIRST
    """The version of the rules that read it."""
    open: int
    reserved: int
    file: str


class RunSealed(EventData, type="run.sealed"):
    """All that could be tuned to a result is fixed."""

    slot: int
    level: float
    commit: str
    tree: str
    isolation: IsolationLevel
    reserved: Mapping[str, float]
    """What the budgets set aside."""
    rules: int = FIRST
    """The version of the rules that judge it."""
    file: str
    approval: str | None
    sizing: Sequence[str]


class UnitsDrawn(EventData, type="units.drawn"):
    """The seal's seeds, orders and rows are drawn."""

    file: str


class MeasurementDone(EventData, type="measurement.done"):
    """An experiment that tests nothing has run. Its numbers are exploratory."""

    exp: str
    digest: str
    """Of its keys."""
    file: str
    """It names the arms and the trials."""
    whole: bool
    """False if the budget cut it short. A later run then makes it again."""


class BudgetRenewed(EventData, type="budget.renewed"):
    """The owner gives another night the protocol's budgets afresh."""

    spent: Mapping[str, float]
    """By the project before it."""
    trials: int | None
    """In place of `budgets.trials`."""


class RunExtended(EventData, type="run.extended"):
    """This run goes on with an earlier run's seal and units."""

    sealed_run: int
    hypotheses: Sequence[str]
    trials: int
    """The most that it may run."""
    spent: int
    """The project's trials before it."""


class CanaryChecked(EventData, type="canary.checked"):
    """A model was asked a fixed prompt, to see whether it has changed."""

    exp: str
    subject: str
    answer: str | None
    changed: bool | None
    """Null if it gave no steady answer."""


class RunAbandoned(EventData, type="run.abandoned"):
    """The run ends unfinished."""

    reason: str
    out_of_trials: bool = False
    """It has merely used the trials that it was given."""


class RunJudged(EventData):
    verdicts: Mapping[str, Verdict]
    """By hypothesis."""
    findings: Mapping[str, Finding]
    file: str

    @property
    def run(self) -> int:
        return self.for_run if isinstance(self, FindingsRevised) else self.event["run"]


class Headline(TypedDict):
    observed: float
    interval: Sequence[float | None]
    gate: float
    unit: str


class RunDone(RunJudged, type="run.done", feed="news"):
    """The run is judged."""

    headline: Mapping[str, Headline]
    models: Mapping[str, Any]
    """As in state.json."""
    isolation: IsolationLevel | None


class CodeApproved(EventData, type="code.approved"):
    """The owner has approved a run's code."""

    tree: str
    beside: str
    """A digest of the commands and the git-ignored code."""
    for_run: int


class FindingsRevised(RunJudged, type="findings.revised"):
    """That approval has changed a run's findings."""

    for_run: int


class ReviewDone(EventData, type="review.done"):
    """A second model has reviewed the run."""

    model: str | None
    objections: int
    refused: bool
    file: str

"""A run's results.json: all that was computed, for reports and for other programs."""

from dataclasses import dataclass

from nightlab.contract.phases import Finding, IsolationLevel, Verdict
from nightlab.judge.types import Assessment, Check, Claim, Condition, Sizing


@dataclass(frozen=True)
class EarlierGate:
    """What the same evidence says of a gate that the owner has since replaced."""

    gate: Condition
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class Outlook:
    """The further trials of an undecided test that can go on."""

    most: int
    likely: int | None
    """None if even the most would probably not settle it."""
    is_guess: bool = False
    """Too few units have run to tell, so `likely` is all that were planned."""


@dataclass(frozen=True)
class ClaimResult:
    claim: Claim
    sizing: Sizing
    first: Assessment
    replication: Assessment | None
    verdict: Verdict
    reason: str
    earlier_gates: tuple[EarlierGate, ...] = ()


@dataclass(frozen=True)
class ReportTable:
    """Figures that describe an experiment. No verdict rests on them."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    note: str


@dataclass(frozen=True)
class HypothesisResult:
    id: str
    statement: str
    criterion: str
    verdict: Verdict
    finding: Finding
    reason: str
    scope: str
    """What the finding may be said of."""
    claims: tuple[ClaimResult, ...] = ()
    checks: tuple[Check, ...] = ()
    tables: tuple[ReportTable, ...] = ()
    outlook: Outlook | None = None


@dataclass(frozen=True)
class Results:
    run: int
    revision: int
    hypotheses: tuple[HypothesisResult, ...]
    slot: int | None = None
    """Which of the project's seals this was. None if the run ended before its seal."""
    level: float | None = None
    isolation: IsolationLevel | None = None
    waived: tuple[str, ...] = ()
    abandoned: str | None = None
    """Why, if it was."""
    extends: int | None = None
    """The run whose seal it went on with."""


@dataclass(frozen=True)
class WeakerFinding:
    """What today's rules make of a finding that earlier ones gave. It replaces nothing."""

    run: int
    hypothesis: str
    stored: Finding
    finding: Finding
    reason: str

    def words(self) -> str:
        verb = "support" if self.stored == "SUPPORTED" else "refute"
        return (
            f"Today's rules would not {verb} {self.hypothesis}: they give {self.finding}, where "
            f"those that run {self.run} was sealed under give {self.stored}. {self.reason}"
        )

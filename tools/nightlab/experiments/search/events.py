"""The events of a search."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from nightlab.contract.events.base import EventData

Diagnosis = Literal[
    "start", "better", "plain miss", "regression", "noise", "broken guard", "corrupt metric",
    "wrong result", "timeout", "out of memory", "crash", "schema error", "off axis", "repeat",
]  # fmt: skip


class SearchEvent(EventData):
    exp: str


class SearchStarted(SearchEvent, type="search.started"):
    """A search freezes its goal, and the code that it starts from."""

    goal: str
    commit: str
    edit: Sequence[str]
    seed: int
    metric: str
    direction: Literal[">=", "<="]
    target: float | None
    most: int
    folds: int = 3
    """Where the plan states none."""
    first_seed: int | None = None
    """That of the smoke trial, where it is the start's first score."""
    follows: int | None = None
    """The run whose winner it goes on from."""


class SearchContinued(SearchEvent, type="search.continued"):
    """The owner asks for another night, from the last winner."""


class CandidateAsked(SearchEvent, type="candidate.asked"):
    """A session is asked for a candidate."""

    parent: str


class CandidatesQueued(SearchEvent, type="candidate.queued"):
    """A proposer has left further ideas, which need no session."""

    parent: str
    count: int
    file: str


class CandidateProposed(SearchEvent, type="candidate.proposed"):
    """A search has a new candidate."""

    id: str
    parent: str | None
    origin: str
    mends: Diagnosis | None
    digest: str
    requested: str | None = None
    served: str | None = None
    unpriced_tokens: int = 0
    """With `requested` and `served`, where the lab itself asked a model."""
    file: str


class JudgementData(TypedDict):
    diagnosis: Diagnosis
    detail: str
    score: float | None
    guards: Mapping[str, float]
    valid: bool
    kept: bool


class CandidateJudged(SearchEvent, type="candidate.judged"):
    """A candidate is scored, or found void."""

    id: str
    judgement: JudgementData


class CandidateScore(TypedDict):
    id: str
    score: float | None


class SearchClosed(SearchEvent, type="search.closed"):
    """A search has ended."""

    reason: str
    reached: bool
    candidates: int
    recoveries: int
    joint: bool
    branch: str | None
    start: CandidateScore | None
    winner: CandidateScore | None
    best_observed: CandidateScore | None
    file: str = ""
    """It names the branch's commit for each kept change."""


SEARCH_KINDS = (
    SearchStarted,
    CandidateAsked,
    CandidateProposed,
    CandidateJudged,
    SearchClosed,
    CandidatesQueued,
    SearchContinued,
)

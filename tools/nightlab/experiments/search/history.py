"""A search as the record has it. Nothing else is remembered, so it resumes after any kill."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from nightlab.contract.events import Event
from nightlab.contract.events.base import picked
from nightlab.experiments.search.events import (
    SEARCH_KINDS,
    CandidateJudged,
    CandidateProposed,
    Diagnosis,
    SearchClosed,
    SearchStarted,
)
from nightlab.experiments.search.spec import Value
from nightlab.record import files
from nightlab.record.strict_json import Json
from nightlab.record.view import View

NOT_RUN: tuple[Diagnosis, ...] = ("schema error", "off axis", "repeat")


@dataclass(frozen=True)
class Variant:
    """All that sets a candidate apart from the committed code."""

    values: Mapping[str, Value] = field(default_factory=dict)
    files: Mapping[str, str | None] = field(default_factory=dict)
    """The text of each file that differs. None is a deleted one."""

    @property
    def digest(self) -> str:
        return files.sha256(json.dumps([self.values, self.files], sort_keys=True).encode())


@dataclass(frozen=True)
class Proposal:
    source: Variant
    hypothesis: str
    origin: str
    """`start`, the proposer's name, or `recovery`."""
    parent: str | None = None
    mends: Diagnosis | None = None
    """The parent's diagnosis, if this is a recovery from it."""
    time_factor: float = 1
    repairs: tuple[str, ...] = ()
    usage: Json = field(default_factory=dict)
    """The models and the tokens, where the lab itself asked a model."""
    void: Diagnosis | None = None
    fault: str = ""
    """Why it is void."""


@dataclass(frozen=True)
class Judgement:
    diagnosis: Diagnosis
    detail: str
    score: float | None = None
    """Its mean over the shared folds, if it gave one on each."""
    guards: Mapping[str, float] = field(default_factory=dict)
    valid: bool = False
    kept: bool = False
    """Whether it became the best so far."""


@dataclass(frozen=True)
class Candidate:
    id: str
    proposal: Proposal
    judgement: Judgement | None

    @property
    def source(self) -> Variant:
        return self.proposal.source

    @property
    def score(self) -> float | None:
        return self.judgement.score if self.judgement else None


class SearchHistory:
    def __init__(
        self, record: View, experiment: str, events: Iterable[Event] | None = None
    ) -> None:
        """Of the run in hand, unless it is given another run's events."""
        self._record, self.experiment = record, experiment
        found = record.this_run(*SEARCH_KINDS) if events is None else picked(events, *SEARCH_KINDS)
        self.events = [each for each in found if each.exp == experiment]
        self.start = next((e for e in self.events if isinstance(e, SearchStarted)), None)
        self.close = next((e for e in self.events if isinstance(e, SearchClosed)), None)

    @cached_property
    def candidates(self) -> list[Candidate]:
        judged = {e.id: e.judgement for e in self.events if isinstance(e, CandidateJudged)}
        found = []
        for event in (each for each in self.events if isinstance(each, CandidateProposed)):
            name, stored = event.id, self._record.read_json(event)
            proposal = Proposal(**{**stored, "source": Variant(**stored["source"])})
            found.append(
                Candidate(name, proposal, Judgement(**judged[name]) if name in judged else None)
            )
        return found

    def get(self, name: str) -> Candidate:
        return next(candidate for candidate in self.candidates if candidate.id == name)

    @property
    def run(self) -> list[Candidate]:
        """Those that were run, or are being run."""
        return [
            c for c in self.candidates if not (c.judgement and c.judgement.diagnosis in NOT_RUN)
        ]

    @property
    def baseline(self) -> Candidate | None:
        """The starting point, the first time that it gave a score."""
        digest = self.candidates[0].source.digest if self.candidates else None
        return next(
            (c for c in self.candidates if c.source.digest == digest and c.score is not None), None
        )

    @property
    def best(self) -> Candidate | None:
        """The best valid candidate: it holds every guard, and its gain was beyond the noise."""
        return next(
            (c for c in reversed(self.candidates) if c.judgement and c.judgement.kept), None
        )

    @property
    def best_observed(self) -> Candidate | None:
        """The best score of all, be it from luck or from a broken guard."""
        sign = 1 if self.start and self.start.direction == ">=" else -1
        scored = (candidate for candidate in self.candidates if candidate.score is not None)
        return max(scored, key=lambda candidate: sign * (candidate.score or 0), default=None)

    @property
    def recoveries(self) -> int:
        return sum(candidate.proposal.mends is not None for candidate in self.candidates)

    @property
    def since_progress(self) -> int:
        return len(self.candidates) - 1 - (self.candidates.index(self.best) if self.best else 0)

    def recoveries_behind(self, candidate: Candidate) -> int:
        """How many recoveries in a row have led to it."""
        proposal = candidate.proposal
        return (
            1 + self.recoveries_behind(self.get(proposal.parent))
            if proposal.mends and proposal.parent
            else 0
        )

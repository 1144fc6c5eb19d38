"""A search as the record has it. Nothing else is remembered, so it resumes after any kill."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from nightlab.contract.events import Event
from nightlab.contract.events.base import picked, types_of
from nightlab.contract.events.runs import RunSealed
from nightlab.contract.events.trials import TrialResult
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

Committed = Callable[[str], str | None]
"""A file's text as the search found it."""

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
    """`start`, the proposer's name, `queue`, `recovery`, `merge` or `carried`."""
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
    simpler: bool = False
    """Whether it is offered as no better, but simpler."""
    merges: str | None = None
    """The overtaken candidate whose change this brings to its parent."""
    change: str = ""
    """Its own diff: from the kept candidate that it builds on."""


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


@dataclass(frozen=True, eq=False)
class Candidate:
    proposed: CandidateProposed
    judgement: Judgement | None
    _record: View

    @cached_property
    def proposal(self) -> Proposal:
        """It holds whole files, so it is read only when asked for."""
        stored = self._record.read_json(self.proposed)
        return Proposal(**{**stored, "source": Variant(**stored["source"])})

    @property
    def id(self) -> str:
        return self.proposed.id

    @property
    def digest(self) -> str:
        return self.proposed.digest

    @property
    def source(self) -> Variant:
        return self.proposal.source

    @property
    def score(self) -> float | None:
        return self.judgement.score if self.judgement else None

    @property
    def kept(self) -> bool:
        return bool(self.judgement and self.judgement.kept)

    @property
    def void(self) -> bool:
        return bool(self.judgement and self.judgement.diagnosis in NOT_RUN)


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
        judged = {
            e.id: Judgement(**e.judgement) for e in self.events if isinstance(e, CandidateJudged)
        }
        proposed = (each for each in self.events if isinstance(each, CandidateProposed))
        self._by_id = {each.id: Candidate(each, judged.get(each.id), record) for each in proposed}
        self.candidates = list(self._by_id.values())
        self.judged = [self._by_id[name] for name in judged]
        """In the order of their judgements, which is another where several run at once."""
        self.kept = [candidate for candidate in self.judged if candidate.kept]

    @classmethod
    def of_run(cls, record: View, experiment: str, run: int) -> "SearchHistory":
        events = record.events(types=types_of(*SEARCH_KINDS))
        return cls(record, experiment, (each for each in events if each["run"] == run))

    @cached_property
    def earlier(self) -> "SearchHistory | None":
        """The search whose winner this one goes on from."""
        run = self.start.follows if self.start else None
        return self.of_run(self._record, self.experiment, run) if run else None

    @property
    def nights(self) -> list["SearchHistory"]:
        """Oldest first, and ending with this one."""
        return [*(self.earlier.nights if self.earlier else ()), self]

    @property
    def commits(self) -> dict[str, str]:
        """On the winner's branch, by each kept candidate's digest."""
        close = self.close
        return self._record.read_json(close) if close and close.file else {}

    @property
    def was_sealed(self) -> bool:
        return bool(self.start and self._record.latest(RunSealed, run=self.start.event["run"]))

    def get(self, name: str) -> Candidate:
        return self._by_id[name]

    @property
    def sign(self) -> int:
        return 1 if self.start and self.start.direction == ">=" else -1

    @property
    def run(self) -> list[Candidate]:
        """Those that were run, or are being run."""
        return [candidate for candidate in self.candidates if not candidate.void]

    @property
    def waiting(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.judgement is None]

    def is_start(self, candidate: Candidate) -> bool:
        return candidate.digest == self.candidates[0].digest

    @property
    def baseline(self) -> Candidate | None:
        """The starting point, the first time that it gave a score."""
        return next((c for c in self.candidates if self.is_start(c) and c.score is not None), None)

    @property
    def best(self) -> Candidate | None:
        """The best valid candidate: the last that was kept."""
        return self.kept[-1] if self.kept else None

    @property
    def best_observed(self) -> Candidate | None:
        """The best score of all, be it from luck or from a broken guard."""
        return self.top(self.candidates)

    def top(self, candidates: Iterable[Candidate]) -> Candidate | None:
        scored = (candidate for candidate in candidates if candidate.score is not None)
        return max(scored, key=lambda candidate: self.sign * (candidate.score or 0), default=None)

    def base_of(self, parent: str | None) -> Candidate:
        """What a child of this parent builds on: its nearest kept ancestor, or else the start."""
        while parent and not self.get(parent).kept:
            parent = self.get(parent).proposed.parent
        return self.get(parent) if parent else self.candidates[0]

    def gain(self, candidate: Candidate) -> float | None:
        """Over what it builds on. More is better."""
        ours, theirs = candidate.score, self.base_of(candidate.proposed.parent).score
        if ours is None or theirs is None or self.is_start(candidate):
            return None
        return self.sign * (ours - theirs)

    @property
    def lineage(self) -> list[Candidate]:
        """The kept changes that make up the best, oldest first, with those of earlier nights."""
        found: list[Candidate] = []
        step = self.best
        while step and not self.is_start(step):
            if step.proposed.origin == "carried" and self.earlier:
                return [*self.earlier.lineage, *found]
            found.insert(0, step)
            step = self.base_of(step.proposed.parent)
        return found

    @property
    def recoveries(self) -> int:
        return sum(candidate.proposed.mends is not None for candidate in self.candidates)

    @property
    def since_progress(self) -> int:
        return len(self.judged) - 1 - (self.judged.index(self.best) if self.best else 0)

    def recoveries_behind(self, candidate: Candidate) -> int:
        """How many recoveries in a row have led to it."""
        mends, parent = candidate.proposed.mends, candidate.proposed.parent
        return 1 + self.recoveries_behind(self.get(parent)) if mends and parent else 0

    def trials(self, results: Iterable[TrialResult]) -> dict[str, dict[int, TrialResult]]:
        """Of these results of its run, each candidate's by fold. A smoke trial may be the first."""
        found: dict[str, dict[int, TrialResult]] = {name: {} for name in self._by_id}
        for each in results:
            if each.exp != self.experiment or each.status == "infra" or not self.start:
                continue
            if each.purpose == "search" and each.arm in found:
                found[each.arm][each.unit] = each
            elif (each.purpose, each.seed, each.status) == ("smoke", self.start.first_seed, "ok"):
                found[self.candidates[0].id][0] = each
        return found

"""The table of candidates, as the proposer and the owner both read it."""

from dataclasses import dataclass, replace

from nightlab.experiments.search.history import Candidate, SearchHistory

STOPPED = "stopped early"

_OUTCOMES = {"regression": "worse", "noise": "no better", "plain miss": "kept", "better": "kept"}


@dataclass(frozen=True)
class CandidateRow:
    id: str
    idea: str
    score: float | None
    outcome: str
    """`baseline`, `kept`, `running`, or why it was not kept."""
    detail: str
    kept: bool
    settings: str = ""
    """The values that it changes."""
    diff: str = ""

    @property
    def score_words(self) -> str:
        return "-" if self.score is None else f"{self.score:.6g}"

    @property
    def words(self) -> str:
        """Its values come first, since an optimiser's idea says nothing."""
        return f"{self.settings}: {self.idea}" if self.settings else self.idea

    @property
    def has_failed(self) -> bool:
        return not self.kept and self.outcome not in ("worse", "no better", "running")


def _outcome(history: SearchHistory, candidate: Candidate) -> str:
    if (judgement := candidate.judgement) is None:
        return "running"
    if candidate is history.baseline and judgement.valid:
        return "baseline"
    if judgement.kept:
        return "kept, as simpler" if judgement.diagnosis == "noise" else "kept"
    if judgement.diagnosis == "regression" and judgement.score is None:
        return STOPPED
    return _OUTCOMES.get(judgement.diagnosis, judgement.diagnosis)


def row(history: SearchHistory, candidate: Candidate) -> CandidateRow:
    proposal, judgement = candidate.proposal, candidate.judgement
    was, now = history.base_of(proposal.parent).source.values, proposal.source.values
    merged = f"Merged from {proposal.merges}: " if proposal.merges else ""
    return CandidateRow(
        id=candidate.id,
        idea=merged + " ".join(proposal.hypothesis.split()),
        score=candidate.score,
        outcome=_outcome(history, candidate),
        detail=judgement.detail if judgement else "",
        kept=candidate.kept,
        settings=", ".join(
            f"{name} {was[name]} → {now[name]}" for name in now if was[name] != now[name]
        ),
        diff=proposal.change,
    )


def of(history: SearchHistory) -> list[CandidateRow]:
    return [row(history, candidate) for candidate in history.candidates]


def of_all_nights(history: SearchHistory) -> list[CandidateRow]:
    """An earlier night's have their run before their id."""
    return [
        replace(each, id=f"r{night.start.event['run']:03d}/{each.id}")
        for night in history.nights[:-1]
        if night.start
        for each in of(night)
    ] + of(history)

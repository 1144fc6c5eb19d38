"""A project's life: its protocol, its phases, its decisions and its documents."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from nightlab.contract.events.base import EventData
from nightlab.contract.phases import Finding

DecisionKind = Literal["revise", "rerun", "conclude"]


class Revision(EventData):
    file: str
    """The frozen protocol."""


class ProjectCreated(Revision, type="project.created", feed="news"):
    """The project starts, or starts again."""

    project: str
    kind: str
    revision: int


class ProjectAdopted(Revision, type="project.adopted"):
    """A project of format 1.3 is taken over."""

    from_: str
    snapshot: Mapping[str, Any]
    """What is kept of the old state.json."""
    feed: Mapping[str, str | int]
    """The `sha256` of the old `lines`."""
    inherited: bool
    """Whether a run was under way."""


class ProtocolRevised(Revision, type="protocol.revised", feed="news"):
    """The next revision is in force."""

    revision: int
    from_: int
    diff_summary: str
    vouched: bool = True
    """Whether the owner wrote or approved it."""


class ProjectConcluded(EventData, type="project.concluded", feed="news"):
    """The project is over."""

    runs: int
    findings: Mapping[str, Finding]


class PhaseExited(EventData, type="phase.exit"):
    """A phase ends."""

    from_: str
    to: str


class PhaseEntered(EventData, type="phase.enter"):
    """A phase begins. Entering init begins a run."""

    from_: str
    to: str
    approval: str | None = None
    """The digest of the decision that it carries out."""
    vouched: bool = False
    """Whether the owner made or approved that decision."""


class PhaseHeld(EventData, type="phase.held"):
    """The exit check failed."""

    reasons: Sequence[str]


class StatusSet(EventData, type="status.set"):
    """The status was set by a command."""

    status: str


class DecisionProposed(EventData, type="decision.proposed"):
    """What should follow this run."""

    kind: DecisionKind
    reason: str
    digest: str
    gated: bool
    file: str | None
    """The revised protocol."""
    vouched: bool


class HypothesisSetAside(EventData, type="hypothesis.set_aside"):
    """An undecided hypothesis is left out of later plans."""

    hypothesis: str
    reason: str


class Authorship(TypedDict):
    author: str
    runs: int
    after: int


class DocumentWritten(EventData, type="document.written"):
    """A summary, REPORT.md or CLAIMS.md was written."""

    document: str
    file: str
    """Its prose, as that was given."""
    prose: Authorship

"""An event's envelope, and the limits on the feed. The modules here declare each kind's `data`."""

from typing import Any, Literal, NotRequired, TypedDict

FORMATS = ("1.5", "1.6")
"""Those with a hash chain. One feed may hold lines of each, the older first."""
FORMAT = FORMATS[-1]

MSG_MAX_CHARS = 140
EVENT_MAX_BYTES = 4096
METRIC_MIN_INTERVAL_SEC = 60
TS_FORMAT = "%Y-%m-%dT%H:%M:%SZ"

Role = Literal["lab", "owner", "orchestrator", "phase"]


class Event(TypedDict):
    format: str
    ts: str
    type: str
    phase: str
    run: int
    revision: int
    msg: str
    data: dict[str, Any]
    by: Role
    """Whose command wrote it."""
    files: NotRequired[dict[str, str]]
    """The SHA-256 of each file written with it."""
    seq: int
    prev: str | None
    more: NotRequired[bool]
    """On every event of a command but the last."""


FeedClass = Literal["news", "activity", "none"]
FEED_CLASSES: dict[FeedClass, str] = {
    "news": "Milestones: for a home page and RSS, and for the timeline.",
    "activity": "The project's timeline only.",
    "none": "Chart data. Never a feed item.",
}

# The rare events that matter beyond their own run. state.json holds the offset of each, so only
# a new type may join: an old one would change the state that an old feed folds into.
MILESTONES = frozenset({
    "project.created", "protocol.revised", "run.done", "project.concluded", "project.adopted",
    "plan.set", "data.split", "code.changed", "code.approved", "audit.found", "gate.overridden",
    "gate.resolved", "run.sealed", "units.drawn", "run.abandoned", "findings.revised",
    "decision.proposed", "document.written", "review.done", "session.end", "search.closed",
    "tasks.generated", "tasks.calibrated", "canary.checked", "run.extended", "budget.renewed",
    "measurement.done", "hypothesis.set_aside",
})  # fmt: skip

"""Which model was asked for, and which answered."""

from collections.abc import Sequence

from nightlab.contract.events.sessions import AgentRecord, RequestedSource


def agent_record(
    requested: str | None, source: RequestedSource, served: Sequence[str] = ()
) -> AgentRecord:
    return {
        "requested": requested or "unknown",
        "requested_source": source if requested else "none",
        "served": list(served),
        "served_source": "transcript" if served else "none",
    }

"""Which model was asked for, and which answered."""

from collections.abc import Sequence

from nightlab.record.strict_json import Json


def agent_record(requested: str | None, source: str, served: Sequence[str] = ()) -> Json:
    return {
        "requested": requested or "unknown",
        "requested_source": source if requested else "none",
        "served": list(served),
        "served_source": "transcript" if served else "none",
    }

"""JSON Schemas of the record's files. They allow extra keys, since a minor version may add some."""

from typing import Any

from nightlab.contract import events, phases
from nightlab.contract.data_schemas import Schema, data_schema
from nightlab.contract.events.base import Kinds
from nightlab.contract.manifest import STATE_KEYS

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_COUNT = {"type": "integer", "minimum": 1}
_DIGEST = {"type": "string", "pattern": "^[0-9a-f]{64}$"}
_TIMESTAMP = {"type": "string", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$"}
_TRIAL_ID = {"type": "string", "pattern": r"^\d{8}T\d{4}-[0-9a-f]{4}$"}
_PHASE = {"enum": list(phases.PHASES)}


def _object(required: "tuple[str, ...]", **properties: Any) -> Schema:
    return {"type": "object", "required": list(required), "properties": properties}


def _nullable(schema: Schema) -> Schema:
    return {"anyOf": [{"type": "null"}, schema]}


_STATE = _object(
    STATE_KEYS,
    format=_TEXT,
    updated_at=_TIMESTAMP,
    project=_TEXT,
    kind=_TEXT,
    phase=_PHASE,
    run=_COUNT,
    revision=_COUNT,
    status={"enum": list(phases.STATUS_BADGES)},
    models=_object(
        ("started_with", "by_phase", "sources"),
        started_with=_nullable(_TEXT),
        by_phase={"type": "object", "additionalProperties": _TEXTS},
        sources=_TEXTS,
    ),
    active_trials={"type": "array", "items": _TRIAL_ID},
    awaiting=_nullable(
        _object(("type", "question", "since"), type=_TEXT, question=_TEXT, since=_TIMESTAMP)
    ),
    seq=_COUNT,
    head=_DIGEST,
    offset=_COUNT,
)

_EVENT = _object(
    ("ts", "type", "msg"),
    format=_TEXT,
    ts=_TIMESTAMP,
    type=_TEXT,
    phase=_PHASE,
    run=_COUNT,
    revision=_COUNT,
    msg={"type": "string", "maxLength": events.MSG_MAX_CHARS},
    data={"type": "object"},
    by={"enum": ["lab", "owner", "orchestrator", "phase"]},
    files={"type": "object", "additionalProperties": _DIGEST},
    seq=_COUNT,
    prev=_nullable(_DIGEST),
    more={"const": True},
)

_TRIAL = _object(
    ("trial_id", "start_time", "seed", "git_commit", "hardware", "packages"),
    format=_TEXT,
    trial_id=_TRIAL_ID,
    exp_id=_TEXT,
    run=_COUNT,
    revision=_COUNT,
    phase=_PHASE,
    start_time=_TIMESTAMP,
    spec=_TEXT,
    command=_TEXT,
    seed={"type": "integer"},
    argv=_TEXTS,
    cwd=_TEXT,
    git_commit=_TEXT,
    git_dirty={"type": "boolean"},
    hardware={"type": "object"},
    packages={"type": "object"},
    agent=_object(
        ("requested", "requested_source", "served", "served_source"),
        requested=_TEXT,
        requested_source={"enum": ["env", "conf", "none"]},
        served=_TEXTS,
        served_source={"enum": ["transcript", "none"]},
    ),
    config={"type": "object"},
    ended_at=_TIMESTAMP,
    outcome={"enum": ["done", "killed"]},
    kill_reason=_TEXT,
    status={"enum": ["ok", "failed", "infra"]},
)

SCHEMAS: dict[str, Schema] = {
    name: {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **schema}
    for name, title, schema in (
        ("state", "state.json", _STATE),
        ("event", "One line of events.jsonl", _EVENT),
        ("trial", "A trial's config.json", _TRIAL),
    )
}
"""The event's is of its envelope alone."""


def event_schema(kinds: Kinds) -> Schema:
    by_type = [
        {
            "if": {"properties": {"type": {"const": kind.TYPE}}},
            "then": {"properties": {"data": data_schema(kind)}},
        }
        for kind in kinds
    ]
    properties = _EVENT["properties"] | {"type": {"enum": [kind.TYPE for kind in kinds]}}
    return SCHEMAS["event"] | {"properties": properties, "allOf": by_type}

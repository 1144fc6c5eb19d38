"""FORMAT.json: the contract, for programs that read a project."""

from typing import Any

from nightlab.contract import events, layout, phases
from nightlab.contract.events.base import Kinds

STATE_KEYS = (
    "format", "updated_at", "project", "kind", "phase", "run", "revision", "status", "models",
    "active_trials", "awaiting",
)  # fmt: skip
EVENT_KEYS = ("format", "ts", "type", "phase", "run", "revision", "msg", "data")
TRIAL_FILES = ("config.json", "results.jsonl", "summary.md")

_FILES = {
    "state": layout.STATE,
    "events": layout.EVENTS,
    "protocol": layout.PROTOCOL,
    "protocol_revisions": "protocol/rev<NNN>.md",
    "plan": layout.PLAN,
    "ledger": layout.LEDGER,
    "notes": layout.NOTES,
    "handoff": layout.HANDOFF,
    "run_summary": "runs/r<NNN>/summary.md",
    "experiment_spec": "runs/r<NNN>/specs/exp<NN>_<slug>.md",
    "trial_dir": "runs/r<NNN>/trials/<trial_id>/",
    "report": layout.REPORT,
    "claims": layout.CLAIMS,
    "seal": "runs/r<NNN>/seal.json",
    "units": "runs/r<NNN>/units.json",
    "results": "runs/r<NNN>/results.json",
    "schemas": f"{layout.SCHEMAS}/",
}

_PROVENANCE = {
    "note": "`requested` is the model that was asked for; `served` lists those that answered.",
    "session_start": "session.start -> data: requested, requested_source",
    "session_end": "session.end -> data: requested, requested_source, served, served_source",
    "trial": "config.json -> agent: the session that asked for the trial",
    "run_live": "state.json -> models: the run in progress",
    "run_final": "run.done -> data.models: the same, fixed beside the verdicts",
    "display": "Show a null `started_with` as unknown. Sources `conf` and `none` mean a guess.",
    "sources": {
        "transcript": "Read from the model's own messages.",
        "env": "Recorded by the launcher of the session.",
        "conf": "Taken from loop.conf as it stood, with no session to vouch for it.",
        "none": "Unknown.",
    },
}

_BUMP_POLICY = {
    "major": "A reader that ignored the change would misread the data: a key, phase or status "
    "renamed or removed, an event type moved to another feed class, or a limit tightened.",
    "minor": "A reader may ignore the change: a new event type, or a new optional key.",
}


def manifest(kinds: Kinds) -> dict[str, Any]:
    return {
        "format": events.FORMAT,
        "generator": "nightlab",
        "generated_by": "tools/lab format sync",
        "note": "Generated. A superset of format 1.3. Pass over unknown keys and types.",
        "bump_policy": _BUMP_POLICY,
        "files": _FILES,
        "state": {
            "keys": list(STATE_KEYS),
            "optional_keys": ["seq", "head", "offset", "lab", "checksum"],
            "models_keys": ["started_with", "by_phase", "sources"],
            "statuses": list(phases.STATUS_BADGES),
            "awaiting_keys": ["type", "question", "since"],
            "status_badges": phases.STATUS_BADGES,
        },
        "phases": {
            "names": list(phases.PHASES),
            "transitions": {name: list(to) for name, to in phases.TRANSITIONS.items()},
        },
        "events": {
            "keys": list(EVENT_KEYS),
            "optional_keys": ["by", "files", "seq", "prev", "more"],
            "types": {kind.TYPE: kind.FEED for kind in kinds},
            "feed_classes": events.FEED_CLASSES,
            "ts_format": "YYYY-MM-DDTHH:MM:SSZ",
        },
        "gates": list(phases.GATE_TYPES),
        "verdicts": list(phases.VERDICTS),
        "findings": list(phases.FINDINGS),
        "provenance": _PROVENANCE,
        "trial": {
            "id_format": "YYYYMMDDTHHMM-<4 hex digits>",
            "note": "A closed trial never changes: its trial.done holds the digest of each file.",
            "required_files": list(TRIAL_FILES),
            "optional_files": ["console.log", layout.ROW_SUMS],
        },
        "protocol": {
            "frontmatter_keys": list(phases.PROTOCOL_KEYS),
            "optional_keys": ["edit", "trial", "data", "accept", "simulated", "experiments"],
            "sections": list(phases.PROTOCOL_SECTIONS),
            "kinds": ["research", "artifact", "writing"],
            "autonomy": ["gated", "auto"],
        },
        "limits": {
            "msg_max_chars": events.MSG_MAX_CHARS,
            "event_max_bytes": events.EVENT_MAX_BYTES,
            "metric_min_interval_sec": events.METRIC_MIN_INTERVAL_SEC,
        },
    }

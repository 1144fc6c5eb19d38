"""Events for tests, and holding events to the published schema."""

import functools
import json

from jsonschema import Draft202012Validator

from nightlab.contract.events.sessions import SessionEnded
from nightlab.contract.events.trials import TrialResult
from support.study import REPOSITORY

_sound_shapes = set()


def session_end(**fields):
    usual = {
        "requested": "opus", "requested_source": "env", "served": [], "served_source": "none",
        "session": "s", "agent": "claude", "isolation": "enforced", "phase_ran": "init",
        "run_ran": 1, "status": "ok", "seconds": 0,
    }  # fmt: skip
    return SessionEnded(**usual | fields)


def trial_result(**fields):
    usual = {
        "trial": "t", "exp": "exp01", "arm": "a", "purpose": "first", "unit": 0, "seed": 0,
        "version": "v", "status": "ok",
    }  # fmt: skip
    return TrialResult(**usual | fields)


@functools.cache
def _validators():
    """Unlike the published schema, these refuse a key that its kind does not declare."""
    schema = json.loads((REPOSITORY / "protocol/schemas/event.json").read_text())
    found = {}
    for case in schema["allOf"]:
        data = case["then"]["properties"]["data"]
        closed = data | {"unevaluatedProperties": "properties" not in data}
        found[case["if"]["properties"]["type"]["const"]] = Draft202012Validator(closed)
    return found


def faults(event):
    errors = _validators()[event["type"]].iter_errors(event["data"])
    return [f"{event['type']} {error.json_path}: {error.message}" for error in errors]


def _shape(value):
    if isinstance(value, dict):
        return frozenset((key, _shape(each)) for key, each in value.items())
    return frozenset(map(_shape, value)) if isinstance(value, list) else type(value)


def faults_of_a_new_shape(event):
    """Checking every event would slow the tests that write thousands."""
    if (shape := (event["type"], _shape(event["data"]))) in _sound_shapes:
        return []
    if not (found := faults(event)):
        _sound_shapes.add(shape)
    return found

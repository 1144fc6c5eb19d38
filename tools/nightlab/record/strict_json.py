"""JSON as the standard defines it: no NaN, no infinity, and bounded nesting."""

import json
import math
from typing import Any

from nightlab.contract.errors import LabError

Json = dict[str, Any]

MAX_DEPTH = 32


def parse(text: str, name: str) -> Any:
    """Parse JSON from a user or an agent. `name` is the file or flag that errors point to."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise LabError(f"is not valid JSON: {error.msg}.", name, error.lineno) from None
    except (RecursionError, ValueError):
        raise LabError("is nested too deeply or holds too long a number.", name) from None
    _check(value, name, MAX_DEPTH)
    return value


def parse_object(text: str, name: str) -> Json:
    value = parse(text, name)
    if not isinstance(value, dict):
        raise LabError('must be a JSON object, such as {"key": 1}.', name)
    return value


def _check(value: object, name: str, depth_left: int) -> None:
    if depth_left < 0:
        raise LabError(f"is nested more than {MAX_DEPTH} levels deep.", name)
    if isinstance(value, float) and not math.isfinite(value):
        raise LabError(f"holds {value}, which JSON does not allow. Use null or a string.", name)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check(item, name, depth_left - 1)


def line(value: object) -> bytes:
    """One compact line, without its newline."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return text.encode(errors="replace")


def pretty(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n"

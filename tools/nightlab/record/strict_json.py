"""JSON as the standard defines it: no NaN, no infinity, and bounded nesting."""

import json
import math
from typing import Any

from nightlab.contract.errors import LabError
from nightlab.contract.events.base import EventData

Json = dict[str, Any]

MAX_DEPTH = 32

_HINTS = (
    (("```",), "Delete the Markdown fence round it."),
    (("//", "/*", "#"), "JSON has no comments."),
    (("'", "“", "”"), 'Text takes straight double quotes: ".'),
    (("True", "False", "None"), "Write true, false and null in lower case."),
    (("\xa0", "\ufeff", "\u200b"), "Delete the invisible character there."),
)


def parse(text: str, name: str, line: int | None = None) -> Any:
    """Parse JSON from a user or an agent. Errors point to the file or flag `name`, and `line`."""
    if not text.strip():
        raise LabError("is empty, and should hold JSON.", name, line)
    try:
        value = json.loads(text, object_pairs_hook=once_each)
        _check(value, MAX_DEPTH)
    except json.JSONDecodeError as error:
        message = f"is not valid JSON: {error.msg}. {_hint(text, error.pos)}"
        raise LabError(message.strip(), name, line or error.lineno) from None
    except LabError as error:
        raise LabError(str(error), name, line) from None
    except RecursionError:
        raise LabError(f"is nested more than {MAX_DEPTH} levels deep.", name, line) from None
    except ValueError:
        raise LabError("holds too long a number. Write it as a string.", name, line) from None
    return value


def parse_object(text: str, name: str, line: int | None = None) -> Json:
    value = parse(text, name, line)
    if not isinstance(value, dict):
        raise LabError('must be a JSON object, such as {"key": 1}.', name, line)
    return value


def _hint(text: str, position: int) -> str:
    before, rest = text[:position].rstrip(), text[position:]
    after_comma = rest[1:].lstrip() if rest[:1] == "," else rest if before[-1:] == "," else None
    if after_comma is not None and after_comma[:1] in "]}":
        return "Delete the comma after the last item."
    return next((hint for starts, hint in _HINTS if rest.startswith(starts)), "")


def once_each(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise LabError(f"gives the key `{key[:80]}` twice in one object. Keep one.")
            seen.add(key)
    return found


def _check(value: object, depth_left: int) -> None:
    if depth_left < 0:
        raise RecursionError
    if isinstance(value, float) and not math.isfinite(value):
        raise LabError(f"holds {value}, which JSON does not allow. Use null or a string.")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check(item, depth_left - 1)


def _data_of(value: object) -> Json:
    if isinstance(value, EventData):
        return vars(value)
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


_STRICT: Json = {"ensure_ascii": False, "allow_nan": False, "default": _data_of}


def line(value: object) -> bytes:
    """One compact line, without its newline."""
    text = json.dumps(value, separators=(",", ":"), **_STRICT)
    return text.encode(errors="replace")


def pretty(value: object) -> str:
    return json.dumps(value, indent=2, **_STRICT) + "\n"

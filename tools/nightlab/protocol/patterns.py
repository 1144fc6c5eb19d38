"""Regular expressions from owners and agents, sought in a trial's output.

They run on RE2, in time that grows only with the text. With `re`, one such as `(a+)+$` would hold
the interpreter, and so the whole lab, for the rest of the night.
"""

import functools
from typing import Any


@functools.lru_cache(maxsize=256)
def _compiled(pattern: str, *, capture: bool = False) -> Any:
    import re2  # most protocols have no pattern

    options = re2.Options()
    options.log_errors, options.never_nl, options.never_capture = False, True, not capture
    try:
        re2.compile(pattern, options)  # so that a message quotes the pattern as it was written
        return re2.compile(f"(?m){pattern}", options)
    except (re2.error, UnicodeError) as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error, re2.error) else error
        raise ValueError(
            f"is not a valid regular expression: {cause}. "
            "The syntax is RE2's, which has no look-around or back-reference."
        ) from None


def checked(pattern: str) -> str:
    """Raises ValueError, with a sentence that lacks only its subject."""
    _compiled(pattern)
    return pattern


def with_one_group(pattern: str) -> str:
    if _compiled(pattern, capture=True).groups != 1:
        raise ValueError(
            r"must have one group, around the number, as in 'val loss ([\d.]+)'. "
            "Write any other as (?:…)."
        )
    return pattern


def last_group(pattern: str, line: str) -> tuple[int, int, bool] | None:
    """Where the group of the last match starts and ends, and whether the match goes on after it."""
    spans = [(*m.span(1), m.end()) for m in _compiled(pattern, capture=True).finditer(line)]
    return next(((start, end, last > end) for start, end, last in spans[::-1] if start >= 0), None)


def found(pattern: str, lines: str) -> bool:
    """Whether the pattern matches within one of the lines."""
    return bool(lines) and _compiled(pattern).search(lines.encode(errors="replace")) is not None

"""Text with its escapes undone, and the way back to where each character was written."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

_LAYERS = 2
"""As in a URL inside JSON, or JSON inside JSON."""


class _Escaping(NamedTuple):
    pattern: re.Pattern[str]
    undo: Callable[[str], str]


@lru_cache(maxsize=1024)
def _unbackslash(escape: str) -> str:
    if escape[1] == "x":
        return unquote(escape.replace("\\x", "%"))
    return "'" if escape[1] == "'" else str(json.loads(f'"{escape}"'))


def _utf8(mark: str) -> str:
    """One character, as bytes in hex with this mark before each."""
    return rf"{mark}(?i:[0-7][0-9a-f]|[c-f][0-9a-f](?:{mark}[89ab][0-9a-f]){{1,3}})"


_SURROGATES = r"\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})"
_BACKSLASHED = (_SURROGATES, r"\\u[0-9a-fA-F]{4}", r"""\\["'\\/bfnrt]""", _utf8(r"\\x"))
_ESCAPINGS = (
    _Escaping(re.compile("|".join(_BACKSLASHED)), _unbackslash),
    _Escaping(re.compile(_utf8("%")), lru_cache(maxsize=1024)(unquote)),
    _Escaping(re.compile(r"\x1b\[[0-9;]{0,32}[mK]"), lambda _colour: ""),
)
_WRAPPING = _Escaping(re.compile(r"(?:\r\n|\n)(?<=[\w+/\r-]{60}\n)"), lambda _break: "")


class DecodedText:
    """A text as it was written, or another reading of it with one kind of escape undone."""

    def __init__(self, text: str, source: "tuple[DecodedText, _Escaping] | None" = None) -> None:
        self.text, self._source = text, source

    def decoded(self, layers: int = _LAYERS) -> Iterator["DecodedText"]:
        """This reading, and each that differs from it."""
        yield self
        for escaping in _ESCAPINGS if layers else ():
            for reading in self._without(escaping):
                yield from reading.decoded(layers - 1)

    def unwrapped(self) -> Iterator["DecodedText"]:
        """With the lines of base64 joined, if it has any."""
        return self._without(_WRAPPING)

    def _without(self, escaping: _Escaping) -> Iterator["DecodedText"]:
        text, count = escaping.pattern.subn(lambda match: escaping.undo(match[0]), self.text)
        if count:
            yield DecodedText(text, (self, escaping))

    def written(self, start: int, end: int) -> tuple[int, int]:
        """Where this part of it lies in the text as it was written."""
        if not self._source:
            return start, end
        return self._source[0].written(self._origin(start)[0], self._origin(end - 1)[1])

    def _origin(self, index: int) -> tuple[int, int]:
        """The span of the source that gave one character."""
        _, end, source_start, source_end = self._escapes[
            bisect_right(self._escapes, index, key=lambda escape: escape[0]) - 1
        ]
        if index < end:
            return source_start, source_end
        return source_end + index - end, source_end + index - end + 1

    @cached_property
    def _escapes(self) -> list[tuple[int, int, int, int]]:
        """The span of each here, and then in the source."""
        assert self._source
        source, escaping = self._source
        spans = [(0, 0, 0, 0)]
        for match in escaping.pattern.finditer(source.text):
            start = spans[-1][1] + match.start() - spans[-1][3]
            spans.append((start, start + len(escaping.undo(match[0])), *match.span()))
        return spans

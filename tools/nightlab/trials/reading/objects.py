"""The keys of printed dicts and of JSON, on one line or several, each with those around it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nightlab.record.strict_json import Json
from nightlab.trials.reading import labels

IN_A_LIST = "[]"
_DEEPEST = 16
_TOKEN = re.compile(
    r"""(?:"(?P<double>(?>(?:[^"\\]++|\\.)*))"?
    |(?<!\w)'(?P<single>(?>(?:[^'\\]++|\\.)*))'?)(?P<colon>\s*+:)?
    | (?P<opens>[{\[]) | (?P<closes>[}\]])""",
    re.VERBOSE,
)
_WORD_OR_COUNT = re.compile(r"""\s*+(?:["']([^"']{1,80})["']|(\d{1,9})\b)""")
_OBJECT = re.compile(r"""(?:\[\s*+)?\{\s*+(?:["']|$)|^\s*+\[\s*+$""")


def flattened(row: Json, within: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, value in row.items():
        yield (*within, key), value
        if isinstance(value, dict) and len(within) < _DEEPEST:
            yield from flattened(value, (*within, key))


class Key(NamedTuple):
    path: tuple[str, ...]
    value_at: int


class Scanned(NamedTuple):
    keys: list[Key]
    prose: str
    """The line, with spaces in place of any object."""


class Objects:
    """Follows brackets from line to line. A line that is not indented starts afresh."""

    def __init__(self) -> None:
        self._open: list[str] = []
        """For each open bracket, the key that it is the value of."""
        self._key = ""
        self.preamble = ""
        """What stood before the outermost bracket."""
        self.fields = ""
        """What the outermost object's fields so far say of its others."""

    @property
    def unclosed(self) -> bool:
        return bool(self._open)

    def scan(self, line: str) -> Scanned:
        if line[:1] not in " \t}]":
            self._open.clear()
        keys: list[Key] = []
        if not (self._open or "{" in line or line.rstrip().endswith("[")):
            return Scanned(keys, line)
        prose, at = "", 0
        while self._open or (start := _OBJECT.search(line, at)):
            if not self._open and start:
                prose += line[at : start.start()]
                self.preamble, self._key, at = prose[-200:], "", start.start()
                self.fields = ""
            end = self._follow(line, at, keys)
            prose, at = prose + " " * min(end - at, 2), end
            if at == len(line):
                break
        return Scanned(keys, prose + line[at:])

    def _follow(self, line: str, at: int, keys: list[Key]) -> int:
        """Returns where the object ends."""
        for token in _TOKEN.finditer(line, at):
            if token["colon"]:
                self._key = token["double"] or token["single"] or ""
                keys.append(Key((*filter(None, self._open), self._key), token.end()))
                if len(self._open) == 1 and (value := _WORD_OR_COUNT.match(line, token.end())):
                    said = labels.of_field(self._key, value[1] or value[2])
                    self.fields = (self.fields + said)[: labels.LOOK_BACK]
            elif token["opens"] and len(self._open) < _DEEPEST:
                in_list = [self._key, IN_A_LIST] if token["opens"] == "[" else [self._key]
                self._open.append("/".join(filter(None, in_list)))
                self._key = ""
            elif token["closes"] and self._open:
                self._open.pop()
                self._key = ""
                if not self._open:
                    return token.end()
        return len(line)

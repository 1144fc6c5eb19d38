"""Making a crash inside a pipe fail the command, in any POSIX shell.

`pipefail` will not do: dash lacks it, it forgets a pipe that `;` follows, and it takes a writer
that `head` cuts short for a crash. So each writer notes how it ended, and a relay behind it notes
whether its output was cut.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from nightlab.agents import shell
from nightlab.sandbox.base import Launch

_OPENS = {"{", "if", "while", "until", "for", "case"}
_CLOSES = {"}", "fi", "done", "esac"}
_LEADS_IN = {"then", "else", "elif", "do", "!"}
_SHELLS = {"sh", "bash", "dash", "zsh"}
_ONE_MEANS_NO = {"grep", "egrep", "fgrep", "zgrep", "rg", "diff", "cmp"}
_PLAINLY_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\`$]|\$(?!\())*\"""")
_MINDS_ITS_PIPES = re.compile(r"\$\{?pipestatus", re.IGNORECASE)
_EXCUSED = re.compile(r"\|\|\s*(?:true|:)(?![\w-])")

_BEFORE = """ ( trap 'c=$?; [ $c -le {fine} ] || echo $c >>"{note}"' EXIT; ( """
_AFTER = """ ) ) {pipe} {{ cat 2>/dev/null || : >"{note}.cut"; }} |"""
_AROUND = """export _LAB_PIPE="$HOME/.pipe"; ( {command}
); code=$?; [ $code = 0 ] || exit $code
for noted in "$_LAB_PIPE".*[0-9]; do
  if [ -s "$noted" ] && [ ! -e "$noted.cut" ]; then read -r code <"$noted"; exit "$code"; fi
done"""

_Edit = tuple[int, int, str]


@dataclass
class _Level:
    """The command under way, at one depth of brackets and keywords."""

    start: int | None = None
    words: list[str] = field(default_factory=list)
    tested: bool = False
    """Whether it is the condition of an `if` or a loop, whose failing is an answer."""
    negated: bool = False
    in_pattern: bool = False
    """Whether it is a pattern of a `case`, where `|` is no pipe."""
    edits: list[_Edit] = field(default_factory=list)
    """For its pipeline so far."""


def made_strict(launch: Launch) -> Launch:
    """The launch of a shell command, whose HOME is its own to write."""
    return replace(launch, argv=[*launch.argv[:-1], strict(launch.argv[-1])])


def has_pipe(command: str) -> bool:
    return strict(command) != command


def strict(command: str) -> str:
    """A command with no pipe stays as it is."""
    edits = list(_Rewriter(command, count()).edits())
    for start, end, text in sorted(edits, reverse=True):
        command = command[:start] + text + command[end:]
    return _AROUND.format(command=command) if edits else command


def _is_a_shells_script(words: list[str]) -> bool:
    """Whether the last word is, as in `timeout 5 bash -lc SCRIPT`."""
    programs = set(map(os.path.basename, words[:-2]))
    elsewhere = programs & {"ssh", "docker", "podman", "kubectl"}
    return bool(programs & _SHELLS and not elsewhere and re.fullmatch(r"-[a-z]*c", words[-2]))


class _Rewriter:
    def __init__(self, script: str, numbers: Iterator[int]) -> None:
        self._script, self._numbers, self._levels = script, numbers, [_Level()]

    def edits(self) -> Iterator[_Edit]:
        if _MINDS_ITS_PIPES.search(self._script):
            return
        for token in shell.tokens(self._script):
            if token["end"]:
                yield from self._operator(token)
            elif token["word"]:
                yield from self._word(token)
            elif token[0][0] not in "#\\" and self._levels[-1].start is None:
                self._levels[-1].start = token.start()
        yield from self._levels[-1].edits

    def _word(self, token: re.Match[str]) -> Iterator[_Edit]:
        level, word = self._levels[-1], self._script[token.start() : token.end()]
        keyword = word if level.start is None or level.words == ["()"] else ""
        if keyword in _CLOSES and len(self._levels) > 1:
            self._levels.pop()
        elif keyword in _LEADS_IN and not level.in_pattern:
            level.negated = keyword == "!"
            level.tested = level.tested if level.negated else keyword == "elif"
        elif not level.in_pattern:
            level.start = token.start() if level.start is None else level.start
            level.words.append(word)
            if keyword in _OPENS:
                tested = keyword in ("if", "while", "until")
                start = token.start() if keyword in ("for", "case") else None
                self._levels.append(_Level(start, [word] if start is not None else [], tested))
            elif level.words[0] == "case" and level.words[2:] == ["in"]:
                level.start, level.words, level.in_pattern = None, [], True
            elif _is_a_shells_script(level.words):
                yield from self._nested(word, token.start())

    def _operator(self, token: re.Match[str]) -> Iterator[_Edit]:
        level, operator = self._levels[-1], token["end"]
        if level.in_pattern:
            level.in_pattern = operator != ")"
        elif operator == "(":
            level.start = token.start() if level.start is None else level.start
            self._levels.append(_Level())
        elif operator in ("|", "|&"):
            self._pipe(level, token)
        elif not (operator == "\n" and level.start is None):  # a pipe goes on after a line break
            yield from () if _EXCUSED.match(self._script, token.start()) else level.edits
            level.start, level.words, level.edits, level.negated = None, [], [], False
            level.in_pattern = self._script.endswith(";;", 0, token.end())
            if operator == ")" and len(self._levels) > 1:
                self._levels.pop()
                if self._script[: token.start()].rstrip().endswith("("):
                    self._levels[-1].words = ["()"]  # a function, whose body follows

    def _pipe(self, level: _Level, token: re.Match[str]) -> None:
        if level.start is not None and not any(e.tested or e.negated for e in self._levels):
            # Under `env -i` the variable is gone, and the note must not land among the code.
            note = f"${{_LAB_PIPE:-/tmp/.pipe}}.{next(self._numbers)}"
            program = os.path.basename("".join(level.words[:1]))
            before = _BEFORE.format(fine=int(program in _ONE_MEANS_NO), note=note)
            after = _AFTER.format(pipe=token[0], note=note)
            level.edits += [(level.start, level.start, before), (*token.span(), after)]
        level.start, level.words = None, []

    def _nested(self, word: str, at: int) -> Iterator[_Edit]:
        """The script of `bash -c '…'`."""
        if not _PLAINLY_QUOTED.fullmatch(word):
            return
        for start, end, text in _Rewriter(word[1:-1], self._numbers).edits():
            quoted = (
                text.replace("'", "'\\''") if word[0] == "'" else re.sub(r'["$]', r"\\\g<0>", text)
            )
            yield at + 1 + start, at + 1 + end, quoted

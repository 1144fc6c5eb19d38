"""What a shell command's text shows without running it. Odd syntax gives less, never an error."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

_HEREDOC = re.compile(
    r"""(?<!<)<<-?[ \t]*['"\\]?(\w[\w.-]*+)['"]?(?P<rest>[^\n]*+)\n.*?^[ \t]*\1$""", re.M | re.S
)
_QUOTED = r"""'(?P<single>[^']*+)'|"(?P<double>(?>(?:\\.|[^"\\]++)*))"|\\(?P<escaped>.)"""
_OPAQUE = re.compile(
    r"""(?<![^\s;&|(])\#[^\n]*+ | \\[^\n] | '[^']*+' | `(?>(?:\\.|[^`\\]++)*)` | \$\{[^}]*+\}
    | "(?>(?: \\.
        | \$\( (?>(?:'[^']*+' | "(?>(?:\\.|[^"\\]++)*)" | \([^()]*+\) | [^()'"])*) \)
        | [^"\\] )*)"
    """,
    re.X | re.S,
)
_TOKEN = re.compile(
    rf"""\#[^\n]*+ | \\\n
    | \[\[\s[^\n]*?\s\]\] | \(\([^\n]*?\)\)  # in a test or a sum, `>` compares
    | (?P<output>\d*+>[>|&]?|&>>?) | (?P<input>\d*+<++&?)
    | (?P<end>\|\||\|&?|&&?|[;\n()`])
    | (?P<word>(?>(?:{_QUOTED}|[^\s;&|<>()`'"\\]++)+))""",
    re.X | re.S,
)


class Command(NamedTuple):
    """One simple command. Its words are unquoted, and otherwise as typed."""

    words: list[str]
    inputs: list[str]
    outputs: list[str]
    after: str
    """The operator before it, such as `&&`, `|`, or the bracket that opens or shuts a subshell."""


def commands(script: str) -> Iterator[Command]:
    """Every simple command in order, empty ones too. Comments and here-documents are left out."""
    command = Command([], [], [], after=";")
    into = command.words
    for token in _TOKEN.finditer(_HEREDOC.sub(r"\g<rest>", script.replace("\0", ""))):
        if token["end"]:
            yield command
            command = Command([], [], [], after=token["end"])
            into = command.words
        elif token["input"]:
            into = command.inputs
        elif token["output"]:
            into = [] if token["output"].endswith("&") else command.outputs  # 2>&1 names no file
        elif token["word"]:
            into.append(re.sub(_QUOTED, _unquote, token["word"], flags=re.S))
            into = command.words
    yield command


def tokens(script: str) -> Iterator[re.Match[str]]:
    """Each at its place in the script, with quoted text and here-documents blanked out."""

    def without_body(found: re.Match[str]) -> str:
        head = found.end("rest") + 1 - found.start()
        return found[0][:head].ljust(len(found[0]))

    def blanked(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == "#" else "_" * len(found[0])

    return _TOKEN.finditer(_OPAQUE.sub(blanked, _HEREDOC.sub(without_body, script)))


def _unquote(quoted: re.Match[str]) -> str:
    if quoted["double"]:
        return re.sub(r'\\([$`"\\])', r"\1", quoted["double"])
    return quoted["single"] or (quoted["escaped"] or "").strip("\n")


def named_paths(command: str, cwd: Path) -> list[Path]:
    """The existing files that a command names: absolute, in order, with no link followed."""
    paths = (os.path.abspath(cwd / _expand(name)) for name in _names(command))
    return [Path(path) for path in dict.fromkeys(paths) if os.path.isfile(path)]


def link_into(home: Path, paths: Iterable[Path]) -> None:
    """In a sandbox `~` is a fresh folder, where a granted `~/data` must still be found."""
    linked: list[Path] = []
    for path in sorted(paths):
        if Path.home() in path.parents and not any(map(path.is_relative_to, linked)):
            link = home / path.relative_to(Path.home())
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
            linked.append(path)


def _expand(name: str) -> str:
    return os.path.expanduser(os.path.expandvars(name))


def _names(script: str) -> Iterator[str]:
    for command in commands(script):
        for flag, word in pairwise(["", *command.words, *command.inputs]):
            yield word
            yield word.partition("=")[2]
            if flag == "-m":
                module = word.replace(".", "/")
                yield from (f"{module}.py", f"{module}/__main__.py")
            elif flag == "-c":
                yield from _names(word)

"""Whether to object to a tool call. This is advice against accidents: the driver enforces."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from glob import glob
from itertools import dropwhile
from pathlib import Path
from typing import Any

from nightlab.agents import shell
from nightlab.contract import layout

EDITORS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
SHELLS = ("sh", "bash", "zsh", "dash")
DOWNLOADERS = ("curl", "wget")
# What may stand before the program itself: keywords, wrappers, their options, and assignments.
PREFIX = re.compile(
    r"[{!]|if|then|elif|else|while|until|do|time|env|exec|sudo|nice|nohup|timeout"
    r"|-.*|\d+[smh]?|\w+=.*",
    re.S,
)
GIT_WRITES = (
    "add", "am", "checkout", "cherry-pick", "clean", "commit", "filter-branch", "merge", "mv",
    "pull", "push", "rebase", "reset", "restore", "revert", "rm", "stash", "switch", "update-ref",
)  # fmt: skip
GIT_READS = (["stash", "list"], ["stash", "show"])

PROTECTED = (
    "`{path}` is not yours to change in this phase. The record changes through `lab` commands "
    f"(see `lab --help`). Put notes in {layout.NOTES}, and drafts and scratch files in "
    f"{layout.DRAFTS}/. If the work needs this change, ask the owner with `lab gate request`."
)
RECORD = (
    "Changing `{path}` would alter the lab's record, which only `tools/lab` writes (see "
    "`tools/lab --help`). An edit by hand would fail `tools/lab verify`."
)
GIT = (
    "`git {verb}` would change the project's history or files, and the lab makes every commit. "
    "To undo an edit, edit the file again: `git diff` and `git show HEAD:PATH` give the old text."
)
DOWNLOAD = (
    "This pipes a download into a shell. Save it to a file, read it, and then run the file; "
    "or install it with a package manager."
)


def objection(
    payload: Mapping[str, Any],
    project: Path,
    may_write: Callable[[str], bool],
    *,
    attended: bool = False,
) -> str | None:
    """Why a PreToolUse payload should be refused, and what to do instead.

    `may_write` is given paths relative to the project. Paths outside it are no concern here.
    `attended` is for the owner's own conversation, in which git is theirs to use.
    """
    guard = _Guard(project.resolve(), may_write, attended)
    cwd = project / str(payload.get("cwd") or "")
    match payload.get("tool_name"), payload.get("tool_input"):
        case "Bash", {"command": str(script)}:
            return next(guard.script(script, cwd), None)
        case tool, {"file_path": str(name)} | {"notebook_path": str(name)} if tool in EDITORS:
            return next(guard.write(cwd / os.path.expanduser(name.replace("\0", ""))), None)
    return None


@dataclass(frozen=True)
class _Guard:
    project: Path
    may_write: Callable[[str], bool]
    attended: bool

    def refusal(self, path: Path | str) -> str:
        return (RECORD if self.attended else PROTECTED).format(path=path)

    def script(self, script: str, cwd: Path) -> Iterator[str]:
        outer: list[Path] = []
        downloading = False
        for command in shell.commands(script):
            if command.after == "(":
                outer.append(cwd)
            elif command.after == ")" and outer:
                cwd = outer.pop()
            program, *arguments = [*dropwhile(PREFIX.fullmatch, command.words)] or [""]
            program = os.path.basename(program)
            downloading = program in DOWNLOADERS or (downloading and command.after == "|")
            if downloading and program in SHELLS:
                yield DOWNLOAD
            for path in _paths(command.outputs, cwd):
                yield from self.write(path)
            yield from self.run(program, arguments, cwd)
            if program in ("cd", "pushd"):
                cwd = _folder(_operands(arguments) or ["~"], cwd)

    def run(self, program: str, arguments: list[str], cwd: Path) -> Iterator[str]:
        if program == "git" and not self.attended:
            yield from self.git(arguments, cwd)
        if program in SHELLS and "-c" in arguments[:-1]:
            yield from self.script(arguments[arguments.index("-c") + 1], cwd)
        for path in _written(program, arguments, cwd):
            yield from self.write(path)
        for path in _removed(program, arguments, cwd):
            yield from self.remove(path)

    def git(self, arguments: list[str], cwd: Path) -> Iterator[str]:
        while arguments and arguments[0].startswith("-"):
            if arguments[0] == "-C":
                cwd = _folder(arguments[1:], cwd)
            arguments = arguments[2 if arguments[0] in ("-C", "-c") else 1 :]
        writes = arguments and arguments[0] in GIT_WRITES and arguments[:2] not in GIT_READS
        if writes and self.is_own_repository(_real(cwd)):
            yield GIT.format(verb=arguments[0])

    def is_own_repository(self, folder: Path) -> bool:
        """A clone that the session made inside the project is its own affair."""
        if not folder.is_relative_to(self.project) or not os.path.isdir(folder):
            return False
        between = (up for up in (folder, *folder.parents) if self.project in up.parents)
        return not any(os.path.exists(up / ".git") for up in between)

    def write(self, path: Path) -> Iterator[str]:
        yield from self.touch(_real(path))

    def remove(self, path: Path) -> Iterator[str]:
        """A link goes without its target, and a folder with all that it holds."""
        path = _real(path.parent) / path.name if os.path.islink(path) else _real(path)
        if self.project.is_relative_to(path):
            yield self.refusal(path)
        elif path.is_relative_to(self.project) and "__pycache__" not in path.parts:
            for lost in _tree(path):
                yield from self.touch(lost)

    def touch(self, path: Path) -> Iterator[str]:
        if self.project in path.parents:
            relative = path.relative_to(self.project).as_posix()
            if not self.may_write(relative):
                yield self.refusal(relative)


def _written(program: str, arguments: list[str], cwd: Path) -> list[Path]:
    operands = _operands(arguments)
    if program in ("cp", "mv"):
        sources, destination = _transfer(arguments)
        folders = _paths(destination, cwd)
        if folders and os.path.isdir(folders[0]):
            return [folders[0] / source.name for source in _paths(sources, cwd)]
        return folders
    if program == "tee":
        return _paths(operands, cwd)
    in_place = any(re.match(r"-[A-Za-z]*i|--in-place", word) for word in arguments)
    if program == "truncate" or (program == "sed" and in_place):
        # The other operands are a size or a script, and name no file.
        return [path for path in _paths(operands, cwd) if os.path.isfile(path)]
    return []


def _removed(program: str, arguments: list[str], cwd: Path) -> list[Path]:
    if program in ("rm", "rmdir", "unlink"):
        return _paths(_operands(arguments), cwd)
    return _paths(_transfer(arguments)[0], cwd) if program == "mv" else []


def _tree(path: Path) -> Iterator[Path]:
    if os.path.lexists(path):
        yield path
    if not os.path.islink(path):
        yield from (Path(folder, name) for folder, _, names in os.walk(path) for name in names)


def _transfer(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The sources of a `cp` or an `mv`, and its destination if it has one."""
    if "-t" in arguments:
        at = arguments.index("-t")
        return _operands(arguments[:at] + arguments[at + 2 :]), arguments[at + 1 : at + 2]
    operands = _operands(arguments)
    return operands[:-1], operands[-1:]


def _operands(arguments: list[str]) -> list[str]:
    return [word for word in arguments if word and not word.startswith("-")]


def _paths(words: list[str], cwd: Path) -> list[Path]:
    """What the words name, where that can be told without running anything."""
    known = (os.path.expanduser(word) for word in words if not re.search("[$`{]", word))
    return [cwd / name for word in known for name in glob(word, root_dir=cwd) or [word]]


def _folder(words: list[str], cwd: Path) -> Path:
    """Where a `cd` leads. Nothing is held against a command whose folder cannot be told."""
    return next(iter(_paths(words[:1], cwd)), Path(os.devnull))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))

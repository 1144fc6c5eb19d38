"""One file that both the owner and the template have changed, merged three ways."""

import ast
import json
import subprocess
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nightlab import template
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record import files, strict_json

Side = Literal["mine", "new"]

_FAVOURING = {None: "--diff3", "mine": "--ours", "new": "--theirs"}
_MARKERS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")
_ABSENT = object()


class Versions(NamedTuple):
    """In the order in which `git merge-file` takes them."""

    mine: bytes
    base: bytes
    new: bytes


class Conflict(Exception):
    def __init__(self, marked: bytes = b"") -> None:
        self.marked = marked
        """The merge, with git's markers round what clashes."""


def merge(path: str, versions: Versions, prefer: Side | None = None) -> bytes:
    """Raises Conflict, unless a side is preferred. The owner's line endings are kept."""
    mine = versions.mine
    if b"\r" in versions.new or not 0 < mine.count(b"\r\n") == mine.count(b"\n"):
        return _merge(path, versions, prefer)
    unix = versions._replace(mine=mine.replace(b"\r\n", b"\n"))
    return _merge(path, unix, prefer).replace(b"\n", b"\r\n")


def _merge(path: str, versions: Versions, prefer: Side | None) -> bytes:
    mine, base, new = versions
    if path == layout.CONF:
        return _by_setting(versions)
    if path in (*template.GIT_LISTS, layout.REDACT):
        # Nothing is taken out: the owner may rely on a line that the template happened to share.
        known = set(base.splitlines())
        return mine + files.missing_lines(mine, [x for x in new.splitlines() if x not in known])
    clean, merged = _by_line(versions, _FAVOURING[None])
    if clean and not fault(path, merged, versions):
        return merged
    if path.endswith(".json"):
        with suppress(Conflict, ValueError):
            document = _by_key(json.loads(mine), json.loads(base), json.loads(new), prefer)
            return strict_json.pretty(document).encode()
    if prefer:
        clean, merged = _by_line(versions, _FAVOURING[prefer])
        whole: bytes = getattr(versions, prefer)
        return merged if clean and not fault(path, merged, versions) else whole
    if clean or not merged:  # the lines fit together and the result is broken, or they are no text
        merged = b"<<<<<<< mine\n%s\n=======\n%s\n>>>>>>> new\n" % (mine.rstrip(), new.rstrip())
    raise Conflict(merged)


def _by_line(versions: Versions, mode: str) -> tuple[bool, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in versions._asdict().items():
            Path(scratch, name).write_bytes(content)
        command = ["git", "merge-file", "--stdout", mode, *versions._fields]
        done = subprocess.run(command, cwd=scratch, capture_output=True)
    return done.returncode == 0, done.stdout


def _key(line: bytes) -> bytes:
    """A comment is its own key."""
    return line.strip() if line.lstrip()[:1] == b"#" else line.partition(b"=")[0].strip().lower()


def _lines_by_key(conf: bytes) -> defaultdict[bytes, list[bytes]]:
    found = defaultdict(list)
    for line in conf.splitlines():
        found[_key(line)].append(line)
    return found


def _by_setting(versions: Versions) -> bytes:
    """Git sets the order. A key that the owner touched has their lines, and any other the new."""
    ended = Versions(*(text.removesuffix(b"\n") + b"\n" for text in versions))
    mine, base, new = map(_lines_by_key, ended)
    chosen = {key: new[key] if mine[key] == base[key] else mine[key] for key in {*mine, *new}}
    left = {key: list(lines) for key, lines in chosen.items()}
    kept = []
    # From the end, since the last of a repeated key wins.
    for line in reversed(_by_line(ended, "--union")[1].splitlines()):
        if not (key := _key(line)):
            kept.append(line)
        elif left.get(key) and line in chosen[key]:
            kept.append(left[key].pop())
    # One side may have removed the very line that the other's setting rests on.
    placeless = (
        line for key in sorted(chosen) if key and left[key] == chosen[key] for line in left[key]
    )
    return b"".join(line + b"\n" for line in (*reversed(kept), *placeless))


def _by_key(mine: Any, base: Any, new: Any, prefer: Side | None) -> Any:
    """For JSON, in which two additions to one list clash as lines, as does any new layout."""
    if mine in (base, new) or new == base:
        return new if mine == base else mine
    if isinstance(mine, dict) and isinstance(new, dict):
        sides = (mine, base if isinstance(base, dict) else {}, new)
        values = {key: [side.get(key, _ABSENT) for side in sides] for key in mine | new}
        merged = {key: _by_key(a, b, c, prefer) for key, (a, b, c) in values.items()}
        return {key: value for key, value in merged.items() if value is not _ABSENT}
    if isinstance(mine, list) and isinstance(new, list):
        before = base if isinstance(base, list) else []
        # Were an entry that both have rewritten kept twice, a hook would run twice.
        if not any(isinstance(each, dict) and each not in mine + new for each in before):
            stay = [each for each in mine if each in new or each not in before]
            return stay + [each for each in new if each not in before + mine]
    if prefer is None:
        raise Conflict
    return mine if prefer == "mine" else new


def fault(path: str, content: bytes, versions: Versions) -> str | None:
    """Why the loop could not use a merged file, unless the owner's own was no better."""
    known = {*versions.mine.splitlines(), *versions.new.splitlines()}
    for number, line in enumerate(content.splitlines(), 1):
        if line.startswith(_MARKERS) and line not in known:
            return f"has a conflict marker on line {number}"
    error = _syntax_error(path, content)
    return error if error and not _syntax_error(path, versions.mine) else None


def _syntax_error(path: str, content: bytes) -> str | None:
    if content.startswith(b"#!/bin/sh"):
        done = subprocess.run(["sh", "-n"], input=content, capture_output=True)
        return "is no valid shell script" if done.returncode else None
    try:
        if path.endswith(".json"):
            strict_json.parse(content.decode("utf-8-sig"), path)
        elif path.endswith(".py"):
            ast.parse(content)
    except (LabError, SyntaxError, ValueError):
        return f"is no valid {'JSON' if path.endswith('.json') else 'Python'}"
    return None

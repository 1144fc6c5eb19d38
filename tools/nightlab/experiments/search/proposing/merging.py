"""Bringing a change to a candidate other than the one that it was made on."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from nightlab.experiments.search.history import (
    Candidate,
    Committed,
    Proposal,
    SearchHistory,
    Variant,
)


class _Edit(NamedTuple):
    start: int
    end: int
    lines: tuple[str, ...]


class _Conflict(Exception):
    pass


def _edits(before: list[str], text: str) -> set[_Edit]:
    after = text.splitlines(keepends=True)
    found = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return {_Edit(i, j, tuple(after[k:end])) for how, i, j, k, end in found if how != "equal"}


def _text(base: str | None, ours: str | None, theirs: str | None) -> str | None:
    """Not by git, which refuses edits to neighbouring lines, such as a script's settings are."""
    if base == ours or ours == theirs:
        return theirs
    if base == theirs:
        return ours
    if base is None or ours is None or theirs is None:
        raise _Conflict
    lines = base.splitlines(keepends=True)
    edits = sorted(_edits(lines, ours) | _edits(lines, theirs))
    if any(b.start < a.end or b.start == a.start for a, b in pairwise(edits)):
        raise _Conflict
    for edit in reversed(edits):
        lines[edit.start : edit.end] = edit.lines
    return "".join(lines)


def merged(base: Variant, changed: Variant, onto: Variant, committed: Committed) -> Variant | None:
    """None if both have changed the same value or line."""
    values, files = dict(onto.values), {}
    for name, value in changed.values.items():
        if value != base.values[name]:
            if onto.values[name] not in (base.values[name], value):
                return None
            values[name] = value
    for path in sorted({*base.files, *changed.files, *onto.files}):
        original = committed(path)
        try:
            text = _text(*(each.files.get(path, original) for each in (base, changed, onto)))
        except _Conflict:
            return None
        if text != original:
            files[path] = text
    return Variant(values, files)


def _overtaken(history: SearchHistory, among: int) -> Iterator[tuple[Candidate, Candidate]]:
    """Where two that ran side by side both gained: the one that lost, and what they built on."""
    for index in range(max(len(history.judged) - among, 0), len(history.judged)):
        later = history.judged[index]
        base = history.base_of(later.proposed.parent)
        rival = next((each for each in reversed(history.judged[:index]) if each.kept), base)
        is_valid = later.judgement and later.judgement.valid
        if rival is not base and is_valid and (history.gain(later) or 0) > 0:
            yield rival if later.kept else later, base


def next_merge(history: SearchHistory, among: int, committed: Committed) -> Proposal | None:
    """The best, with a gain that it lacks from one of the last few that were judged."""
    best = history.best
    merges = (each for each in history.candidates if each.proposed.origin == "merge")
    done, seen = {each.proposal.merges for each in merges}, {each.digest for each in history.run}
    for lost, base in _overtaken(history, among):
        if best and lost.id not in done:
            source = merged(base.source, lost.source, best.source, committed)
            if source and source.digest not in seen:
                return Proposal(source, lost.proposal.hypothesis, "merge", best.id, merges=lost.id)
    return None

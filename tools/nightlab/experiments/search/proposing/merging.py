"""Bringing a change to a candidate other than the one that it was made on."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from nightlab.experiments.search.history import (
    Candidate,
    Committed,
    Proposal,
    SearchHistory,
    Variant,
)

Span = tuple[int, int]


class _Conflict(Exception):
    pass


def _edits(before: list[str], text: str) -> dict[Span, list[str]]:
    """Line by line where that can be told, since a script's settings stand on neighbouring lines.

    Git would refuse to merge those.
    """
    after = text.splitlines(keepends=True)
    edits: dict[Span, list[str]] = {}
    for how, i, j, k, end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if how == "replace" and j - i == end - k:
            edits |= {(at, at + 1): [line] for at, line in enumerate(after[k:end], i)}
        elif how != "equal":
            edits[i, j] = after[k:end]
    return edits


def _text(base: str | None, ours: str | None, theirs: str | None, *, overrule: bool) -> str | None:
    if base == ours or ours == theirs:
        return theirs
    if base == theirs:
        return ours
    if base is None or ours is None or theirs is None:
        raise _Conflict
    lines = base.splitlines(keepends=True)
    others = _edits(lines, theirs)
    edits = others | _edits(lines, ours)
    overlap = any(start < end for (_, end), (start, _) in pairwise(sorted(edits)))
    lost = [span for span, new in others.items() if edits[span] != new]
    if overlap or any(start == end or not overrule for start, end in lost):
        raise _Conflict
    for start, end in sorted(edits, reverse=True):
        lines[start:end] = edits[start, end]
    return "".join(lines)


def merged(
    base: Variant, changed: Variant, onto: Variant, committed: Committed, *, overrule: bool = False
) -> Variant | None:
    """None if they conflict. With `overrule`, `changed` has its way where both set a line."""
    values, files = dict(onto.values), {}
    for name, value in changed.values.items():
        if value != base.values[name]:
            if onto.values[name] not in (base.values[name], value):
                return None
            values[name] = value
    for path in sorted({*base.files, *changed.files, *onto.files}):
        original = committed(path)
        texts = (each.files.get(path, original) for each in (base, changed, onto))
        try:
            text = _text(*texts, overrule=overrule)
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

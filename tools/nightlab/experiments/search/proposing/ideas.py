"""What a proposer hands in: one candidate, and maybe a queue of further ideas."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.experiments.search import values
from nightlab.experiments.search.events import CandidatesQueued
from nightlab.experiments.search.history import Committed, Proposal, SearchHistory, Variant
from nightlab.experiments.search.spec import SearchSpec
from nightlab.record import strict_json
from nightlab.record.store import Record
from nightlab.record.strict_json import Json

MOST_QUEUED = 20

_EDITS = 'A queued idea needs `edits`: a list of {"file": …, "old": …, "new": …}.'


class Queued(NamedTuple):
    idea: Json
    parent: str
    """The candidate that it was written for."""


def queue_in(note: Json, record: Record) -> list[Json]:
    queue = note.get("queue") or []
    if not (isinstance(queue, list) and all(isinstance(idea, dict) for idea in queue)):
        raise LabError("`queue` must be a list of ideas, each an object with a `hypothesis`.")
    if secret := record.redactor.find(strict_json.pretty(queue)):
        raise LabError(f"`queue` holds {secret[1]}.")
    return queue[:MOST_QUEUED]


def enqueue(record: Record, history: SearchHistory, parent: str, queue: Sequence[Json]) -> None:
    name, run = history.experiment, layout.run(record.state["run"])
    path = f"{run}/candidates/{name}/queue-{len(history.candidates):03d}.json"
    with record.transaction(batched=True) as tx:
        tx.write_verbatim(path, strict_json.pretty(queue))
        queued = CandidatesQueued(exp=name, parent=parent, count=len(queue), file=path)
        tx.emit(f"{name}: {len(queue)} more in the queue", queued)


def waiting(record: Record, history: SearchHistory) -> list[Queued]:
    taken, found = sum(each.proposed.origin == "queue" for each in history.candidates), []
    for event in (each for each in history.events if isinstance(each, CandidatesQueued)):
        if taken < event.count:
            found += [Queued(idea, event.parent) for idea in record.read_json(event)[taken:]]
        taken = max(taken - event.count, 0)
    return found


def described(blank: Proposal, idea: Json, record: Record) -> Proposal:
    hypothesis = idea.get("hypothesis")
    if not (isinstance(hypothesis, str) and hypothesis.strip()):
        raise LabError("The proposal needs a `hypothesis`: why should this change help?")
    hypothesis = record.redactor.text(hypothesis)[:1000]
    return replace(blank, hypothesis=hypothesis, simpler=idea.get("simpler") is True)


def with_values(proposal: Proposal, spec: SearchSpec, idea: Json, parent: Variant) -> Proposal:
    given, repairs = values.validated(spec, idea.get("parameters"))
    return replace(proposal, source=Variant({**parent.values, **given}), repairs=tuple(repairs))


def edited(idea: Json, parent: Variant, committed: Committed, allowed: Sequence[str]) -> Variant:
    """The parent, with each edit's `old` text replaced by its `new`."""
    edits, files = idea.get("edits"), dict(parent.files)
    if not (edits and isinstance(edits, list) and all(isinstance(each, dict) for each in edits)):
        raise LabError(_EDITS)
    for edit in edits:
        path, old, new = (edit.get(key) for key in ("file", "old", "new"))
        if not (isinstance(path, str) and isinstance(old, str) and isinstance(new, str)):
            raise LabError(_EDITS)
        path = path.removeprefix(f"{layout.CANDIDATE}/").removeprefix("./")
        is_plain = path.isprintable() and not {"", ".", ".."} & {*path.split("/")}
        if not (is_plain and layout.within(path, allowed)):
            raise LabError(f"is outside {', '.join(allowed)}.", path)
        if (text := files.get(path, committed(path))) is None or "\0" in text + new:
            raise LabError("is no text file. A queued idea can only edit one that exists.", path)
        if (count := text.count(old)) != 1:
            raise LabError(f"holds `old` {count} times, and it must be there once.", path)
        files[path] = text.replace(old, new)
    return Variant(
        files={path: files[path] for path in sorted(files) if files[path] != committed(path)}
    )

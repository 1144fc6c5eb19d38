"""Tamper evidence: holding the feed, and every file that it names, against the hash chain."""

import io
import json
import os
import stat
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import EVENT_MAX_BYTES, Event
from nightlab.contract.events.base import Kinds
from nightlab.contract.schemas import SCHEMAS, event_schema
from nightlab.record import feed, files, inheritance, ledger, strict_json
from nightlab.record import state as states
from nightlab.record.git import Git
from nightlab.record.view import View

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

Digests = dict[str, tuple[str, int]]
"""By path, a file's SHA-256 and the event that last wrote it."""

_EVIDENCE = ("runs/r[0-9]*/trials/**/*", "runs/r[0-9]*/*.json", "protocol/rev*.md")
_COMMITS_AT_ONCE = 500


def _broken_link(event: Event | None, state: states.State, source: feed.Feed) -> str | None:
    expected = state["seq"] + 1
    if event is None or "seq" not in event:
        return f"is no event of the lab's: a line was added or damaged after event {state['seq']}."
    if event["seq"] == expected:
        if event.get("prev") == state["head"]:
            return None
        # A changed `prev` also breaks the next link; a change to the line before does not.
        rest = source.lines(state["offset"])
        line, follower = next(rest), feed.parse(next(rest, b""))
        own_fault = follower is not None and follower.get("prev") != files.sha256(line)
        return f"event {expected if own_fault else state['seq']} was edited."
    if not isinstance(event["seq"], int) or event["seq"] < expected:
        return f"an event was added: {event['seq']} comes again after {state['seq']}."
    later = (feed.parse(line) for line in source.lines(state["offset"]))
    if any(other and other.get("seq") == expected for other in later):
        return f"events were reordered: {event['seq']} stands where {expected} belongs."
    return f"event {expected} was removed."


def check_feed(root: Path) -> Digests:
    """Walk the chain, and raise at its first break."""
    source, git, path = feed.Feed(root / layout.EVENTS), Git(root), root / layout.STATE
    stored = states.decode(path.read_bytes()) if path.exists() else None
    committed = _committed_states(git) if git.exists and git.head() else iter(())
    newest = list(islice(committed, 1))
    digests = _walk(source, stored, newest[0][1] if newest else None)
    for commit, state in chain(newest, committed):
        if not source.holds(*states.end(state)):
            _name_the_rewrite(git, commit, source)
    if stored is None:
        raise LabError("is missing or was edited. `lab status` rebuilds it.", layout.STATE)
    return digests


def _start(source: feed.Feed, stored: states.State | None) -> states.State:
    """The state before the chain, which in an adopted project follows the lines of format 1.3."""
    if source.awaits_adoption:
        message = "is of format 1.3, with no chain. `lab status` in a writable clone adopts it."
        raise LabError(message, layout.EVENTS)
    origin = source.origin()
    if stored and stored["lab"]["origin"] and stored["lab"]["origin"] != origin.offset:
        raise LabError("a line of format 1.3 was changed after its adoption.", layout.EVENTS)
    return states.blank(origin)


def _walk(source: feed.Feed, stored: states.State | None, head: states.State | None) -> Digests:
    """No later line holds the hash of the last, so the stored and committed states do."""
    ends = {end["seq"]: end["head"] for end in (stored, head) if end}
    digests: Digests = {}
    state = _start(source, stored)
    number = sum(1 for _ in source.lines(0, state["offset"]))
    for line in source.lines(state["offset"]):
        number, event = number + 1, feed.parse(line)
        if (fault := _broken_link(event, state, source)) or event is None:
            raise LabError(str(fault), layout.EVENTS, number)
        try:
            states.apply(state, event, line)
            digests |= {path: (sha, state["seq"]) for path, sha in event.get("files", {}).items()}
        except (KeyError, TypeError, ValueError, AttributeError):
            raise LabError(f"event {event['seq']} was edited.", layout.EVENTS, number) from None
        if ends.get(state["seq"], state["head"]) != state["head"]:
            raise LabError(f"event {state['seq']} was edited.", layout.EVENTS, number)
        if stored and stored["seq"] == state["seq"] and stored != state:
            raise LabError("is not what the feed says. Delete it to have it rebuilt.", layout.STATE)
    _check_end(state, max(ends, default=0), source, number)
    return digests


def _check_end(state: states.State, last_known: int, source: feed.Feed, lines: int) -> None:
    if state["seq"] < last_known:
        raise LabError(f"event {state['seq'] + 1} was removed.", layout.EVENTS, lines + 1)
    if state["seq"] > last_known > 0 or source.size() > state["offset"]:
        message = (
            f"something was added after event {last_known}. "
            "If a crash left it there, `lab status` repairs that."
        )
        raise LabError(message, layout.EVENTS, lines - (state["seq"] - last_known) + 1)


def _committed_states(git: Git) -> Iterator[tuple[str, states.State]]:
    """This record's state in each commit that changed it, newest first."""
    commits = git.text("rev-list", "--first-parent", "HEAD", "--", layout.STATE).split()
    for start in range(0, len(commits), _COMMITS_AT_ONCE):
        batch = commits[start : start + _COMMITS_AT_ONCE]
        asked = "".join(f"{commit}:{layout.STATE}\n" for commit in batch)
        replies = io.BytesIO(git.run("cat-file", "--batch", stdin=asked.encode()))
        for commit in batch:
            size = replies.readline().split()[-1]
            if not (size.isdigit() and (state := states.decode(replies.read(int(size) + 1)))):
                return  # what lies further back is another record
            yield commit, state


def _name_the_rewrite(git: Git, commit: str, source: feed.Feed) -> None:
    """Anyone can work a chain out again, but every commit must hold the start of today's feed."""
    then = (git.read(commit, layout.EVENTS) or b"").splitlines()
    for number, (old, new) in enumerate(zip_longest(then, source.lines()), 1):
        if old != new and old and (event := feed.parse(old)):
            name = f"event {event['seq']}" if "seq" in event else "a line of format 1.3"
            fate = "edited" if new else "removed"
            raise LabError(f"{name} was {fate} after commit {commit[:12]}.", layout.EVENTS, number)


def file_problems(view: View, digests: Digests) -> Iterator[str]:
    """Evidence that was edited, removed or added, in the order in which it was recorded."""
    yield from _changed(view.root, digests)
    yield from inheritance.problems(view, digests)
    yield from (f"{path}: was added. No event wrote it." for path in sorted(_added(view, digests)))
    table = view.root / layout.LEDGER
    rows = table.read_text("utf-8", "replace") if table.exists() else ""
    if not view.state["active_trials"] and rows != ledger.rebuilt(view):
        yield f"{layout.LEDGER}: is not what the feed says. Delete it, and run `lab status`."


def _changed(root: Path, digests: Digests) -> Iterator[str]:
    for path, (digest, seq) in digests.items():
        if path == layout.PROTOCOL:
            continue  # the owner's to edit: its frozen revisions are the evidence
        file = root / path
        if not ((found := files.stamp(file)) and stat.S_ISREG(found[0])):
            yield f"{path}: was removed. Event {seq} wrote it."
        elif files.sha256_of(file) != digest:
            yield f"{path}: was edited after event {seq} wrote it."


def _added(view: View, digests: Digests) -> Iterator[str]:
    still_open, known = set(view.state["active_trials"]), {*digests, *inheritance.paths(view)}
    prefix = os.path.join(view.root, "")
    for file in chain.from_iterable(map(view.root.glob, _EVIDENCE)):
        path = str(file).removeprefix(prefix)
        if not (path in known or file.is_dir() or still_open.intersection(file.parts)):
            yield path


def _schema_problems(validator: "Validator", document: Any, place: str) -> Iterator[str]:
    for error in validator.iter_errors(document):
        key = ".".join(map(str, error.absolute_path))
        yield f"{place}: {key}{': ' if key else ''}{error.message}"


def problems(view: View, kinds: Kinds) -> Iterator[str]:
    """Where the state, an event or a trial's config does not have the format's shape."""
    from jsonschema import Draft202012Validator as Validator  # slow, and `lab verify` needs none

    state, trial = Validator(SCHEMAS["state"]), Validator(SCHEMAS["trial"])
    # Trying every kind's `if` on every line would take most of the time.
    whole = event_schema(kinds)
    cases = zip(kinds, whole.pop("allOf"), strict=True)
    by_type = {kind.TYPE: Validator(whole | {"allOf": [case["then"]]}) for kind, case in cases}
    yield from _schema_problems(state, json.loads(states.encode(view.state)), layout.STATE)
    origin, inherited = view.state["lab"]["origin"], inheritance.paths(view)
    first = sum(1 for _ in view.feed.lines(0, origin)) + 1
    for number, line in enumerate(view.feed.lines(origin, view.state["offset"]), first):
        place = f"{layout.EVENTS}:{number}"
        if len(line) > EVENT_MAX_BYTES:
            yield f"{place}: is longer than {EVENT_MAX_BYTES} bytes."
        event = feed.parse(line)
        validator = by_type.get(str(event and event["type"])) or Validator(whole)
        yield from _schema_problems(validator, event, place)
    for config in sorted(view.root.glob("runs/r[0-9]*/trials/*/config.json")):
        place = config.relative_to(view.root).as_posix()
        if place in inherited:
            continue  # its digest covers it, and not this format's schema
        try:
            document = strict_json.parse(files.read_untrusted(view.root, place), place)
        except LabError as error:
            yield str(error)
        else:
            yield from _schema_problems(trial, document, place)

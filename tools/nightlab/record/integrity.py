"""Tamper evidence: holding the feed, and every file that it names, against the hash chain."""

import io
import json
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import EVENT_MAX_BYTES, Event
from nightlab.contract.schemas import SCHEMAS
from nightlab.record import feed, files, ledger, strict_json
from nightlab.record import state as states
from nightlab.record.git import Git
from nightlab.record.view import View

_EVIDENCE = ("runs/r[0-9]*/trials/**/*", "runs/r[0-9]*/*.json", "protocol/rev*.md")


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


def check_feed(root: Path) -> dict[str, tuple[str, int]]:
    """Walk the chain, and raise at its first break. Returns each file's digest and its event."""
    source = feed.Feed(root / layout.EVENTS)
    stored = (
        states.decode((root / layout.STATE).read_bytes())
        if (root / layout.STATE).exists()
        else None
    )
    git = Git(root)
    committed = states.decode(git.read("HEAD", layout.STATE) or b"") if git.exists else None
    ends = {end["seq"]: end["head"] for end in (stored, committed) if end}
    digests: dict[str, tuple[str, int]] = {}
    state, number = states.blank(), 0
    for number, line in enumerate(source.lines(), 1):
        event = feed.parse(line)
        if (fault := _broken_link(event, state, source)) or event is None:
            raise LabError(str(fault), layout.EVENTS, number)
        try:
            states.apply(state, event, line)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise LabError(f"event {event['seq']} was edited.", layout.EVENTS, number) from None
        if ends.get(state["seq"], state["head"]) != state["head"]:
            raise LabError(f"event {state['seq']} was edited.", layout.EVENTS, number)
        if stored and stored["seq"] == state["seq"] and stored != state:
            raise LabError("is not what the feed says. Delete it to have it rebuilt.", layout.STATE)
        digests |= {path: (digest, state["seq"]) for path, digest in event.get("files", {}).items()}
    _check_end(state, max(ends, default=0), source, number)
    if git.exists and git.head():
        _check_history(git, source)
    if stored is None:
        raise LabError("is missing or was edited. `lab status` rebuilds it.", layout.STATE)
    return digests


def _check_end(state: states.State, last_known: int, source: feed.Feed, lines: int) -> None:
    if state["seq"] < last_known:
        raise LabError(f"event {state['seq'] + 1} was removed.", layout.EVENTS, lines + 1)
    if state["seq"] > last_known > 0 or source.size() > state["offset"]:
        message = (
            f"something was added after event {last_known}. "
            "If a crash left it there, `lab status` repairs that."
        )
        raise LabError(message, layout.EVENTS, last_known + 1)


def _committed_states(git: Git) -> Iterator[tuple[str, states.State]]:
    """This record's state in each commit that changed it, newest first."""
    commits = git.text("rev-list", "--first-parent", "HEAD", "--", layout.STATE).split()
    asked = "".join(f"{commit}:{layout.STATE}\n" for commit in commits)
    replies = io.BytesIO(git.run("cat-file", "--batch", stdin=asked.encode()))
    for commit in commits:
        size = replies.readline().split()[-1]
        if not (size.isdigit() and (state := states.decode(replies.read(int(size) + 1)))):
            return  # what lies further back is another record
        yield commit, state


def _check_history(git: Git, source: feed.Feed) -> None:
    """Anyone can work a chain out again, but every commit must hold the start of today's feed."""
    for commit, state in _committed_states(git):
        if source.holds(state["offset"], state["head"]):
            continue
        then = (git.read(commit, layout.EVENTS) or b"").splitlines()
        for number, (old, new) in enumerate(zip_longest(then, source.lines()), 1):
            if old and old != new:
                seq = (feed.parse(old) or {"seq": number}).get("seq")
                message = f"event {seq} was {'edited' if new else 'removed'} after {commit[:12]}."
                raise LabError(message, layout.EVENTS, number)


def file_problems(view: View, digests: dict[str, tuple[str, int]]) -> Iterator[str]:
    """Evidence that was edited, removed or added, in the order in which it was recorded."""
    root = view.root
    for path, (digest, seq) in digests.items():
        if path == layout.PROTOCOL:
            continue  # the owner's to edit: its frozen revisions are the evidence
        if (root / path).is_symlink() or not (root / path).is_file():
            yield f"{path}: was removed. Event {seq} wrote it."
        elif files.sha256_of(root / path) != digest:
            yield f"{path}: was edited after event {seq} wrote it."
    still_open = set(view.state["active_trials"])
    for file in sorted(file for pattern in _EVIDENCE for file in root.glob(pattern)):
        path = file.relative_to(root).as_posix()
        if not (path in digests or file.is_dir() or still_open.intersection(file.parts)):
            yield f"{path}: was added. No event wrote it."
    rows = (
        (root / layout.LEDGER).read_text("utf-8", "replace")
        if (root / layout.LEDGER).exists()
        else ""
    )
    if not still_open and rows != ledger.updated(ledger.EMPTY, view.events()):
        yield f"{layout.LEDGER}: is not what the feed says. Delete it to have it rebuilt."


def _schema_problems(name: str, document: object, place: str) -> Iterator[str]:
    from jsonschema import Draft202012Validator

    for error in Draft202012Validator(SCHEMAS[name]).iter_errors(document):
        key = ".".join(map(str, error.absolute_path))
        yield f"{place}: {key}{': ' if key else ''}{error.message}"


def problems(view: View) -> Iterator[str]:
    """Where the state, an event or a trial's config does not have the format's shape."""
    yield from _schema_problems("state", json.loads(states.encode(view.state)), layout.STATE)
    for number, line in enumerate(view.feed.lines(0, view.state["offset"]), 1):
        place = f"{layout.EVENTS}:{number}"
        if len(line) > EVENT_MAX_BYTES:
            yield f"{place}: is longer than {EVENT_MAX_BYTES} bytes."
        yield from _schema_problems("event", feed.parse(line), place)
    for config in sorted(view.root.glob("runs/r[0-9]*/trials/*/config.json")):
        place = config.relative_to(view.root).as_posix()
        try:
            document = strict_json.parse(files.read_untrusted(view.root, place), place)
        except LabError as error:
            yield str(error)
        else:
            yield from _schema_problems("trial", document, place)

"""What a project of format 1.3 brings along, and how its adoption covers that by digest."""

from collections.abc import Container, Iterator
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.project import ProjectAdopted
from nightlab.contract.manifest import STATE_KEYS
from nightlab.contract.schemas import SCHEMAS
from nightlab.record import files, strict_json
from nightlab.record.feed import Feed
from nightlab.record.redaction.redact import Redactor
from nightlab.record.strict_json import Json
from nightlab.record.transaction import shorten
from nightlab.record.view import View

FOLDER = f"{layout.RUNS}/adopted"
INVENTORY = f"{FOLDER}/inventory.json"

_KEPT = ("project", "kind", "phase", "run", "revision", "status", "models", "awaiting")
_QUESTION_CHARS = 500


def read_state(root: Path) -> Json:
    """The old state.json. Format 1.3 cannot rebuild it from the feed."""
    from jsonschema import Draft202012Validator

    remedy = (
        f"This project of format 1.3 cannot be adopted without it: `git restore {layout.STATE}`."
    )
    try:
        text = files.read_text(root / layout.STATE, layout.STATE)
        old = strict_json.parse_object(text, layout.STATE)
    except LabError as error:
        raise LabError(f"{error} {remedy}") from None
    for fault in Draft202012Validator(SCHEMAS["state"]).iter_errors(old):
        raise LabError(f"{fault.message}. {remedy}", layout.STATE)
    return {key: old[key] for key in STATE_KEYS}


def snapshot(old: Json, redactor: Redactor) -> Json:
    kept = {key: old[key] for key in _KEPT}
    if gate := kept["awaiting"]:
        question = shorten(redactor.text(gate["question"]), _QUESTION_CHARS)
        kept["awaiting"] = {**gate, "question": question}
    return kept


def feed_digest(feed: Feed, origin: int) -> Json:
    """Of the old lines, the last with its newline whether or not that is there yet."""
    with feed.path.open("rb") as file:
        content = file.read(origin).ljust(origin, b"\n")
    return {"sha256": files.sha256(content), "lines": content.count(b"\n")}


def inventory(record: View) -> Json:
    """`evidence` has each old file's digest, and `outside_git` lists those that no clone has."""
    adoption = record.latest(ProjectAdopted)
    return dict(record.read_json(adoption, INVENTORY)) if adoption else {}


def problems(record: View, rewritten: Container[str]) -> Iterator[str]:
    """Where the old feed or the old evidence is not as it was adopted, unless an event says why."""
    if (adoption := record.latest(ProjectAdopted)) is None:
        return
    if feed_digest(record.feed, record.state["lab"]["origin"]) != adoption.feed:
        yield f"{layout.EVENTS}: a line of format 1.3 was changed after its adoption."
    for path, digest in inventory(record)["evidence"].items():
        if path in rewritten:
            continue
        if not (record.root / path).is_file():
            yield f"{path}: was removed after its adoption."
        elif files.sha256_of(record.root / path) != digest:
            yield f"{path}: was edited after its adoption."


def paths(record: View) -> set[str]:
    """The files in trials' folders and protocol/ that are older than the chain."""
    found = inventory(record)
    return {*found.get("evidence", ()), *found.get("outside_git", ())}

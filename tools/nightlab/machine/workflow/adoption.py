"""Taking over a project of format 1.3. Its feed and its evidence stay as they are."""

from collections.abc import Iterator
from pathlib import Path

from nightlab import template
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.project import ProjectAdopted
from nightlab.contract.events.trials import ManualTrialLaunched
from nightlab.contract.phases import PHASES
from nightlab.experiments.registry import spec_for
from nightlab.machine.study import formats
from nightlab.machine.study.lab import Lab
from nightlab.machine.workflow import phases
from nightlab.protocol import document
from nightlab.protocol.document import Protocol
from nightlab.record import code, files, inheritance, ledger, strict_json
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.transaction import Transaction
from nightlab.record.view import View
from nightlab.trials import evidence, manual

_MACHINERY = (
    "loop.sh", "tools/lab", layout.SETTINGS, ".claude/hooks", ".claude/prompts", ".claude/commands",
)  # fmt: skip
_EVIDENCE = (
    "runs/r[0-9]*/trials/**/*", "runs/r[0-9]*/*.json", "runs/r[0-9]*/summary.md",
    "protocol/rev*.md",
)  # fmt: skip
_EXPLORATORY = "It began under format 1.3, with no seal, so its trials are exploratory."


def adopt(record: Record) -> None:
    record.git.branch()
    with record.transaction() as tx:
        describe(record, tx)
        if record.feed.size() < tx.state["lab"]["origin"]:
            record.feed.append(b"\n", record.feed.size())
        template.copy_into(record.root)
        ours = [*formats.sync(record.root), *template.FILES]
        old = [layout.RUNS, layout.REVISIONS, layout.PLAN]
        tx.also_commit += code.uncommitted(record, [*ours, *old])[0]


def describe(record: Record, tx: Transaction) -> None:
    """Add the adoption to a transaction. Nothing on disk changes."""
    root = record.root
    if record.feed.converted:
        raise LabError(record.feed.why_not_held(), layout.EVENTS)
    old = inheritance.read_state(root)
    snapshot = inheritance.snapshot(old, record.redactor)
    protocol = _protocol(root, snapshot)
    opened = _open_trials(root, old)
    frozen = _freeze(root, tx, protocol)
    rows = files.read_text(root / layout.LEDGER) if (root / layout.LEDGER).exists() else ""
    tx.write(ledger.ADOPTED, rows or ledger.EMPTY)
    inventory = {**_inventory(record, opened), "machinery": _digests(root, _machinery(root))}
    tx.write_bytes(inheritance.INVENTORY, strict_json.pretty(inventory).encode(errors="replace"))
    # The event that changes the phase, run or revision already bears the new one.
    tx.state.update({key: snapshot[key] for key in ("phase", "run", "revision")})  # type: ignore[typeddict-item]
    under_way = snapshot["phase"] in PHASES[1 : PHASES.index("decide")]
    tx.emit(f"Adopted from format {old['format']}: {protocol.front.title}", ProjectAdopted(
        from_=old["format"], snapshot=snapshot,
        feed=inheritance.feed_digest(record.feed, tx.state["lab"]["origin"]),
        inherited=under_way and snapshot["status"] != "concluded", file=frozen,
    ))  # fmt: skip
    for trial, config in record.redactor.value(opened).items():
        tx.write_json(f"{layout.trial(snapshot['run'], trial)}/config.json", config)
        launch = ManualTrialLaunched(exp=config["exp_id"], spec=config.get("spec", ""), trial=trial)
        tx.emit(f"{launch.exp}: still open at adoption", launch)


def _protocol(root: Path, snapshot: Json) -> Protocol:
    try:
        protocol = document.load(root / layout.PROTOCOL, spec_for)
    except LabError as error:
        raise LabError(f"{error} Then this project of format 1.3 can be adopted.") from None
    if protocol.front.revision != snapshot["revision"]:
        frozen = layout.revision(snapshot["revision"])
        raise LabError(
            f"is revision {protocol.front.revision}, and {layout.STATE} is at "
            f"{snapshot['revision']}. Keep your text elsewhere, run `cp {frozen} "
            f"{layout.PROTOCOL}`, and activate the revision once the project is adopted.",
            layout.PROTOCOL,
        )
    return protocol


def _freeze(root: Path, tx: Transaction, protocol: Protocol) -> str:
    """A revision that is already frozen never changes, so a different text goes beside it."""
    path = layout.revision(protocol.front.revision)
    if (root / path).exists() and (root / path).read_bytes() != protocol.text.encode():
        path = f"{inheritance.FOLDER}/{layout.PROTOCOL}"
    tx.write_verbatim(path, protocol.text, layout.PROTOCOL)
    return path


def _open_trials(root: Path, old: Json) -> dict[str, Json]:
    """Each one's config."""
    opened = {}
    for trial in old["active_trials"]:
        path = f"{layout.trial(old['run'], trial)}/config.json"
        config = strict_json.parse_object(files.read_text(root / path, path), path)
        opened[trial] = {"exp_id": "", **config, "trial_id": trial, "run": old["run"]}
    return opened


def _inventory(record: Record, opened: dict[str, Json]) -> Json:
    """The old evidence that a clone will have, and that which git does not or must not hold."""
    root, git = record.root, record.git
    found = (file for pattern in _EVIDENCE for file in root.glob(pattern))
    closed = (file for file in found if not (file.is_dir() or opened.keys() & file.parts))
    paths = sorted(file.relative_to(root).as_posix() for file in closed)
    if not git.exists:
        return {"evidence": {}, "outside_git": paths}
    within = (layout.RUNS, layout.REVISIONS)
    held = set(git.paths("ls-files", "--", *within)) - {*git.changed(*within), *git.staged()}
    held.update(code.uncommitted(record, within)[0])
    digests = _digests(root, (path for path in paths if path in held))
    return {"evidence": digests, "outside_git": [path for path in paths if path not in digests]}


def _digests(root: Path, paths: Iterator[str]) -> dict[str, str]:
    return {path: files.sha256_of(root / path) for path in paths if not (root / path).is_symlink()}


def _machinery(root: Path) -> Iterator[str]:
    """The launcher, hooks and prompts that are not this lab's."""
    for name in _MACHINERY:
        for file in filter(Path.is_file, [root / name, *sorted((root / name).rglob("*"))]):
            path = file.relative_to(root).as_posix()
            ours = template.ROOT / path
            if not (ours.is_file() and ours.read_bytes() == file.read_bytes()):
                yield path


def advice(record: View) -> str | None:
    """What the owner has still to replace, if anything."""
    then = inheritance.inventory(record).get("machinery", {})
    now = _digests(record.root, _machinery(record.root)) if then else {}
    left = [path for path, digest in then.items() if now.get(path) == digest]
    names = " ".join(name for name in _MACHINERY if any(layout.within(p, [name]) for p in left))
    if not names:
        return None
    return (
        "The launcher, hooks or prompts here are still those of format 1.3, which must no longer "
        f"write this record. Replace them: `git rm -rq {names} && lab new .`, then commit. Git "
        f"keeps your own edits to them, and {layout.CONF} stays as it is."
    )


def end_run(lab: Lab) -> None:
    """No seal came before the inherited run's trials, so it can give no verdict."""
    record = lab.record
    with lab.transaction() as tx:
        for trial in list(lab.state["active_trials"]):
            launch, _ = evidence.launch_of(record, trial)
            manual.close(
                record, tx.by, launch, summary=_EXPLORATORY, verdict=None, note="",
                kill_reason="Still open when its run ended",
            )  # fmt: skip
        phases.abandon(lab, _EXPLORATORY)

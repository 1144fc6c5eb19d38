"""Trials opened by hand. They are exploratory, and a verdict on one is an opinion."""

import contextlib
import glob
import importlib.metadata
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.clock import timestamp
from nightlab.contract.errors import LabError
from nightlab.contract.events import Event, Role
from nightlab.contract.phases import TRIAL_PHASES
from nightlab.record import code, files, strict_json
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.transaction import Transaction
from nightlab.trials import evidence
from nightlab.trials.output import Log

COMMON_PACKAGES = (
    "numpy", "scipy", "pandas", "scikit-learn", "torch", "jax", "tensorflow", "transformers",
    "datasets",
)  # fmt: skip
MAX_EXTRA_FILES = 12

_WRITABLE = ("results.jsonl", "console.log", "summary.md")


def packages(extra: Sequence[str]) -> Json:
    found = {"python": platform.python_version(), "executable": sys.executable}
    for name in (*COMMON_PACKAGES, *extra):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError, ValueError):
            found[name] = importlib.metadata.version(name)
    return found


def open_trial(
    record: Record, by: Role, particulars: Json, seed: int | None, note: str, *, sandboxed: bool
) -> Json:
    """Returns its config. With no seed given or configured, one is derived from the id."""
    with record.transaction(by) as tx:
        if tx.state["phase"] not in TRIAL_PHASES or tx.state["status"] == "concluded":
            raise LabError(
                f"Trials open in {', '.join(TRIAL_PHASES)}; this is {tx.state['phase']}."
            )
        trial = evidence.new_id(record)
        seed = particulars["config"].get("seed") if seed is None else seed
        if seed is None:
            seed = int(files.sha256(trial.encode()), 16) % 2**31
        if not isinstance(seed, int) or isinstance(seed, bool):
            raise LabError("The config's `seed` must be a whole number.")
        particulars = {
            **particulars,
            "seed": seed,
            "config": {**particulars["config"], "seed": seed},
            "git_commit": (record.git.head() or "no-git")[:12],
            "git_dirty": any(not layout.within(p, code.NOT_CODE) for p in record.git.changed()),
        }
        msg = f"{particulars['exp_id']}: {note or 'opened by hand'}"
        config = evidence.open_trial(tx, trial, msg, particulars, {"note": note} if note else {})
    _make_files(record.root, layout.trial(config["run"], trial), sandboxed=sandboxed)
    return config


def _make_files(root: Path, folder: str, *, sandboxed: bool) -> None:
    """A sandboxed session cannot write to runs/, so there the files are links into `drafts/`."""
    for name in _WRITABLE:
        if sandboxed:
            (root / folder / name).symlink_to(f"../../../../{_draft(folder, name)}")
        if name != "summary.md":
            files.append_untrusted(root, _source(root, folder, name), b"")


def _draft(folder: str, name: str) -> str:
    return f"{layout.DRAFTS}/{Path(folder).name}.{name}"


def _source(root: Path, folder: str, name: str) -> str:
    linked = name in _WRITABLE and (root / folder / name).is_symlink()
    return _draft(folder, name) if linked else f"{folder}/{name}"


def find(record: Record, reference: str, by: Role) -> Event:
    """The `trial.launch` of a trial, given as its folder or its id, that this role may work."""
    trial = Path(reference).name
    launches = (e for e in record.newest_first() if e["type"] == "trial.launch")
    known = any(record.root.glob(f"{layout.RUNS}/*/trials/{glob.escape(trial)}/config.json"))
    launch = next((e for e in launches if e["data"]["trial"] == trial), None) if known else None
    if launch is None:
        raise LabError(f"There is no trial {reference}. `lab trial list` shows them.")
    if "purpose" in launch["data"]:
        raise LabError(f"The lab ran trial {trial}, so only the lab writes to it.")
    if by == "phase" and launch.get("by", "phase") != "phase":
        raise LabError(f"The owner opened trial {trial}. A session works only its own.")
    return launch


def _open_folder(record: Record, launch: Event) -> str:
    trial = launch["data"]["trial"]
    if trial not in record.state["active_trials"]:
        raise LabError(f"Trial {trial} is closed, and its evidence never changes.")
    return layout.trial(launch["run"], trial)


def log(record: Record, launch: Event, row: Json) -> Json:
    folder = _open_folder(record, launch)
    stamped: Json = record.redactor.value({"ts": timestamp(), **row})
    source = _source(record.root, folder, "results.jsonl")
    files.append_untrusted(record.root, source, strict_json.line(stamped) + b"\n")
    return stamped


def close(
    record: Record, by: Role, launch: Event, *, summary: str | None, verdict: str | None,
    note: str, kill_reason: str | None,
) -> None:  # fmt: skip
    with record.transaction(by) as tx:
        folder = _open_folder(record, launch)
        _, config = evidence.launch_of(record, launch["data"]["trial"])
        texts = {name: text(record, folder, name) for name in _WRITABLE}
        texts["summary.md"] = summary or texts["summary.md"]
        if not texts["summary.md"].strip():
            remedy = "Write it, or pass `--summary @drafts/summary.md`."
            raise LabError(f"is missing or empty. {remedy}", f"{folder}/summary.md")
        _keep_extra_files(record, tx, folder)
        outcome = "killed" if kill_reason else verdict or "done"
        data = {"verdict": verdict, **({"note": note} if note else {})}
        msg = f"{config['exp_id']}: {outcome}{'; ' if note else ''}{note}"
        evidence.close_trial(tx, config, texts, msg, data, kill_reason)


def text(record: Record, folder: str, name: str) -> str:
    """One of a trial's files. Of a long console.log, only the two ends."""
    path = _source(record.root, folder, name)
    if name != "console.log":
        return files.read_untrusted(record.root, path)
    ends = Log()
    with contextlib.suppress(FileNotFoundError), files.open_untrusted(record.root, path) as file:
        while chunk := file.read(2**20):
            ends.add(chunk)
    return ends.text(record.redactor)


def _keep_extra_files(record: Record, tx: Transaction, folder: str) -> None:
    found = (path.relative_to(record.root / folder) for path in (record.root / folder).rglob("*"))
    names = sorted(str(name) for name in found if not (record.root / folder / name).is_dir())
    extra = [f"{folder}/{name}" for name in names if name not in (*_WRITABLE, "config.json")]
    if len(extra) > MAX_EXTRA_FILES:
        raise LabError(f"holds more than {MAX_EXTRA_FILES} other files. Move some out.", folder)
    for path in extra:
        with files.open_untrusted(record.root, path) as file:
            content = file.read(code.MAX_FILE_BYTES + 1)
        if len(content) > code.MAX_FILE_BYTES:
            raise LabError("is too large to commit. Move it out of the trial's folder.", path)
        redacted = record.redactor.text(content.decode(errors="surrogateescape"))
        tx.write_bytes(path, redacted.encode(errors="surrogateescape"))


def judge(record: Record, by: Role, launch: Event, verdict: str, note: str) -> None:
    trial, exp = launch["data"]["trial"], launch["data"]["exp"]
    with record.transaction(by) as tx:
        if trial in tx.state["active_trials"]:
            raise LabError(f"Trial {trial} is still open. Close it with `lab trial done`.")
        data = {"exp": exp, "verdict": verdict, "trial": trial, **({"note": note} if note else {})}
        tx.emit("trial.verdict", f"{exp}: {verdict}, as an opinion. {note}", data)

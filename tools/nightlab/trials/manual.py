"""Trials opened by hand. They are exploratory, and a verdict on one is an opinion."""

import contextlib
import glob
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.clock import timestamp
from nightlab.contract.errors import LabError
from nightlab.contract.events import Role
from nightlab.contract.events.base import replace
from nightlab.contract.events.trials import (
    LabTrialLaunched,
    ManualTrialDone,
    ManualTrialLaunched,
    TrialJudged,
    TrialLaunched,
)
from nightlab.contract.phases import TRIAL_PHASES, Verdict
from nightlab.record import code, files, strict_json
from nightlab.record.redaction.redact import Redactor
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.transaction import Transaction
from nightlab.trials import evidence, watches
from nightlab.trials.output import Log

COMMON_PACKAGES = (
    "numpy", "scipy", "pandas", "scikit-learn", "torch", "jax", "tensorflow", "transformers",
    "datasets",
)  # fmt: skip
MAX_EXTRA_FILES = 12
MAX_EXP_CHARS = 80

_WRITABLE = ("results.jsonl", "console.log", "summary.md")
_PRINT_VERSIONS = """
import importlib.metadata, json, platform, sys
found = {"python": platform.python_version(), "executable": sys.executable}
for name in sys.argv[1:]:
    for distribution in importlib.metadata.distributions(name=name):
        found.setdefault(name, distribution.version)
print(json.dumps(found))
"""


def versions_command(extra: Sequence[str]) -> list[str]:
    """It asks the Python on the PATH, since the lab's own is not the one that experiments use."""
    script = 'exec "$(command -v python || command -v python3)" -c "$@"'
    return ["/bin/sh", "-c", script, "sh", _PRINT_VERSIONS, *COMMON_PACKAGES, *extra]


def open_trial(
    record: Record, by: Role, particulars: Json, seed: int | None, note: str, *, sandboxed: bool
) -> Json:
    """Returns its config. With no seed given or configured, one is derived from the id."""
    if not 0 < len(particulars["exp_id"].strip()) <= MAX_EXP_CHARS:
        raise LabError(f"An experiment's id, such as exp01, has 1 to {MAX_EXP_CHARS} characters.")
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
            **record.redactor.value(particulars),  # its names are typed, and come from no plan
            "seed": seed,
            "config": {**particulars["config"], "seed": seed},
            "git_commit": (record.git.head() or "no-git")[:12],
            "git_dirty": any(not layout.within(p, code.NOT_CODE) for p in record.git.changed()),
        }
        msg = f"{particulars['exp_id']}: {note or 'opened by hand'}"
        exp, spec = particulars["exp_id"], particulars["spec"]
        launch = ManualTrialLaunched(exp=exp, spec=spec, trial=trial, seed=seed)
        launch = replace(launch, note=note) if note else launch
        config = evidence.open_trial(tx, msg, launch, particulars)
    _make_files(record.root, layout.trial(config["run"], trial), sandboxed=sandboxed)
    return config


def _make_files(root: Path, folder: str, *, sandboxed: bool) -> None:
    """A sandboxed session cannot write to runs/, so there the files are links into `drafts/`."""
    for name in _WRITABLE:
        if sandboxed:
            (root / folder / name).symlink_to(_link(folder, name))
        if name != "summary.md":
            _append(root, folder, name, b"")


def _draft(folder: str, name: str) -> str:
    return f"{layout.DRAFTS}/{Path(folder).name}.{name}"


def _link(folder: str, name: str) -> Path:
    return Path(os.path.relpath(f"/{_draft(folder, name)}", f"/{folder}"))


def _source(root: Path, folder: str, name: str) -> str:
    """Where a file's content lies. Any link but the lab's own is left to be refused."""
    path = root / folder / name
    linked = path.is_symlink() and path.readlink() == _link(folder, name)
    return _draft(folder, name) if linked else f"{folder}/{name}"


def _append(root: Path, folder: str, name: str, content: bytes) -> None:
    source = _source(root, folder, name)
    (root / source).parent.mkdir(exist_ok=True)  # `drafts/` may be deleted at any time
    files.append_untrusted(root, source, content)


def find(record: Record, reference: str, by: Role) -> TrialLaunched:
    """The `trial.launch` of a trial, given as its folder or its id, that this role may work."""
    trial = Path(reference).name
    launches = record.newest_first(TrialLaunched)
    known = any(record.root.glob(f"{layout.RUNS}/*/trials/{glob.escape(trial)}/config.json"))
    launch = next((e for e in launches if e.trial == trial), None) if known else None
    if launch is None:
        raise LabError(f"There is no trial {reference}. `lab trial list` shows them.")
    if isinstance(launch, LabTrialLaunched):
        raise LabError(f"The lab ran trial {trial}, so only the lab writes to it.")
    if by == "phase" and launch.event["by"] != "phase":
        raise LabError(f"The owner opened trial {trial}. A session works only its own.")
    return launch


def open_folder(record: Record, launch: TrialLaunched) -> str:
    trial = launch.trial
    if trial not in record.state["active_trials"]:
        raise LabError(f"Trial {trial} is closed, and its evidence never changes.")
    return layout.trial(launch.event["run"], trial)


def require_unwatched(record: Record, launch: TrialLaunched) -> None:
    """A command that still runs would go on writing to the trial."""
    trial = launch.trial
    for watch in watches.running(record.root):
        if watch.trial == trial and watches.stored(record.root, watch.id).state == "running":
            remedy = f'Wait, or run `lab watch kill {watch.id} --reason "…"`.'
            raise LabError(f"{watch.words()}. {remedy}")


def log(record: Record, launch: TrialLaunched, row: Json) -> Json:
    folder = open_folder(record, launch)
    stamped: Json = record.redactor.value({"ts": timestamp(), **row})
    _append(record.root, folder, "results.jsonl", strict_json.line(stamped) + b"\n")
    return stamped


def close(
    record: Record, by: Role, launch: TrialLaunched, *, summary: str, verdict: Verdict | None,
    note: str, kill_reason: str | None,
) -> list[str]:  # fmt: skip
    """`summary` follows whatever summary.md already says. Returns warnings."""
    with record.transaction(by) as tx:
        folder = open_folder(record, launch)
        require_unwatched(record, launch)
        _, config = evidence.launch_of(record, launch.trial)
        texts = {
            "summary.md": _summary(record, folder, summary),
            "console.log": console(record, folder),
        }
        rows, warnings = _strict_results(record, folder)
        # Not as text: redacting that could turn a number into something that is no JSON.
        tx.write_bytes(f"{folder}/results.jsonl", rows)
        _keep_extra_files(record, tx, folder)
        outcome = "killed" if kill_reason else verdict or "done"
        done = ManualTrialDone(verdict=verdict, exp=launch.exp, trial=launch.trial)
        done = replace(done, note=note) if note else done
        msg = f"{config['exp_id']}: {outcome}{'; ' if note else ''}{note}"
        evidence.close_trial(tx, config, texts, msg, done, kill_reason)
    return warnings


def written_summary(record: Record, folder: str) -> str:
    return files.read_untrusted(record.root, _source(record.root, folder, "summary.md"))


def _summary(record: Record, folder: str, given: str) -> str:
    parts = dict.fromkeys(text.strip() for text in (written_summary(record, folder), given))
    if not any(parts):
        remedy = "Write it, or pass `--summary @drafts/summary.md`."
        raise LabError(f"is missing or empty. {remedy}", f"{folder}/summary.md")
    return "\n\n".join(filter(None, parts)) + "\n"


def console(record: Record, folder: str) -> str:
    """The two ends of console.log, to which an open trial's watches add their output."""
    root, trial, ends = record.root, Path(folder).name, Log()
    sources = [_source(root, folder, "console.log")]
    if trial in record.state["active_trials"]:
        sources += [watch.log for watch in watches.every(root) if watch.trial == trial]
    for source in sources:
        with contextlib.suppress(FileNotFoundError), files.open_untrusted(root, source) as file:
            while chunk := file.read(2**20):
                ends.add(chunk)
    return ends.text(record.redactor)


def _content(root: Path, path: str, limit: int) -> bytes:
    with files.open_untrusted(root, path) as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        remedy = "Move it out of the project, and leave a part or a summary."
        raise LabError(f"is larger than {limit / 2**20:g} MB, too much to commit. {remedy}", path)
    return content


def _strict_results(record: Record, folder: str) -> tuple[bytes, list[str]]:
    """Code may have appended anything. A diverged or killed trial must still close, and whole."""
    source = _source(record.root, folder, "results.jsonl")
    try:
        content = _content(record.root, source, files.MAX_TEXT_BYTES)
    except FileNotFoundError:
        return b"", []
    lines = enumerate(content.decode("utf-8-sig", errors="replace").split("\n"), 1)
    rows = [(number, *_strict_row(line, record.redactor)) for number, line in lines if line.strip()]
    first_lines = {fault: number for number, _, fault in reversed(rows) if fault}
    warnings = [f"{folder}/results.jsonl:{line}: {fault}" for fault, line in first_lines.items()]
    return b"".join(row + b"\n" for _, row, _ in rows), warnings


def _strict_row(line: str, redactor: Redactor) -> tuple[bytes, str | None]:
    """The row, and what had to be fixed in it."""
    fault = None

    def number(text: str) -> float | str:
        nonlocal fault
        if math.isfinite(value := float(text)):
            return value
        fault = "JSON has no NaN or infinity, so each is kept as a string."
        return text

    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line, parse_float=number, parse_constant=number), dict):
            return strict_json.line(redactor.value(row)), fault
    kept = strict_json.line({"unparsed": redactor.text(line.strip())})
    return kept, 'A line that is no JSON object is kept as {"unparsed": "…"}.'


def _keep_extra_files(record: Record, tx: Transaction, folder: str) -> None:
    found = (path.relative_to(record.root / folder) for path in (record.root / folder).rglob("*"))
    names = sorted(str(name) for name in found if not (record.root / folder / name).is_dir())
    extra = [f"{folder}/{name}" for name in names if name not in (*_WRITABLE, "config.json")]
    if len(extra) > MAX_EXTRA_FILES:
        raise LabError(f"holds more than {MAX_EXTRA_FILES} other files. Move some out.", folder)
    for path in extra:
        if not path.isprintable() or record.redactor.find(path):
            raise LabError("has a secret or an unprintable character in its name. Rename it.", path)
        text = _content(record.root, path, code.MAX_FILE_BYTES).decode(errors="surrogateescape")
        tx.write_bytes(path, record.redactor.text(text).encode(errors="surrogateescape"))


def judge(record: Record, by: Role, launch: TrialLaunched, verdict: Verdict, note: str) -> None:
    trial, exp = launch.trial, launch.exp
    with record.transaction(by) as tx:
        if trial in tx.state["active_trials"]:
            raise LabError(f"Trial {trial} is still open. Close it with `lab trial done`.")
        judged = TrialJudged(exp=exp, verdict=verdict, trial=trial)
        judged = replace(judged, note=note) if note else judged
        tx.emit(f"{exp}: {verdict}, as an opinion. {note}", judged)

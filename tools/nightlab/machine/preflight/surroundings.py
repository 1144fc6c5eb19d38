"""What the night needs of this machine: git, a sign-in, a sandbox, room, data and variables."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from nightlab.agents import registry
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.phases import ERRANDS, PHASES
from nightlab.machine.analysis import review
from nightlab.machine.budget import pacing, room
from nightlab.machine.preflight.rehearsal import CheckLine, fatal
from nightlab.machine.study import current, formats, rows
from nightlab.machine.study.lab import Lab
from nightlab.machine.workflow import upgrading, validation
from nightlab.notify import messages
from nightlab.protocol.settings import Data, Frontmatter
from nightlab.record import code
from nightlab.record.dotenv import read_dotenv
from nightlab.record.names import PlannedNames
from nightlab.record.redaction import known_secrets
from nightlab.sandbox import gpus
from nightlab.sessions import session
from nightlab.trials import evidence

if TYPE_CHECKING:
    from nightlab.protocol.tables.table import Table

_MOST_NAMED = 5
_GB = 2**30
_BULKY_FEED_BYTES = 50 * 2**20


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (", …" if names[_MOST_NAMED:] else "")


def _git(lab: Lab) -> Iterator[CheckLine]:
    record, git = lab.record, lab.record.git
    if not git.exists:
        yield CheckLine("git", "warning", "No repository yet, so no arm is run. Run `git init`.")
        return
    yield CheckLine("git", "ok", f"commits go to {git.branch().removeprefix('refs/heads/')}")
    for key, is_set in {"push": lab.host.conf.push, "pages": lab.host.conf.pages}.items():
        if is_set and not git.text("remote"):
            text = f"`{key}=true`, with no remote. Run `git remote add origin URL`."
            yield CheckLine("git", "warning", text)
    if (size := record.feed.size()) > _BULKY_FEED_BYTES:
        advice = "Conclude, and go on in a new project; or push to a host that has no such limit."
        text = f"{layout.EVENTS} has {size // 2**20} MB, and GitHub refuses 100. {advice}"
        yield CheckLine("git", "warning", text)
    paths = current.code_paths(record)
    for problem in code.uncommitted(record, paths)[1]:
        yield CheckLine("git", "failed", problem)
    front = current.protocol(record).front
    is_stated = front.edit != Frontmatter.model_fields["edit"].default
    if is_stated and lab.host.conf.agent_for("build") == "builtin":
        for path in (each for each in front.edit if not (lab.root / each).exists()):
            yield CheckLine("settings", "warning", f"`edit` names {path}, which does not exist.")
    committed_by_lab = [*code.NOT_CODE, *layout.CONTROLS, *paths]
    if left := [path for path in git.changed() if not layout.within(path, committed_by_lab)]:
        text = f"Trials see only what is committed. Commit these if they need them: {_some(left)}"
        yield CheckLine("git", "warning", text)


def _settings(lab: Lab) -> Iterator[CheckLine]:
    conf, written = lab.host.conf, current.protocol(lab.record).warnings
    for warning in (*written, *conf.warnings, *review.problems(conf), *formats.problems(lab.root)):
        yield CheckLine("settings", "warning", warning)
    yield from (CheckLine("settings", "warning", advice) for advice in upgrading.advice(lab.root))
    if services := messages.services(lab.root):
        yield CheckLine("settings", "ok", f"messages go to {', '.join(services)}")


def _secrets(lab: Lab) -> Iterator[CheckLine]:
    """The lab guesses which variables of .env are secrets, so it says what it has guessed."""
    secrets, names = known_secrets.of_project(lab.root), PlannedNames(lab.record)()
    kept = {name for secret, name in secrets.items() if len(secret) >= known_secrets.SHORTEST}
    filed = {name: value.strip() for name, value in read_dotenv(lab.root).items()}
    hidden = [name for name, value in filed.items() if name in kept or secrets.get(value) in kept]
    if hidden:
        yield CheckLine("secrets", "ok", f"redacted from .env: {', '.join(hidden)}")
    if settings := [n for n, v in filed.items() if v and n not in hidden and v not in secrets]:
        text = f"taken for settings: {', '.join(settings)}. List a secret's name in .lab-redact."
        yield CheckLine("secrets", "ok", text)
    meant = {*map(str.upper, filed), *known_secrets.listed(lab.root)}
    for secret, name in secrets.items():
        if name not in kept and name.upper() in meant:
            text = f"{name} has fewer than {known_secrets.SHORTEST} characters, too few to redact."
            yield CheckLine("secrets", "warning", f"{text} If it is a secret, use a longer one.")
        elif name in kept and secret in names:
            text = f"The value of {name} is also a name in the plan, which is public. Change it."
            yield CheckLine("secrets", "warning", text)


def _isolation(lab: Lab) -> Iterator[CheckLine]:
    isolation, front = lab.host.isolation, current.protocol(lab.record).front
    yield CheckLine("isolation", "ok", isolation.describe())
    if isolation.level == "audited" and front.data and "audited" not in front.accept:
        text = (
            "Reserved rows can be read, so findings stay UNCERTAIN. `accept: [audited]` waives it."
        )
        yield CheckLine("isolation", "warning", text)


def _agents(lab: Lab) -> Iterator[CheckLine]:
    conf = lab.host.conf
    for name, phase in {conf.agent_for(phase): phase for phase in (*ERRANDS, *PHASES)}.items():
        with tempfile.TemporaryDirectory() as home:
            request = session.request(lab.root, conf, phase, Path(home), lab.host.isolation)
            method, warning = registry.get(name).check(request)
        if warning:
            yield CheckLine("agent", "warning", f"{name}, {method}. Warning: {warning}")
        else:
            yield CheckLine("agent", "ok", f"{name}, {method}")


def _room(lab: Lab) -> Iterator[CheckLine]:
    if shortages := list(pacing.shortages(lab)):
        for each in shortages:
            yield CheckLine("room", "failed", f"{each.why}, so nothing would start. Free some.")
        return
    disk, memory = room.fullest(lab)[1], psutil.virtual_memory().available
    yield CheckLine(
        "room", "ok", f"{disk / _GB:.1f} GB of disk and {memory / _GB:.1f} GB of memory"
    )


def usable_gpus(lab: Lab) -> int:
    """On this machine, if trials run here."""
    installed = len(evidence.hardware().get("gpus", ()))
    return gpus.usable(installed) if lab.host.conf.executor == "local" else 0


def _gpus(lab: Lab) -> Iterator[CheckLine]:
    grants, usable = current.protocol(lab.record).front.trial, usable_gpus(lab)
    if lab.host.conf.executor != "local" or not (usable or grants.gpus):
        return
    if usable < grants.gpus:
        lack = f"Each trial asks for {grants.gpus}, and the lab can use {usable} here"
        yield CheckLine("gpu", "warning", f"{lack}, so a script may fall back on the CPU.")
    elif grants.gpus:
        at_once = min(grants.parallel, usable // grants.gpus)
        yield CheckLine(
            "gpu", "ok", f"each trial gets {grants.gpus} of {usable}; {at_once} at once"
        )
    elif "gpus" in grants.model_fields_set:
        yield CheckLine("gpu", "ok", "trials run on the CPU, as the protocol says")
    else:
        choice = "Under `trial:`, add `gpus: 1`, or `gpus: 0` to keep it so."
        yield CheckLine("gpu", "warning", f"This machine has a GPU, and trials get none. {choice}")


def _doubts(table: "Table", source: Data) -> Iterator[str]:
    from nightlab.protocol.tables.labels import LIKELY_CLASS

    if left_out := table.counters.left_out:
        yield (
            f"Trials do not get {_some(left_out)}: a column that counts the rows gives the answer "
            "away in a sorted table. If one is a real feature, list it under `data.keep`."
        )
    if doubtful := table.counters.doubtful:
        yield (
            f"Trials get {_some(doubtful)}, which may be just the row's number. Such a column "
            "hides duplicates, and may give the answer away. Delete it from the file, or if it is "
            "a real feature, list it under `data.keep`."
        )
    if table.merged_labels:
        yield (
            f"Some labels in `{source.target}` are spelled differently and read as one number, as "
            "1.1 and 1.10 would be. If they are different classes, put a letter before each."
        )
    if LIKELY_CLASS not in source.not_missing and LIKELY_CLASS in table.text_labels(source.target):
        yield (
            f"The label `{LIKELY_CLASS}` is read as a class. If it marks a missing label, delete "
            "its rows. If not, list it under `data.not_missing`."
        )


def _data(lab: Lab) -> Iterator[CheckLine]:
    # First, since a table without its counter may have too few different rows to be split.
    if (source := current.protocol(lab.record).front.data) and (table := rows.table(lab.record)):
        yield from (CheckLine("data", "warning", text) for text in _doubts(table, source))
    if lab.record.git.exists and (found := rows.current_rows(lab)):
        size, text = len(found.table), found.table.text_columns
        counts = f"{size} rows, of which {size - found.open_count} are reserved"
        yield CheckLine("data", "ok", f"{counts}; read as text: {_some(text)}" if text else counts)
        metrics = {entry.get("metric") for entry in current.protocol(lab.record).spelled.values()}
        target = found.source.target
        if found.table.has_twin_labels(target):
            twins = f"Some labels in `{target}` differ only in letter case or spaces"
            yield CheckLine("data", "warning", f"{twins}. If they mean the same, spell them alike.")
        if target in text and (numeric := sorted(metrics & {"mae", "rmse"}, key=str)):
            yield fatal(
                "data", f"The column `{target}` holds text, and {numeric[0]} needs numbers."
            )


def grants(lab: Lab) -> Iterator[CheckLine]:
    front = current.protocol(lab.record).front
    yield from (fatal("trial.env", each) for each in validation.unexported(lab.root, front))


TOPICS: dict[str, Callable[[Lab], Iterator[CheckLine]]] = {
    "git": _git,
    "settings": _settings,
    "secrets": _secrets,
    "isolation": _isolation,
    "agent": _agents,
    "room": _room,
    "gpu": _gpus,
    "data": _data,
}


def lines(lab: Lab) -> Iterator[CheckLine]:
    for topic, check in TOPICS.items():
        try:
            yield from check(lab)
        except LabError as error:
            yield fatal(topic, error)

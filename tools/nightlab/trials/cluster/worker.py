"""A slot, on its node. It is sent code and rows, runs trials in the sandbox, and sends outputs."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import nightlab
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.protocol.settings import Grants
from nightlab.record import files
from nightlab.record.strict_json import Json
from nightlab.sandbox import backends, gpus
from nightlab.sandbox.base import Exit, Halt, Mount, Sandbox, Usage
from nightlab.trials import disks, evidence
from nightlab.trials import tree as trees
from nightlab.trials.cluster import transfer
from nightlab.trials.cluster.transfer import Batch
from nightlab.trials.order import Procedure, WorkOrder, Workplace
from nightlab.trials.output import Output
from nightlab.trials.reading.base import RESULTS
from nightlab.trials.workspace import TrialMachine

POLL_SECONDS = 2
"""How often a running trial is heard from. Its end is told at once."""
LEASE_SECONDS = 120
"""A trial that nobody has asked after for this long is ended: the lab has given up on it."""

_PREFIX = "lab-slot-"


@dataclass(frozen=True)
class JobSettings:
    """What holds for all the trials of a job."""

    root: Path
    sandbox: str
    grants: Grants
    unseen: Sequence[Path]
    """A node may be the lab's own machine, or share a disk with it."""
    variables: Mapping[str, str]
    """The values of `trial.env`."""


@dataclass(frozen=True)
class TrialProgress:
    usage: Usage
    values: Mapping[str, float]


@dataclass(frozen=True)
class Ending:
    exit: Exit
    output: Output


@cache
def code_digest() -> str:
    """Of the lab's code, which confines and reads a trial, and must be the same on every node."""
    package = Path(nightlab.__file__).parent
    # A wheel holds the examples too, and a checkout does not.
    sources = sorted(p for p in package.rglob("*.py") if "_template" not in p.parts)
    return files.sha256(b"".join(path.read_bytes() for path in sources))


class NodeWorker:
    """Its methods are called one at a time, in about this order."""

    def __init__(self, node: str, devices: Sequence[str]) -> None:
        self._node, self._devices = node, gpus.naming(devices)
        self._thread = ThreadPoolExecutor(1)  # a sandbox dies with the thread that started it
        self._rows: dict[str, bytes] = {}
        self._reason: str | None = None

    def identify(self) -> tuple[str, str]:
        return self._node, code_digest()

    def open(self, brief: JobSettings) -> None:
        sandbox = backends.choose(brief.sandbox, image=brief.grants.image)
        _clear_abandoned(sandbox)
        folder = _claim_folder()
        self._tree, self._out = folder / "tree", folder / "out"
        own = {name: value for name, value in os.environ.items() if name not in brief.grants.env}
        unseen = [*brief.unseen, Path.home() / ".ray"]
        variables = {**own, **brief.variables}
        self._machine = TrialMachine(brief.root, sandbox, brief.grants, folder, unseen, variables)
        self._machine.label = str(folder)

    def begin_tree(self) -> None:
        _renew(self._tree)

    def receive(self, batch: Batch) -> None:
        transfer.unpack(batch, self._tree)

    def end_tree(self, staying: Mapping[str, Path]) -> None:
        """`staying` did not travel, so this machine's own copies show through."""
        root = self._machine.root
        self._mounts, self._staying = [Mount(self._tree, root)], staying
        for path, source in staying.items():
            if not source.exists() and layout.within(path, layout.CONTROLS):
                continue
            if not source.exists():
                raise LabError(
                    f"Git ignores {path}, a virtualenv or a link out of the project, and those do "
                    f"not travel. Put the same at {source} on every node."
                )
            if self._machine.sandbox.isolates:
                self._mounts.append(Mount(source, root / path))
            else:
                (self._tree / path).symlink_to(source)

    def survey(self, virtualenvs: Sequence[str]) -> tuple[Json, Json, Json]:
        """The hardware, the packages that a trial finds, and those of these virtualenvs."""
        machine = self._machine
        home = Path(tempfile.mkdtemp(dir=machine.folder))
        launch = machine.confined(":", home, self._devices, self._mounts, [], 60)
        if (ended := machine.sandbox.run(launch, lambda *_: None, lambda _: None)).code != 0:
            raise LabError(f"An empty trial fails there: {ended.detail or ended.code}")
        hardware = {key: value for key, value in evidence.hardware().items() if key != "hostname"}
        installed = {
            path: trees.installed(self._staying.get(path, self._tree / path))
            for path in virtualenvs
        }
        return hardware, machine.find_packages(self._mounts), installed

    def start(self, order: WorkOrder, output: Output) -> None:
        """Rows that the order leaves out are those of the one before."""
        self._rows |= order.rows
        _renew(self._out)
        output.moved_to(self._out)
        self._begin(partial(self._run, replace(order, rows=self._rows), output))

    def keep(self, folder: Path, batch: Batch) -> None:
        """A part of a procedure's folder."""
        transfer.unpack(batch, self._copy_of(folder))

    def start_procedure(self, procedure: Procedure[object]) -> None:
        place = Workplace(self._machine, self._mounts, self._copy_of(procedure.folder), self._watch)
        self._begin(partial(procedure.carry_out, place))

    def poll(self, reason_to_stop: str | None) -> object:
        """Its progress, or else what it ended with."""
        self._reason, self._asked_at = reason_to_stop, time.monotonic()
        return self._trial.result() if wait([self._trial], POLL_SECONDS).done else self._progress

    def fetch(self) -> Batch | None:
        """The next part of what the trial wrote."""
        return next(self._outputs, None)

    def close(self) -> None:
        shutil.rmtree(self._machine.folder, ignore_errors=True)

    def _copy_of(self, folder: Path) -> Path:
        return self._machine.folder / "kept" / files.sha256(bytes(folder))[:16]

    def _begin(self, work: Callable[[], object]) -> None:
        self._progress = TrialProgress(Usage(0, 0), {})
        self._reason, self._asked_at = None, time.monotonic()
        self._trial: Future[object] = self._thread.submit(work)

    def _watch(self, usage: Usage, values: Mapping[str, float]) -> str | None:
        self._progress = TrialProgress(usage, dict(values))
        expired = time.monotonic() > self._asked_at + LEASE_SECONDS
        return Halt.LEASE_EXPIRED if expired else self._reason

    def _run(self, order: WorkOrder, output: Output) -> Ending:
        out, watch = self._out, self._watch
        ended = order.carry_out(self._machine, self._mounts, self._devices, out, output, watch)
        if ended.halt is Halt.LEASE_EXPIRED:
            ended = replace(ended, how="broken")
        elif ended.code and disks.any_full([out]):
            ended = Exit("broken", None, ended.seconds, disks.IS_FULL)
        entries, fault = _written(out)
        self._outputs: Iterator[Batch] = transfer.pack(entries)
        if fault and ended.code == 0:
            ended = Exit("stopped", None, ended.seconds, fault)
        return Ending(ended, output)


def _written(out: Path) -> tuple[list[transfer.FileEntry], str | None]:
    """What can travel, and why the rest cannot. The results say what the trial spent."""
    try:
        entries = transfer.within_limits(transfer.walk(out, os.listdir(out)))
    except transfer.TransferTooLarge:
        fault = f"left more than {transfer.LIMIT} in $LAB_OUT; keep the rest under `trial.write`"
    except OSError:
        fault = "$LAB_OUT holds a folder that cannot be listed"
    else:
        plain = (out / e.path for e in entries if not (out / e.path).is_symlink())
        if all(os.access(path, os.R_OK) for path in plain):
            return entries, None
        fault = "$LAB_OUT holds a file that cannot be read"
    readable = os.path.isfile(out / RESULTS) and os.access(out / RESULTS, os.R_OK)
    with suppress(transfer.TransferTooLarge):
        return transfer.within_limits(transfer.walk(out, [RESULTS] if readable else [])), fault
    return [], fault


def _renew(folder: Path) -> None:
    """Moved aside first, since a trial can leave what cannot be removed."""
    spent = tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True)
    with spent, suppress(FileNotFoundError):
        folder.chmod(0o700)
        folder.rename(Path(spent.name, folder.name))
    folder.mkdir()


def _claim_folder() -> Path:
    """It is locked for as long as this process lives, and is named a slot's only once it is."""
    draft = Path(tempfile.mkdtemp()).resolve()
    fcntl.flock(os.open(draft, os.O_RDONLY), fcntl.LOCK_EX)
    return draft.rename(draft.with_name(_PREFIX + draft.name))


def _clear_abandoned(sandbox: Sandbox) -> None:
    """The folders and stopped containers of slots that were killed."""
    for folder in Path(tempfile.gettempdir()).resolve().glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's
            descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                sandbox.sweep(str(folder))
                shutil.rmtree(folder)
            finally:
                os.close(descriptor)

"""Where trials run. An executor lends slots, and a unit keeps one for all of its arms."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Protocol, TypeVar

from nightlab.contract.errors import LabError
from nightlab.record.strict_json import Json
from nightlab.sandbox import gpus
from nightlab.sandbox.base import Exit
from nightlab.trials import evidence
from nightlab.trials.order import Procedure, Watch, WorkOrder, Workplace
from nightlab.trials.output import Output
from nightlab.trials.spec import TrialSpec
from nightlab.trials.tree import Export
from nightlab.trials.workspace import Workspace

Outcome = TypeVar("Outcome")


class Unplaceable(LabError):
    """No trial can run until the owner sees to the machines. The text names no address."""


class SlotLost(Exception):
    """A procedure's node went while it ran."""


@dataclass(frozen=True)
class Node:
    """Another machine, as a trial finds it."""

    name: str
    """The start of the id that Ray drew for it, which gives away no host."""
    hardware: Json
    packages: Json
    environment: Json
    environment_digest: str


class Slot(Protocol):
    """Room for one trial at a time."""

    node: Node | None
    """None is this machine."""
    devices: Mapping[str, str]
    """The variable that names its GPUs on this machine, where the scorer runs."""
    lost: bool

    def run(
        self, order: WorkOrder, tree: Export, out: Path, output: Output, watch: Watch
    ) -> tuple[Exit, Output]:
        """Run to the end. Whatever the trial wrote is then in `out`, on this machine."""

    def carry_out(self, procedure: Procedure[Outcome], tree: Export, watch: Watch) -> Outcome: ...


class Executor(Protocol):
    slots: int
    """How many it lends at once, at most."""

    def take(self, spec: TrialSpec, near: str, give_up: Callable[[], bool]) -> Slot | None:
        """Wait for a slot, on the node named `near` if that still lives."""

    def release(self, slot: Slot) -> None: ...

    def environment_after(self, here: str, nodes: Collection[str]) -> str | None:
        """The digest of a node whose environment has changed, or else this machine's, `here`.

        None if one of `nodes`, which ran the trials, can no longer be read.
        """


class SlotLease(AbstractContextManager["SlotLease"]):
    """A unit's hold on a slot. It takes one when it first needs it, and again if that is lost."""

    def __init__(self, executor: Executor, near: str, give_up: Callable[[], bool]) -> None:
        self._executor, self._near, self._give_up = executor, near, give_up
        self._slot: Slot | None = None

    def __exit__(self, *_: object) -> None:
        self._leave()

    def slot(self, spec: TrialSpec) -> Slot | None:
        """None if it gave up waiting."""
        if self._slot is None or self._slot.lost:
            self._leave()
            self._slot = self._executor.take(spec, self._near, self._give_up)
        return self._slot

    def _leave(self) -> None:
        if slot := self._slot:
            self._slot, self._near = None, slot.node.name if slot.node else ""
            self._executor.release(slot)


class LocalSlot:
    node: Node | None = None
    lost = False

    def __init__(self, workspace: Workspace, devices: Mapping[str, str]) -> None:
        self._workspace, self.devices = workspace, devices

    def run(
        self, order: WorkOrder, tree: Export, out: Path, output: Output, watch: Watch
    ) -> tuple[Exit, Output]:
        ended = order.carry_out(self._workspace, tree.mounts, self.devices, out, output, watch)
        return ended, output

    def carry_out(self, procedure: Procedure[Outcome], tree: Export, watch: Watch) -> Outcome:
        return procedure.carry_out(Workplace(self._workspace, tree.mounts, procedure.folder, watch))


class Local:
    """This machine. Each slot has GPUs of its own, so there may be fewer than `trial.parallel`."""

    def __init__(self, workspace: Workspace) -> None:
        self._free: SimpleQueue[Slot] = SimpleQueue()
        for devices in local_devices(workspace.grants.gpus, workspace.grants.parallel):
            self._free.put(LocalSlot(workspace, devices))
        self.slots = self._free.qsize()

    def take(self, spec: TrialSpec, near: str, give_up: Callable[[], bool]) -> Slot:
        return self._free.get()

    def release(self, slot: Slot) -> None:
        self._free.put(slot)

    def environment_after(self, here: str, nodes: Collection[str]) -> str | None:
        return None if nodes else here


def local_devices(each: int, parallel: int) -> list[dict[str, str]]:
    """For each slot that this machine has room for, the variable that names its GPUs."""
    if not each:
        return [{}] * parallel
    installed = len(evidence.hardware().get("gpus", ()))
    return [gpus.naming(share) for share in gpus.shares(each, installed)[:parallel]]

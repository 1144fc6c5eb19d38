"""A slot on a node, as the lab holds it."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

from nightlab.contract.errors import LabError
from nightlab.sandbox import gpus
from nightlab.sandbox.base import Exit
from nightlab.trials import disks
from nightlab.trials.cluster import transfer
from nightlab.trials.cluster.connection import ConnectionLost, Needs, RayConnection
from nightlab.trials.cluster.worker import Ending, JobSettings, TrialProgress, code_digest
from nightlab.trials.executor import Node, Outcome, SlotLost, Unplaceable
from nightlab.trials.order import Procedure, Watch, WorkOrder
from nightlab.trials.output import Output
from nightlab.trials.packages import redacted
from nightlab.trials.tree import Export
from nightlab.trials.workspace import Workspace, digest_of, granted, portable

NAME_LENGTH = 12


class RemoteSlot:
    devices: Mapping[str, str] = gpus.naming([])

    def __init__(
        self,
        connection: RayConnection,
        workspace: Workspace,
        number: int,
        needs: Needs,
        near: str | None,
    ) -> None:
        """Asks the cluster for room, on the node with the id `near` if one is given."""
        self._connection, self._workspace, self._number = connection, workspace, number
        self.asked_for = (near or "")[:NAME_LENGTH]
        self.placed: Future[tuple[str, str]] = connection.ask("request", number, needs, near)
        self.node: Node | None = None
        self.lost = False
        self._tree: Export | None = None
        self._rows: Mapping[str, bytes] = {}
        self._heard: Mapping[str, float] = {}
        self._sent: set[tuple[Path, str]] = set()

    @property
    def name(self) -> str:
        """Its node's, once it is placed."""
        is_placed = self.placed.done() and not self.placed.exception()
        return self.placed.result()[0][:NAME_LENGTH] if is_placed else ""

    def _call(self, method: str, *arguments: object) -> Any:
        return self._connection.call("call", self._number, method, *arguments)

    def make_ready(self, tree: Export) -> Node:
        """Raises ConnectionLost if it died while idle, which must cost no trial a rerun."""
        if self.node:
            self._call("identify")
            return self.node
        try:
            if self.placed.result()[1] != code_digest():
                raise LabError("Its nightlab is not this machine's. Install the same on both.")
            self._call("open", self._brief())
            self._send(tree)
            self.node = self.survey()
        except Unplaceable:
            raise
        except (LabError, OSError) as error:
            which = f"Node {self.name}" if self.name else "A node"
            raise Unplaceable(f"{which} cannot run trials. {error}") from None
        return self.node

    def _brief(self) -> JobSettings:
        space, grants = self._workspace, self._workspace.grants
        places = zip(grants.read, granted(grants.read, space.root), strict=True)
        outside = tuple(name for name, path in places if not path.is_relative_to(space.root))
        return JobSettings(
            space.root,
            space.sandbox.name,
            grants.model_copy(update={"read": outside}),
            [mount.target for mount in space.hidden],
            {name: os.environ[name] for name in grants.env if name in os.environ},
        )

    def survey(self) -> Node:
        usual = self._workspace.environment
        hardware, packages, virtualenvs = self._call("survey", list(usual["virtualenvs"]))
        packages = redacted(self._workspace.record, packages)
        environment = {**usual, "packages": portable(packages), "virtualenvs": virtualenvs}
        return Node(self.name, hardware, packages, environment, digest_of(environment))

    def _send(self, tree: Export) -> None:
        if tree is self._tree:
            return
        staying = tree.staying()
        entries = self._travelling(tree, staying)
        self._call("begin_tree")
        for batch in transfer.pack(entries):
            self._call("receive", batch)
        self._call("end_tree", staying)
        self._tree = tree

    def _travelling(self, tree: Export, staying: Mapping[str, Path]) -> list[transfer.FileEntry]:
        root, secrets = self._workspace.root, [mount.target for mount in self._workspace.hidden]
        # `.env` may be a link to another of the project's files.
        hidden = {os.path.relpath(path, root) for path in secrets}
        hidden |= {os.path.relpath(path.resolve(), root.resolve()) for path in secrets}
        committed = transfer.walk(tree.folder, os.listdir(tree.folder), {*tree.shown, *hidden})
        ignored = transfer.walk(root, tree.shown.keys() - staying.keys(), hidden)
        try:
            return transfer.within_limits(chain(committed, ignored))
        except transfer.TransferTooLarge as error:
            raise Unplaceable(
                f"With the files that git ignores, the project passes {transfer.LIMIT} at {error}, "
                "which is too much to send to each node. Move such files out of it, copy them to "
                "the nodes, and name them under `trial.read`."
            ) from None

    def run(
        self, order: WorkOrder, tree: Export, out: Path, output: Output, watch: Watch
    ) -> tuple[Exit, Output]:
        began, self._heard = time.monotonic(), {}
        self.lost = True  # until it is known to be idle again
        try:
            self._send(tree)
            ending = self._follow(order, output, watch)
        except ConnectionLost:
            cause = self._was_lost
        except (LabError, OSError) as error:
            cause = f"its files could not travel: {error}"
        else:
            ending.output.moved_to(out)
            return self._with_outputs(ending.exit, out), ending.output
        # The console went with the node, but what the trial said it had spent must still count.
        if self._heard and not output.log.size:
            output.add("stdout", json.dumps(self._heard).encode() + b"\n")
        return Exit("broken", None, time.monotonic() - began, cause), output

    @property
    def _was_lost(self) -> str:
        return f"its slot on node {self.name} was lost"

    def _with_outputs(self, ended: Exit, out: Path) -> Exit:
        """Neither a failure that is already known, nor outputs of its own making, earn a rerun."""
        try:
            while batch := self._call("fetch"):
                transfer.unpack(batch, out)
        except ConnectionLost:
            mishap = Exit("broken", None, ended.seconds, self._was_lost)
        except (LabError, OSError) as error:
            mishap = Exit("stopped", None, ended.seconds, f"its files could not travel: {error}")
            if disks.any_full([out]):
                mishap = Exit("broken", None, ended.seconds, disks.IS_FULL)
        else:
            self.lost = False
            return ended
        return mishap if ended.code == 0 else ended

    def _follow(self, order: WorkOrder, output: Output, watch: Watch) -> Ending:
        new = {name: rows for name, rows in order.rows.items() if rows != self._rows.get(name)}
        self._call("start", replace(order, rows=new), output)
        self._rows = order.rows
        return cast(Ending, self._await_end(watch))

    def _await_end(self, watch: Watch) -> object:
        reason = None
        while isinstance(news := self._call("poll", reason), TrialProgress):
            self._heard = news.values
            reason = reason or watch(news.usage, news.values)
        return news

    def carry_out(self, procedure: Procedure[Outcome], tree: Export, watch: Watch) -> Outcome:
        self.lost = True
        try:
            self._send(tree)
            self._send_paths(procedure.folder, procedure.paths)
            self._call("start_procedure", procedure)
            outcome = cast(Outcome, self._await_end(watch))
        except ConnectionLost:
            raise SlotLost(self._was_lost) from None
        except LabError as error:
            raise Unplaceable(f"Node {self.name} cannot run trials. {error}") from None
        self.lost = False
        return outcome

    def _send_paths(self, folder: Path, paths: Sequence[str]) -> None:
        new = [path for path in paths if (folder, path) not in self._sent]
        for batch in transfer.pack(transfer.walk(folder, new)):
            self._call("keep", folder, batch)
        self._sent.update((folder, path) for path in new)

    def tidy(self) -> Future[None]:
        return self._connection.ask("call", self._number, "close")

    def drop(self) -> None:
        self._connection.ask("drop", self._number)

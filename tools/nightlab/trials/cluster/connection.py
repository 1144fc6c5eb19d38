"""The lab's end of the relay: joining a cluster, and asking things of it from any thread."""

import importlib.metadata
import importlib.util
import itertools
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.extras import install_line
from nightlab.trials.executor import Unplaceable

LOG = f"{layout.SCRATCH}/cluster.log"
JOIN_SECONDS = 30
ANSWER_SECONDS = 180
"""Ray tells of a silent node well before this."""

_RELAY = "from nightlab.trials.cluster.relay import main; main()"
_JOIN = (
    "The lab starts no cluster. Start one, and make this machine a node of it with "
    "`ray start --address=HOST:PORT --num-cpus=0`; or set `executor=local` in loop.conf."
)

Needs = Mapping[str, float]
"""Amounts, by Ray's names for its resources."""

LEAST_RAY = (2, 61)


class ConnectionLost(Exception):
    """No answer came: the slot, its node or the whole cluster has gone."""


@dataclass(frozen=True)
class LiveNode:
    """A living node."""

    id: str
    host: str
    """For the owner's terminal, and never for the record."""
    resources: Needs

    def room_for(self, needs: Needs) -> int:
        """How many such trials it can hold. Ray counts to four decimal places."""
        return min(int(self.resources.get(k, 0) / n + 1e-4) for k, n in needs.items() if n)


class RayConnection:
    def __init__(self, address: str, root: Path) -> None:
        _require_ray()
        address = (address == "auto" and os.environ.get("RAY_ADDRESS")) or address
        if address != "auto":
            _knock(address)
        self._numbers, self._sending = itertools.count(), threading.Lock()
        self._waiting: dict[int, Future[Any]] = {}
        self._start_relay(root / LOG)
        try:
            self.ask("join", address).result(JOIN_SECONDS)
        except BaseException as error:
            self.close()
            if isinstance(error, ConnectionLost | TimeoutError):
                raise Unplaceable(f"Cannot join a Ray cluster; {LOG} says why. {_JOIN}") from None
            raise Unplaceable(str(error)) if isinstance(error, LabError) else error from None

    def _start_relay(self, log: Path) -> None:
        self._connection, theirs = Pipe()
        log.parent.mkdir(exist_ok=True)
        with theirs, log.open("ab") as output:
            # In /, since Ray puts its client's folder on every worker's import path.
            self._relay = subprocess.Popen(
                [sys.executable, "-I", "-c", _RELAY, str(theirs.fileno())],
                cwd="/", stdin=subprocess.PIPE, stdout=output, stderr=output,
                pass_fds=[theirs.fileno()], start_new_session=True,
            )  # fmt: skip
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def ask(self, method: str, *arguments: object) -> Future[Any]:
        """Call one of the relay's methods. The answer may be a LabError, or ConnectionLost."""
        answer: Future[Any] = Future()
        with self._sending:
            self._waiting[number := next(self._numbers)] = answer
            try:
                self._connection.send((number, method, arguments))
            except OSError:
                self._waiting.pop(number).set_exception(ConnectionLost())
        return answer

    def call(self, method: str, *arguments: object) -> Any:
        try:
            return self.ask(method, *arguments).result(ANSWER_SECONDS)
        except TimeoutError:
            raise ConnectionLost from None

    def close(self) -> None:
        with self._relay:
            self._relay.kill()
        self._listener.join()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, result = self._connection.recv()
                answer = self._waiting.pop(number)
                failed = isinstance(result, Exception)
                answer.set_exception(result) if failed else answer.set_result(result)
        with self._sending:
            self._connection.close()
            unanswered, self._waiting = self._waiting, {}
        for answer in unanswered.values():
            answer.set_exception(ConnectionLost())


def _require_ray() -> None:
    if importlib.util.find_spec("ray") is None:
        raise Unplaceable(
            "`executor=ray` needs Ray, in the version that `ray --version` gives on the cluster. "
            f"Run `{install_line('ray==VERSION')}`, or set `executor=local` in loop.conf."
        )
    version = importlib.metadata.version("ray")
    if tuple(map(int, version.split(".")[:2])) < LEAST_RAY:
        least = ".".join(map(str, LEAST_RAY))
        raise Unplaceable(f"Ray is {version} here, and the lab needs {least}. Upgrade every node.")


def _knock(address: str) -> None:
    """Ray would try a dead address for minutes, and start a cluster if told `local`."""
    place = urlsplit(f"//{address}")
    try:
        host, port = place.hostname, place.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise Unplaceable(
            "$RAY_ADDRESS must be the head node's HOST:PORT. Correct it, or unset it."
        )
    try:
        socket.create_connection((host, port), timeout=10).close()
    except OSError as error:
        why = error.strerror or "no answer"
        raise Unplaceable(f"No Ray cluster is at the address given ({why}). {_JOIN}") from None

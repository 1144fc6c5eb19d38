"""The process that speaks to Ray for the lab.

Ray takes over signals, blocks while a cluster is unreachable, and ends a client whose head has
gone. The lab survives all that by keeping it here. When this process ends, as it does with the lab,
Ray ends the actors that it owns, and their sandboxes die with them.
"""

import os
import sys
import threading
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import ray
from ray.exceptions import AuthenticationError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from nightlab.contract.errors import LabError
from nightlab.trials.cluster.connection import ConnectionLost, LiveNode, Needs
from nightlab.trials.cluster.worker import NodeWorker


class Actor(NodeWorker):
    def __init__(self) -> None:
        context = ray.get_runtime_context()
        super().__init__(context.get_node_id(), context.get_accelerator_ids()["GPU"])
        threading.Thread(target=_end_with_the_raylet, args=[os.getppid()], daemon=True).start()


def _end_with_the_raylet(raylet: int) -> None:
    """Ray's own worker can outlive a killed raylet, and its trial with it."""
    while os.getppid() == raylet:
        time.sleep(0.2)
    os._exit(1)


class Relay:
    def __init__(self) -> None:
        self._actors: dict[int, Any] = {}
        # A retry would run a trial twice, and the record would count it once.
        self._class: Any = ray.remote(max_restarts=0, max_task_retries=0)(Actor)

    def join(self, address: str) -> None:
        try:
            ray.init(address, log_to_driver=False)
        except AuthenticationError as error:
            raise LabError(
                "The Ray cluster needs its token. Copy ~/.ray/auth_token from the head node."
            ) from error

    def members(self) -> list[LiveNode]:
        nodes = (node for node in ray.nodes() if node["Alive"])  # type: ignore[no-untyped-call]
        return [LiveNode(n["NodeID"], n["NodeManagerHostname"], n["Resources"]) for n in nodes]

    def request(self, slot: int, needs: Needs, node: str | None) -> Any:
        """Answers once the slot has its place. Where `node` has gone, any other will do."""
        self._actors[slot] = self._class.options(
            num_cpus=needs["CPU"], num_gpus=needs["GPU"], memory=needs["memory"] or None,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True) if node else None,
        ).remote()  # fmt: skip
        return self.call(slot, "identify")

    def call(self, slot: int, method: str, *arguments: object) -> Any:
        return getattr(self._actors[slot], method).remote(*arguments)

    def drop(self, slot: int) -> None:
        ray.kill(self._actors.pop(slot))


def _plain(error: BaseException) -> Exception:
    """Ray's own words hold addresses, so they go to the log and never towards the record."""
    traceback.print_exception(error)
    cause = error.cause if isinstance(error, RayTaskError) else error
    if isinstance(cause, LabError):
        return LabError(str(cause))
    if "failed to import on the worker" in str(error):
        return LabError("It lacks nightlab. Install it in the Python that runs Ray there.")
    return ConnectionLost()


def _end_with_the_lab() -> None:
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    threading.Thread(target=_end_with_the_lab, daemon=True).start()
    lab, relay = Connection(int(sys.argv[1])), Relay()
    sender = ThreadPoolExecutor(1)  # Ray's own thread must not wait for the lab to read

    def answer(number: int, done: Future[Any]) -> None:
        error = done.exception()
        sender.submit(lab.send, (number, _plain(error) if error else done.result()))

    while True:
        number, method, arguments = lab.recv()
        try:
            result = getattr(relay, method)(*arguments)
        except Exception as error:
            result = _plain(error)
        if isinstance(result, ray.ObjectRef):
            result.future().add_done_callback(partial(answer, number))
        else:
            sender.submit(lab.send, (number, result))

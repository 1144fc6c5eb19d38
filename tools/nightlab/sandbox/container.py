"""The back end that runs a command in a Docker container, with the image's programs."""

import os
import select
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import psutil
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.models.containers import Container
from docker.types import DeviceRequest, LogConfig
from docker.types import Mount as DockerMount
from docker.utils.socket import STDERR, SocketError, next_frame_header, read_exactly

from nightlab.contract.errors import LabError
from nightlab.sandbox import gpus
from nightlab.sandbox.base import Exit, Launch, Limits, OnOutput, ShouldStop, Stream
from nightlab.sandbox.layers import Layer, stack
from nightlab.sandbox.supervisor import (
    CHUNK_BYTES,
    Reading,
    Running,
    SandboxFailure,
    out_of_memory,
    supervise,
)

LABEL = "nightlab.project"
STDIN = "/run/nightlab-stdin"
# The container's first process. A line on the attached input asks for SIGTERM. The engine closes
# that input when the lab goes, and then everything is killed, over and over in case the command
# has yet to start. The shell's own "Killed" is kept out of the command's output.
GUARD = f"""
exec 3<&0 4>&2 2>/dev/null
(
  trap '' TERM
  while read _ <&3; do kill -TERM -1; done
  while :; do kill -KILL -1; done
) >/dev/null 4>&- &
(exec "$@" <{STDIN} 2>&4 3<&- 4>&-)
exit $?
"""
GUARD_PROCESSES = 2
THREADS_PER_PROCESS = 64
"""The kernel's limit counts threads too, so it is only the backstop against a fork bomb."""


class Docker:
    name = "docker"
    isolates = True

    def __init__(self, image: str) -> None:
        self._image = image

    def run(self, launch: Launch, on_output: OnOutput, should_stop: ShouldStop) -> Exit:
        return supervise(self._start, launch, on_output, should_stop)

    def sweep(self, project: str) -> None:
        label: dict[str, Any] = {"label": f"{LABEL}={project}"}
        try:
            with _engine_errors(), closing(_connect()) as client:
                for container in client.containers.list(all=True, filters=label, sparse=True):
                    _remove(container)
        except SandboxFailure as failure:
            raise LabError(f"Cannot remove this project's old containers. {failure}") from None

    @contextmanager
    def _start(self, launch: Launch) -> Iterator[Running]:
        with ExitStack() as cleanup:
            # A mount outlives its source's name, so the file is needed only until the start.
            with _engine_errors(), tempfile.NamedTemporaryFile(prefix="nightlab-") as stdin:
                stdin.write(launch.stdin)
                stdin.flush()
                client = cleanup.enter_context(closing(_connect()))
                container = _create(client, launch.image or self._image, launch, stdin.name)
                cleanup.callback(_remove, container)
                streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
                socket = cleanup.enter_context(closing(container.attach_socket(params=streams)))
                container.start()
            yield _Attached(container, socket, launch.limits)


class _Attached:
    def __init__(self, container: Container, socket: Any, limits: Limits) -> None:
        self._container, self._socket, self._limits = container, socket, limits
        self._poll = select.poll()
        self._poll.register(socket, select.POLLIN)

    def read(self, timeout: float) -> list[tuple[Stream, bytes]] | None:
        if not self._poll.poll(timeout * 1000):
            return []
        with _engine_errors():
            number, size = next_frame_header(self._socket)
            if size < 0:
                return None
            frame = read_exactly(self._socket, size)
        stream: Stream = "stderr" if number == STDERR else "stdout"
        return [(stream, frame[at : at + CHUNK_BYTES]) for at in range(0, size, CHUNK_BYTES)]

    def measure(self, limits: Limits) -> Reading:
        """Memory is left to the kernel."""
        # The engine refuses both questions about a container that has just ended.
        with _engine_errors(), suppress(APIError, KeyError, ValueError):
            stats: Any = self._container.stats(stream=False, one_shot=True)
            count = stats["pids_stats"].get("current", 0) - GUARD_PROCESSES
            if limits.processes is not None and count > limits.processes:  # threads, perhaps
                count = len(self._container.top()["Processes"] or ()) - GUARD_PROCESSES
            return Reading(stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9, 0, count)
        return Reading()

    def terminate(self) -> None:
        with suppress(OSError):  # it has just ended
            os.write(self._socket.fileno(), b"\n")

    def kill(self) -> None:
        with _engine_errors(), suppress(APIError):  # it has just ended
            self._container.kill()

    def result(self) -> Exit:
        with _engine_errors():
            self._container.wait(timeout=60)
            self._container.reload()
        state = self._container.attrs["State"]
        if state["OOMKilled"]:  # even with exit 0, when the victim was a child
            return out_of_memory(self._limits)
        if state["Error"]:
            raise SandboxFailure(f"Docker says: {state['Error']}")
        return Exit("exited", state["ExitCode"], 0)


@contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise SandboxFailure(f"Docker says: {error.explanation}") from error
    except (DockerException, SocketError, OSError) as error:
        raise SandboxFailure(f"Docker failed: {error}") from error


def _connect() -> docker.DockerClient:
    try:
        return docker.from_env()
    except DockerException as error:
        place = os.environ.get("DOCKER_HOST") or "the default socket"
        raise SandboxFailure(
            f"No Docker engine answers at {place}. Start one, check that `docker ps` works "
            f"without sudo, and set DOCKER_HOST if its socket is elsewhere. ({error})"
        ) from error


def _remove(container: Container) -> None:
    with _engine_errors(), suppress(NotFound):
        container.remove(force=True, v=True)


def _create(client: docker.DockerClient, image: str, launch: Launch, stdin: str) -> Container:
    try:
        return client.containers.create(
            image,
            entrypoint=["/bin/sh", "-c", GUARD, "guard"],
            command=list(launch.argv),
            working_dir=str(launch.cwd),
            user=f"{os.getuid()}:{os.getgid()}",
            labels={LABEL: launch.project},
            stdin_open=True,
            log_config=LogConfig(type="none"),
            healthcheck={"test": ["NONE"]},
            network_mode="host" if launch.network else "none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            **_environment(launch),
            **_file_system(launch, stdin),
            **_limits(launch.limits),
        )
    except ImageNotFound:
        raise SandboxFailure(
            f"The engine has no image {image}. Build it, or run `docker pull {image}`."
        ) from None


def _environment(launch: Launch) -> dict[str, Any]:
    """The image's PATH applies, and the devices that the engine passes in count from 0."""
    devices = gpus.granted(launch)
    env = {name: value for name, value in launch.env.items() if name != "PATH"}
    env[gpus.VISIBLE] = ",".join(map(str, range(len(devices))))
    if not devices:  # CUDA images ask NVIDIA's runtime for every device by default
        return {"environment": {**env, "NVIDIA_VISIBLE_DEVICES": "void"}}
    request = DeviceRequest(device_ids=devices, capabilities=[["gpu"]])
    return {"environment": env, "device_requests": [request]}


def _file_system(launch: Launch, stdin: str) -> dict[str, Any]:
    tmpfs = {"scratch": "rw,exec,mode=1777", "hidden folder": "ro,mode=755"}
    layers = [*stack(launch), Layer("read", Path(STDIN), Path(stdin))]
    return {
        "tmpfs": {str(layer.target): tmpfs[layer.kind] for layer in layers if layer.kind in tmpfs},
        "mounts": [_bind(layer) for layer in layers if layer.kind not in tmpfs],
    }


def _bind(layer: Layer) -> DockerMount:
    source = str(layer.source or os.devnull)
    return DockerMount(str(layer.target), source, type="bind", read_only=layer.kind != "write")


def _limits(limits: Limits) -> dict[str, Any]:
    # The default /dev/shm of 64 MB is too small for a data loader. This is the kernel's default.
    options = {"shm_size": psutil.virtual_memory().total // 2}
    if limits.memory_bytes is not None:
        options |= {"mem_limit": limits.memory_bytes, "memswap_limit": limits.memory_bytes}
    if limits.processes is not None:
        options["pids_limit"] = (limits.processes + GUARD_PROCESSES) * THREADS_PER_PROCESS
    return options

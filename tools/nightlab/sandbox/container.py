"""The back end that runs a command in a Docker container, with the image's programs."""

import os
import select
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import docker
import psutil
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.models.containers import Container
from docker.types import DeviceRequest, LogConfig
from docker.types import Mount as DockerMount
from docker.utils.socket import STDERR, SocketError, next_frame_header, read_exactly

from nightlab.contract.errors import LabError
from nightlab.sandbox import gpus
from nightlab.sandbox.base import Exit, Launch, Limits, Stream
from nightlab.sandbox.layers import Layer, stack
from nightlab.sandbox.supervisor import (
    CHUNK_BYTES,
    Running,
    SandboxFailure,
    Supervised,
    UsageSample,
    out_of_memory,
)

LABEL = "nightlab.project"
STDIN, DONE = Path("/run/nightlab-stdin"), Path("/run/nightlab-done")
# The container's first process, which takes orders on the attached input. The engine closes that
# when the lab goes, which counts as KILL. It kills over and over, in case the command has yet to
# start. The shell's own "Killed" is kept out of the command's output. At the end it waits to be
# let go, because the engine drops output that is unread two seconds after a container ends.
GUARD = f"""
exec 3<&0 4>&2 2>/dev/null
(
  trap '' TERM
  while read order <&3 && [ "$order" = TERM ]; do kill -TERM -1; done
  while :; do kill -KILL -1; done
) >/dev/null 4>&- &
(exec "$@" <{STDIN} 2>&4 3<&- 4>&-)
code=$?
kill -KILL -1
echo >{DONE} && read _ <&3
exit $code
"""
GUARD_PROCESSES = 2
QUIET_SECONDS = 0.02
THREADS_PER_PROCESS = 64
"""The kernel's limit counts threads too, so it is only the backstop against a fork bomb."""


class Docker(Supervised):
    name = "docker"
    isolates = True

    def __init__(self, image: str) -> None:
        self._image = image

    @cached_property
    def _engine(self) -> dict[str, Any]:
        """What the engine says of itself."""
        with closing(_connect()) as client:
            return dict(client.info())

    def sweep(self, project: str) -> None:
        label: dict[str, Any] = {"label": f"{LABEL}={project}"}
        try:
            with _engine_errors(), closing(_connect()) as client:
                for container in client.containers.list(all=True, filters=label, sparse=True):
                    _remove(container)
        except SandboxFailure as failure:
            raise LabError(f"Cannot remove this project's old containers. {failure}") from None

    @contextmanager
    def start(self, launch: Launch) -> Iterator[Running]:
        with ExitStack() as cleanup:
            with _engine_errors():
                folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="nightlab-")))
                (folder / STDIN.name).write_bytes(launch.stdin)
                (folder / DONE.name).touch()
                client = cleanup.enter_context(closing(_connect()))
                _require_limits(self._engine, launch.limits)
                image, user = launch.image or self._image, _owner(self._engine)
                container = _create(client, image, user, launch, folder)
                cleanup.callback(_remove, container)
                attached = _Attached(container, launch.limits, folder / DONE.name)
                cleanup.callback(attached.close)
                container.start()
            yield attached


class _Attached:
    """Once a container ends, the engine answers nothing about it until its output has been read.

    So the thread that reads never waits for the engine: another asks for readings, and signals
    go through the guard.
    """

    def __init__(self, container: Container, limits: Limits, done: Path) -> None:
        self._container, self._limits, self._done = container, limits, done
        self._background = ThreadPoolExecutor(1)
        self._asked: Future[UsageSample] | None = None
        self._reading = UsageSample()
        streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
        self._socket = cast(Any, container.attach_socket(params=streams))
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def close(self) -> None:
        self._socket._response.close()  # the socket's own `close` leaves the connection open
        self._background.shutdown()

    def read(self, timeout: float) -> list[tuple[Stream, bytes]] | None:
        if not self._poll.poll(min(timeout, QUIET_SECONDS) * 1000):
            if self._is_done():
                self._tell_guard(b"\n")
            return []
        with _engine_errors():
            number, size = next_frame_header(self._socket)
            if size < 0:
                return None
            frame = read_exactly(self._socket, size)
        stream: Stream = "stderr" if number == STDERR else "stdout"
        return [(stream, frame[at : at + CHUNK_BYTES]) for at in range(0, size, CHUNK_BYTES)]

    def measure(self, limits: Limits) -> UsageSample:
        """The last answer, which is a poll old. Memory is left to the kernel."""
        if self._asked is None or self._asked.done():
            self._reading = self._asked.result() if self._asked else self._reading
            self._asked = self._background.submit(self._ask_for_reading)
        return self._reading

    def _ask_for_reading(self) -> UsageSample:
        # The engine refuses both questions about a container that has just ended.
        with _engine_errors(), suppress(APIError, KeyError, ValueError):
            stats: Any = self._container.stats(stream=False, one_shot=True)
            count = stats["pids_stats"].get("current", 0) - GUARD_PROCESSES
            if self._limits.processes is not None and count > self._limits.processes:
                count = len(self._container.top()["Processes"] or ()) - GUARD_PROCESSES
            return UsageSample(stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9, 0, count)
        return UsageSample()

    def terminate(self) -> None:
        self._tell_guard(b"TERM\n")

    def kill(self) -> None:
        self._tell_guard(b"KILL\n")

    def _is_done(self) -> bool:
        with _engine_errors():
            return self._done.stat().st_size > 0

    def _tell_guard(self, line: bytes) -> None:
        with suppress(OSError):  # it has just ended
            os.write(self._socket.fileno(), line)

    def result(self) -> Exit:
        with _engine_errors():
            self._container.wait(timeout=60)
            self._container.reload()
        state = self._container.attrs["State"]
        if state["OOMKilled"]:  # even with exit 0, when the victim was a child
            return out_of_memory(self._limits)
        if not self._is_done():
            cause = state["Error"] or f"status {state['ExitCode']}"
            raise SandboxFailure(f"The container ended before its command did: {cause}")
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


def _owner(engine: dict[str, Any]) -> str:
    """Whoever may write the owner's files. Under a rootless engine that is the container's root."""
    rootless = engine.get("Rootless") or "name=rootless" in (engine.get("SecurityOptions") or ())
    return "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"


def _require_limits(engine: dict[str, Any], limits: Limits) -> None:
    """An engine without cgroups drops a limit with no more than a warning."""
    if limits.memory_bytes is not None and not engine.get("MemoryLimit"):
        raise SandboxFailure(
            "This engine cannot limit memory. A rootless one needs cgroup v2 and systemd for that. "
            "Use another engine, or take `trial.memory` out of the protocol."
        )


def _create(
    client: docker.DockerClient, image: str, user: str, launch: Launch, folder: Path
) -> Container:
    try:
        return client.containers.create(
            image,
            entrypoint=["/bin/sh", "-c", GUARD, "guard"],
            command=list(launch.argv),
            working_dir=str(launch.cwd),
            user=user,
            labels={LABEL: launch.project},
            stdin_open=True,
            log_config=LogConfig(type="none"),
            healthcheck={"test": ["NONE"]},
            network_mode="host" if launch.network else "none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            **_environment(launch),
            **_file_system(launch, folder),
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


def _file_system(launch: Launch, folder: Path) -> dict[str, Any]:
    tmpfs = {"scratch": "rw,exec,mode=1777", "hidden folder": "ro,mode=755"}
    guards = [
        Layer("read", str(STDIN), str(folder / STDIN.name)),
        Layer("write", str(DONE), str(folder / DONE.name)),
    ]
    layers = [*stack(launch), *guards]
    return {
        "tmpfs": {layer.target: tmpfs[layer.kind] for layer in layers if layer.kind in tmpfs},
        "mounts": [_bind(layer) for layer in layers if layer.kind not in tmpfs],
    }


def _bind(layer: Layer) -> DockerMount:
    source = layer.source or os.devnull
    return DockerMount(layer.target, source, type="bind", read_only=layer.kind != "write")


def _limits(limits: Limits) -> dict[str, Any]:
    # The default /dev/shm of 64 MB is too small for a data loader. This is the kernel's default.
    options = {"shm_size": psutil.virtual_memory().total // 2}
    if limits.memory_bytes is not None:
        options |= {"mem_limit": limits.memory_bytes, "memswap_limit": limits.memory_bytes}
    if limits.processes is not None:
        options["pids_limit"] = (limits.processes + GUARD_PROCESSES) * THREADS_PER_PROCESS
    return options

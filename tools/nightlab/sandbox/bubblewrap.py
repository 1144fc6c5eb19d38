"""The back end that runs a command in Linux namespaces, with this machine's own programs."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nightlab
from nightlab.sandbox import gpus, view
from nightlab.sandbox.base import Launch, Mount
from nightlab.sandbox.layers import Layer, stack
from nightlab.sandbox.local import Wrapped
from nightlab.sandbox.supervisor import Running, SandboxFailure, Supervised, os_errors_as_failure

# --die-with-parent alone misses a lab that is killed while bwrap starts. This kills the process
# group, the sandbox's first process included, when standard input closes.
GUARD = """
{ (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & } 3<&0
input=$1; shift; exec "$@" <"/dev/fd/$input"
"""
CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE"),
    *("REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)


class Bubblewrap(Supervised):
    name = "bubblewrap"
    isolates = True

    @contextmanager
    def start(self, launch: Launch) -> Iterator[Running]:
        with Wrapped() as bwrap:
            with os_errors_as_failure():
                options = b"".join(os.fsencode(o) + b"\0" for o in _options(launch, bwrap))
                # From a file, so that the environment's secrets are not on show in `ps`.
                arguments = ["--args", str(bwrap.attach(options))]
                guard = ["/bin/sh", "-c", GUARD, "guard", str(bwrap.attach(launch.stdin))]
                # In a session of its own, the command's `kill 0` cannot reach bwrap and the guard.
                command = [_program("setsid"), "--", *launch.argv]
                bwrap.start([*guard, _program("bwrap"), *arguments, "--", *command], {})
            yield bwrap


def is_installed() -> bool:
    return all(map(_which, ("setsid", "bwrap")))


def _which(name: str) -> str | None:
    return shutil.which(name, path=os.defpath) or shutil.which(name)


def _program(name: str) -> str:
    if (path := _which(name)) is None:
        raise SandboxFailure(f"`{name}` is not installed")
    return os.path.realpath(path)


def _options(launch: Launch, bwrap: Wrapped) -> Iterator[str | Path]:
    yield from ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")
    yield from ("--json-status-fd", str(bwrap.status_fd), "--dev", "/dev", "--proc", "/proc")
    if launch.network:
        yield "--share-net"
    for device in gpus.device_files() if launch.gpus else ():
        yield from ("--dev-bind", device, device)
    layers = _layers(launch)
    for layer in layers:
        yield from _mount_options(layer, bwrap)
    # Last, because the mount points beneath them are made on the way.
    hidden = [layer.target for layer in layers if layer.kind == "hidden folder"]
    for folder in (*hidden, "/"):
        yield from ("--remount-ro", folder)
    for name, value in gpus.environment(launch).items():
        yield from ("--setenv", name, value)
    yield from ("--chdir", launch.cwd)


def _mount_options(layer: Layer, bwrap: Wrapped) -> tuple[str | Path, ...]:
    if layer.source is not None:
        return ("--bind" if layer.kind == "write" else "--ro-bind", layer.source, layer.target)
    if layer.kind == "hidden file":
        return ("--ro-bind-data", str(bwrap.attach(b"")), layer.target)
    return ("--tmpfs", layer.target)


def _layers(launch: Launch) -> list[Layer]:
    system = [Mount.read(folder) for folder in view.SYSTEM if os.path.exists(folder)]
    homes = map(Mount.hide, view.homes_within_system(view.homes()))
    needs = [Mount.read(path) for path in _needs(launch) if os.path.exists(path)]
    return stack(launch, base=[*system, *homes, *needs])


def _needs(launch: Launch) -> Iterator[Path]:
    yield Path(nightlab.__file__).parent  # outside the interpreter's folders in a checkout
    yield from view.installations(launch.env.get("PATH", ""))
    if launch.gpus:
        yield Path("/sys")
    if launch.network:
        resolver = Path("/etc/resolv.conf")
        if resolver.is_symlink():  # under systemd, into /run
            yield resolver.parent / resolver.readlink()
        named = (Path(launch.env.get(name, "")) for name in CERTIFICATE_VARIABLES)
        yield from (path for path in named if path.is_absolute())

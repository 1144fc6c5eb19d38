"""Picks a back end, by really running something in it. Each is imported only when it is tried."""

import os
from contextlib import suppress
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.sandbox.base import Launch, Limits, Sandbox

PROBE_SECONDS = 30

INSTALL_BUBBLEWRAP = (
    "It needs Linux, and `sudo apt install bubblewrap` or your system's equivalent. "
    "Elsewhere, use Docker: set `trial.image` in PROTOCOL.md."
)
ALLOW_NAMESPACES = (
    "It needs user namespaces, which most containers forbid. On Ubuntu 24.04, AppArmor does "
    "too, until you run: sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
NAMESPACE_SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
"""The kernel's settings that turn user namespaces off at 0, each with a value that allows them."""
NAME_AN_IMAGE = "No image is named. Set `trial.image` in PROTOCOL.md."


def choose(name: str, *, image: str | None = None) -> Sandbox:
    """The back end of that name. `auto` is the first that works: docker, bubblewrap, process."""
    if name == "auto":
        isolating = ("docker", "bubblewrap") if image else ("bubblewrap",)
        return _load(next((n for n in isolating if not why_not(n, image)), "process"), image)
    if reason := why_not(name, image):
        raise LabError(f"sandbox={name} does not work here. {reason}")
    return _load(name, image)


def why_not(name: str, image: str | None = None) -> str | None:
    """Why that back end cannot be used here, and what fixes it. None if it can."""
    if name == "process":
        return None
    if name == "docker" and not image:
        return NAME_AN_IMAGE
    failure = _probe(_load(name, image))
    if failure is None or name == "docker":
        return failure
    from nightlab.sandbox.bubblewrap import is_installed

    return f"{failure}. {_allow_namespaces() if is_installed() else INSTALL_BUBBLEWRAP}"


def _allow_namespaces() -> str:
    for switch, value in NAMESPACE_SWITCHES.items():
        with suppress(OSError):  # not every kernel has it
            if int(Path("/proc/sys", *switch.split(".")).read_text()) == 0:
                return (
                    "User namespaces are turned off on this machine. "
                    f"Its administrator can allow them: sudo sysctl {switch}={value}"
                )
    return ALLOW_NAMESPACES


def _probe(sandbox: Sandbox) -> str | None:
    argv, limits = ("/bin/sh", "-c", ":"), Limits(seconds=PROBE_SECONDS)
    launch = Launch(argv, Path("/"), {"PATH": os.defpath}, limits=limits)
    ending = sandbox.run(launch, lambda stream, chunk: None, lambda usage: None)
    if ending.code == 0:
        return None
    return ending.detail or f"An empty command exited with {ending.code}"


def _load(name: str, image: str | None) -> Sandbox:
    if name == "docker":
        from nightlab.sandbox.container import Docker

        assert image
        return Docker(image)
    if name == "bubblewrap":
        from nightlab.sandbox.bubblewrap import Bubblewrap

        return Bubblewrap()
    from nightlab.sandbox.process import Process

    return Process()

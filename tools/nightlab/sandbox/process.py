"""The back end that isolates nothing. It enforces limits, and leaves no process behind."""

import marshal
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nightlab.sandbox import gpus
from nightlab.sandbox.base import Launch
from nightlab.sandbox.local import Wrapped
from nightlab.sandbox.supervisor import Running, SandboxFailure, Supervised, os_errors_as_failure

KEEPER = str(Path(__file__).with_name("keeper.py"))


class Process(Supervised):
    name = "process"
    isolates = False

    @contextmanager
    def start(self, launch: Launch) -> Iterator[Running]:
        cwd = _real_folder(launch)
        if not os.path.isdir(cwd):
            raise SandboxFailure(f"{cwd} is not a folder, so the command cannot start there.")
        order = marshal.dumps((list(launch.argv), gpus.environment(launch), str(cwd)))
        with Wrapped() as keeper:
            with os_errors_as_failure():
                files = (keeper.attach(order), keeper.attach(launch.stdin), keeper.status_fd)
                keeper.start([sys.executable, "-I", "-S", KEEPER, *map(str, files)], os.environ)
            yield keeper


def _real_folder(launch: Launch) -> Path:
    for mount in reversed(launch.mounts):
        if mount.source is not None and launch.cwd.is_relative_to(mount.target):
            return mount.source.absolute() / launch.cwd.relative_to(mount.target)
    return launch.cwd.absolute()

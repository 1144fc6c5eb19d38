import os
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from nightlab.sandbox.base import Exit, Launch
from support.backends import require

DOCKER = pytest.param("docker", marks=pytest.mark.slow)


@dataclass
class Ran:
    exit: Exit
    chunks: list

    def text(self, stream):
        return b"".join(chunk for name, chunk in self.chunks if name == stream).decode()

    @property
    def out(self):
        return self.text("stdout")

    @property
    def ending(self):
        return self.exit.how, self.exit.code


class Shell:
    """Runs scripts in one back end, with programs that the test image has too."""

    def __init__(self, name):
        self.sandbox = require(name)

    def __call__(self, script, *args, **launch):
        return self.run(["sh", "-c", script, "sh", *map(str, args)], **launch)

    def python(self, code, **launch):
        return self.run(["python3", "-u", "-c", code], **launch)

    def run(self, argv, *, cwd=Path("/"), env=(), on_output=None, should_stop=None, **launch):
        chunks = []

        def collect(stream, chunk):
            chunks.append((stream, chunk))
            if on_output:
                on_output(stream, chunk)

        launch = Launch(argv, cwd, {"PATH": "/usr/bin:/bin", **dict(env)}, **launch)
        return Ran(self.sandbox.run(launch, collect, should_stop or (lambda usage: None)), chunks)


@pytest.fixture(params=["process", "bubblewrap", DOCKER])
def sh(request):
    return Shell(request.param)


@pytest.fixture(params=["bubblewrap", DOCKER])
def isolated(request):
    return Shell(request.param)


@pytest.fixture
def shell():
    """For a test of one back end: `shell("docker")`."""
    return Shell


class Tree:
    """Sleepers that are hard to catch, and that this machine can tell by their argument."""

    def __init__(self):
        self._mark = f"600.{uuid.uuid4().int % 10**12}"
        sleep = f"sleep {self._mark} </dev/null >/dev/null 2>&1"
        self.script = (
            f"{sleep} & setsid {sleep} & (setsid env -i /bin/{sleep} &); (trap '' TERM; {sleep}) & "
            f"sleep {self._mark} & sleep 0.1; echo planted; "
        )

    def survivors(self):
        everyone = psutil.process_iter(["cmdline"])
        return [p for p in everyone if (p.info["cmdline"] or [])[1:] == [self._mark]]


@pytest.fixture
def tree():
    tree = Tree()
    yield tree
    for process in tree.survivors():
        process.kill()


@pytest.fixture
def files(tmp_path):
    """Writes files by relative path, each holding its own name, and gives their root."""

    def write(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{name}\n")
        return tmp_path

    return write


@pytest.fixture(autouse=True)
def no_default_engine(monkeypatch, tmp_path):
    if "NIGHTLAB_TEST_IMAGE" not in os.environ:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no.sock")

"""However a command ends, nothing that it started is left."""

import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil
import pytest

import nightlab
from nightlab.sandbox.base import Limits
from support.backends import image

DRIVER = """
import os, sys, threading
from pathlib import Path
from nightlab.sandbox.backends import choose
from nightlab.sandbox.base import Launch

name, image, project, script, *delay = sys.argv[1:]
sandbox = choose(name, image=image)
if delay:
    threading.Timer(float(delay[0]), os.kill, (os.getpid(), 9)).start()
launch = Launch(["sh", "-c", script], Path("/"), {"PATH": "/usr/bin:/bin"}, project=project)
sandbox.run(launch, lambda stream, chunk: os.write(1, chunk), lambda usage: None)
"""


@pytest.fixture
def driver(sh, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # for what a killed lab leaves there
    project = uuid.uuid4().hex

    def start(script, *delay):
        argv = [sys.executable, "-c", DRIVER, sh.sandbox.name, image() or "", project, script]
        env = {"PYTHONPATH": str(Path(nightlab.__file__).parent.parent), **os.environ}
        return subprocess.Popen([*argv, *delay], stdout=subprocess.PIPE, env=env)

    yield start
    sh.sandbox.sweep(project)


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_on_a_normal_exit(sh, tree):
    ran = sh(tree.script + "exit 0")
    assert (ran.ending, ran.out, tree.survivors()) == (("exited", 0), "planted\n", [])


def test_on_a_timeout(sh, tree):
    ran = sh(tree.script + "wait", limits=Limits(seconds=0.4))
    assert (ran.exit.how, tree.survivors()) == ("timeout", [])


@pytest.mark.parametrize("grace", [0, 0.1])
def test_on_a_stop_even_if_sigterm_is_ignored(sh, tree, grace):
    ran = sh(
        "trap '' TERM; " + tree.script + "wait",
        grace_seconds=grace,
        limits=Limits(seconds=20),
        should_stop=lambda _: "all five" if len(tree.survivors()) == 5 else None,
    )
    assert (ran.exit.detail, tree.survivors()) == ("all five", [])


@pytest.mark.parametrize(
    ("callback", "error"), [("on_output", OSError), ("should_stop", KeyboardInterrupt)]
)
def test_when_a_callback_raises(sh, tree, callback, error):
    def fail(*_):
        raise error

    with pytest.raises(error):
        sh(tree.script + "wait", **{callback: fail})
    assert tree.survivors() == []


def test_when_a_callback_raises_with_output_piled_up(sh, tree):
    def interrupt(usage):
        if len(tree.survivors()) == 5:
            time.sleep(0.2)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sh(tree.script + "head -c 50000000 /dev/zero; wait", should_stop=interrupt)
    assert tree.survivors() == []


def test_when_the_lab_is_killed(driver, tree):
    with driver(tree.script + "wait") as lab:
        assert lab.stdout.readline() == b"planted\n"
        assert eventually(lambda: len(tree.survivors()) == 5)
        lab.kill()
    assert eventually(lambda: not tree.survivors())


@pytest.mark.slow
def test_when_the_lab_is_killed_during_a_launch(sh, driver, tree):
    step = 0.05 if sh.sandbox.name == "docker" else 0.002
    for count in range(1, 9):
        with driver(tree.script + "wait", str(count * step)) as lab:
            assert lab.wait() == -9
    time.sleep(1)  # a launch that was missed has time to show itself
    assert eventually(lambda: not tree.survivors())


@pytest.mark.parametrize("name", ["process", "bubblewrap"])
def test_a_killed_wrapper_is_the_sandboxs_failure(shell, name, tree):
    earlier, sightings = set(psutil.Process().children()), []

    def kill_the_wrapper(usage):
        sightings.append(len(tree.survivors()))
        if sightings.count(5) == 2:
            (wrapper,) = set(psutil.Process().children()) - earlier
            wrapper.kill()

    ran = shell(name)(tree.script + "wait", should_stop=kill_the_wrapper)
    assert (ran.exit.how, ran.exit.detail) == ("broken", "the sandbox was killed by signal 9")
    assert eventually(lambda: not tree.survivors())

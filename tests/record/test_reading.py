import io
import subprocess
from pathlib import Path

import pytest

from nightlab.contract.events.logged import Noted
from nightlab.record.staging import Staging
from nightlab.record.store import Record
from support.faults import killed_at, note
from support.study import LAB


@pytest.fixture
def feed_bytes_read(monkeypatch):
    """A list that gains the size of each read of the feed, as the operating system sees it."""
    sizes, real_open = [], Path.open

    class Counted(io.FileIO):
        def readinto(self, buffer):
            sizes.append(count := super().readinto(buffer))
            return count

        def readall(self):
            sizes.append(len(content := super().readall()))
            return content

    def counting_open(path, mode="r", *args, **options):
        if path.name == "events.jsonl" and mode == "rb":
            return io.BufferedReader(Counted(path))
        return real_open(path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", counting_open)
    return sizes


@pytest.fixture
def long_project(started):
    """In its second run, after a first that left 4 MB of events."""
    with Record(started.root).transaction() as tx:
        for _ in range(1000):
            tx.emit("padding", Noted.from_json({"text": "x " * 1850}))
    started.lab("run", "abandon", "--reason", "Enough.")
    started.lab("state", "set", "phase=init")
    return started


@pytest.mark.slow
def test_only_the_checking_commands_read_the_whole_feed(long_project, feed_bytes_read):
    size, read = (long_project / "events.jsonl").stat().st_size, {}
    for command in (
        "status", "state get phase", "events tail -n 5", "log note --msg hello", "trial list",
        "plan set", "gate request --type question --question Well?", "gate resolve --approve",
        "loop --dry-run", "state set phase=build", "model", "verify",
    ):  # fmt: skip
        feed_bytes_read.clear()
        long_project.lab(*command.split())
        read[command] = sum(feed_bytes_read)
    assert read.pop("verify") >= size
    assert {command: count for command, count in read.items() if count > size / 4} == {}


def test_a_dry_run_repairs_and_changes_nothing(started):
    with killed_at(Staging, "install"):
        started.lab("plan", "set")
    started.write("events.jsonl", started.read("events.jsonl") + "torn")

    def everything():
        return {path: path.stat().st_mtime_ns for path in started.root.rglob("*")}

    before = everything()
    assert "Would run" in started.lab("loop", "--dry-run").out
    assert everything() == before


def test_a_dry_run_makes_no_repository(study):
    (study / ".git").rename(study.root.parent / "git")
    study.lab("loop", "--dry-run")
    assert not (study / ".git").exists()


@pytest.mark.slow
def test_a_read_only_checkout_can_be_read_and_checked(started):
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", started.root, started.root]
    if subprocess.run(["sh", "-c", '"$@" true', "sh", *read_only]).returncode:
        pytest.skip("needs bubblewrap")

    def lab(command):
        argv = [*read_only, *LAB, *command.split()]
        return subprocess.run(argv, cwd=started.root, capture_output=True, text=True)

    note(started)
    for command in ("verify", "validate"):
        assert lab(command).returncode == 0
    assert "read-only" in lab("log note --msg hello").stderr
    started.write("events.jsonl", started.read("events.jsonl") + "torn")
    (started / "state.json").unlink()
    assert "a note" in lab("events tail").stdout
    assert lab("status").returncode == 0

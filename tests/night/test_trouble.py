"""The machine's trouble, and the owner's own git commands, never settle a test."""

import os
import pty
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from nightlab.contract.events.logged import Noted
from nightlab.record.store import Record
from support import backends, waiting
from support.faults import note, notes
from support.study import LAB, Study, experiment, protocol


def slow_arms(study, seconds=0.3, then="", **keys):
    means = {"control": 0.52, "treatment": 0.9}
    arms = {arm: f"sleep {seconds}; {then}sh code/score.sh {mean}" for arm, mean in means.items()}
    study.write("PROTOCOL.md", protocol([experiment(arms=arms, units=None, design="lean", **keys)]))
    return study


def in_a_sealed_trial(study):
    waiting.event(study, "trial.launch", purpose="first", unit=1)


def is_supported(study):
    return study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}


@pytest.mark.slow
@pytest.mark.parametrize("whole_tree", [False, True])
def test_a_pause_longer_than_the_time_limit_fails_no_trial(study, whole_tree):
    with waiting.running(slow_arms(study, 0.8, time_limit=4), "loop") as loop:
        in_a_sealed_trial(study)
        time.sleep(0.3)
        stopped = [lab := psutil.Process(loop.pid), *(lab.children(True) if whole_tree else ())]
        for action, seconds in ((psutil.Process.suspend, 5), (psutil.Process.resume, 0)):
            for process in stopped:
                with suppress(psutil.NoSuchProcess):
                    action(process)
            time.sleep(seconds)
        loop.communicate()
    assert is_supported(study)
    assert {each["data"]["status"] for each in study.events("trial.done")} == {"ok"}


def test_a_timing_that_spans_a_pause_is_run_again(study, monkeypatch):
    def wall():
        has_slept = bool(list(study.root.glob(".lab/out/*/*/asleep")))
        return time.time() + 600 * has_slept

    monkeypatch.setattr("nightlab.contract.clock.time", _Clock(wall))
    study.write(
        "PROTOCOL.md",
        protocol([experiment(metric="wall_seconds", arms={"a": "sleep 0.1; : >{out}/asleep"})]),
    )
    study.walk_to("pilot")
    done = [each["data"] for each in study.events("trial.done")]
    assert [each["status"] for each in done] == ["infra", "ok"]
    assert "paused under it for 10.0 min" in done[0]["note"]


class _Clock:
    """A machine that sleeps: only the wall clock runs on."""

    monotonic, strftime, gmtime = time.monotonic, time.strftime, time.gmtime

    def __init__(self, wall):
        self.time = wall


@pytest.mark.slow
def test_the_night_goes_on_when_its_terminal_closes(study):
    ours, theirs = pty.openpty()
    argv = ["setsid", "--ctty", *LAB, "loop"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(argv, cwd=slow_arms(study).root, **streams) as loop:
        os.close(theirs)
        while b"Sealed run" not in os.read(ours, 2**16):
            pass
        os.close(ours)
    assert (loop.returncode, is_supported(study)) == (0, True)
    assert "Concluded. The report" in study.read(".lab/loop.log")
    assert "\x1b" not in study.read(".lab/loop.log").partition("Run 1: ")[2]


@pytest.fixture
def small_disk(tmp_path):
    """Runs the loop with a small disk at some place. Yields it, and the disk as it sees that."""

    def start(study, place, megabytes):
        place.mkdir(parents=True, exist_ok=True)
        script = f"""cp -a "$1" "$2" && mount -t tmpfs -o size={megabytes}m small "$1" &&
            cp -a "$2/." "$1" && cd "$3" && shift 3 && "$@" loop && "$@" verify && "$@" findings"""
        private = ["unshare", "--map-root-user", "--mount"]
        if not shutil.which("unshare") or subprocess.call([*private, "true"]):
            backends.missing("It needs user namespaces.")
        argv = [*private, "sh", "-c", script, "sh", place, tmp_path / "kept", study.root, *LAB]
        loop = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        loops.append(loop)
        return loop, Path(f"/proc/{loop.pid}/root{place}")

    loops = []
    yield start
    for loop in loops:
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(loop.pid).children():
                process.kill()
        loop.stdout.close()
        loop.wait()


def read_until(loop, words):
    said = ""
    while words not in said:
        line = loop.stdout.readline()
        assert line, said
        said += line


@pytest.mark.slow
@pytest.mark.parametrize("place", [".lab/out", "."])
def test_a_full_disk_is_a_pause(study, small_disk, place):
    slow_arms(study, then="head -c 99999 /dev/zero >$LAB_OUT/weights && ")
    study.conf(min_free_disk_mb=1)
    loop, disk = small_disk(study, (study / place).resolve(), 16)
    read_until(loop, "first unit 1")
    subprocess.run(f"cat /dev/zero >'{disk}/filler'", shell=True, check=False)
    read_until(loop, "Paused: 0 MB of disk is free")
    time.sleep(3)
    (disk / "filler").unlink()
    said = loop.communicate()[0]
    assert loop.returncode == 0, said
    assert "H1  GO  SUPPORTED" in said


def test_checkpoints_are_forecast_and_can_be_cleaned_away(study, monkeypatch):
    slow_arms(study, 0, then="head -c 1048576 /dev/zero >$LAB_OUT/weights; ")
    assert "trials may write 114.0 MB to .lab/out" in study.lab("check").out
    study.walk_to("pilot")
    assert ".lab/out/exploratory: 2.0 MB, which 2 trials wrote" in study.lab("clean").out
    assert len(list(study.root.glob(".lab/out/*/*/weights"))) == 2
    assert study.lab("clean", "--yes", "--json").json["bytes"] == 2 * 2**20
    assert not list(study.root.glob(".lab/out/*/*/weights"))
    monkeypatch.setattr("nightlab.trials.disks.free", lambda p: 0 if p.name == "out" else 2**40)
    assert "0 MB of disk is free for .lab/out" in study.lab("status").out
    assert "The night would pause there" in study.lab("check", code=1).out


def test_secrets_are_ignored_on_every_branch(tmp_path):
    study = Study(tmp_path, make=False)
    study.write("train.py", "")
    study.git("init", "--quiet", "--initial-branch=main")
    study.git("add", ".")
    study.git("commit", "--quiet", "--message=Train")
    study.lab("new", ".")
    study.write(".env", "TOKEN=made-up")
    study.write(".lab/log", "")
    study.git("switch", "--quiet", "main")
    study.git("add", "--all")
    assert study.git("status", "--porcelain") == ""


def with_a_colleague(study):
    """Gives a function by which they push a commit of their own."""
    study.git("clone", "--quiet", "--bare", ".", "../remote")
    study.git("remote", "add", "origin", "../remote")
    study.git("push", "--quiet", "--set-upstream", "origin", "main")
    study.git("clone", "--quiet", "../remote", "../theirs")

    def push():
        study.git("-C", "../theirs", "commit", "--quiet", "--allow-empty", "--message=Theirs")
        study.git("-C", "../theirs", "push", "--quiet")

    return push


def fresh_clone(study):
    study.git("clone", "--quiet", "--no-local", ".", "../fresh")
    return Study(study.root.parent / "fresh", make=False)


@pytest.mark.slow
def test_a_commit_that_a_rebase_dropped_as_it_began_is_put_back(started):
    started.walk_to("build")
    before = started.git("rev-parse", "HEAD")
    started.lab("run", "smoke")
    events, dropped = started.events(), started.git("rev-parse", "HEAD")
    # The rebase reads the branch, the lab moves it, and the abort sets it back.
    started.git("reset", "--quiet", "--hard", before)
    subprocess.run(["git", "rebase", "--exec=false", "HEAD~"], cwd=started.root, check=False)
    started.git("update-ref", "refs/heads/main", dropped)
    started.git("rebase", "--abort")
    assert started.events() != events
    assert "put back" in started.lab("status").err
    assert started.events() == events
    started.clone().lab("verify")


def test_a_rewritten_file_comes_back_from_an_autostash_with_its_event(started):
    record = Record(started.root)
    for text, batched in (("open", False), ("closed", True)):
        with record.transaction(batched=batched) as tx:
            tx.write("runs/r001/config.txt", text)
            tx.emit(text, Noted.from_json({}))
    started.git("stash", "push", "--quiet", "--message=autostash")
    assert started.read("runs/r001/config.txt") == "open"
    assert "put back" in started.lab("status").err
    assert started.read("runs/r001/config.txt") == "closed"
    started.clone().lab("verify")


def test_a_rebased_seal_still_verifies_in_a_clone(started):
    push = with_a_colleague(started)
    started.walk_to("decide")
    push()
    started.git("pull", "--quiet", "--rebase")
    assert "It is attached again" in started.lab("status").err
    assert "attached" not in started.lab("status").err
    fresh_clone(started).lab("verify")


@pytest.mark.slow
def test_pulls_in_the_middle_of_a_run_lose_nothing(study):
    slow_arms(study, 0.05, treatment=0.62).lab("init")
    push, pull = with_a_colleague(study), ["git", "pull", "--quiet", "--rebase", "--autostash"]
    study.walk_to("execute")
    for unit in range(3):
        push()
        with waiting.running(study, "loop") as loop:
            waiting.event(study, "trial.done", purpose="first", unit=unit)
            subprocess.run(pull, cwd=study.root, check=False)
            study.lab("stop", code=None)
            loop.communicate()
        if (rebase := study / ".git/rebase-merge").exists():
            study.git("rebase", "--abort" if (rebase / "head-name").exists() else "--quit")
        study.lab("status")
    study.lab("loop")
    assert is_supported(study)
    fresh_clone(study).lab("verify")


def test_the_feed_is_never_made_anew_under_git(started):
    record, kept = Record(started.root), started.read("events.jsonl")
    (started / "events.jsonl").unlink()
    with pytest.raises(Exception, match="changed under the lab"):
        record.feed.append(b"{}\n", len(kept))
    assert not (started / "events.jsonl").exists()


def test_events_that_git_took_away_before_their_commit_are_put_back(started):
    record = Record(started.root)
    record.commit("Nothing")
    with record.transaction(batched=True) as tx:
        tx.emit("not yet committed", Noted.from_json({}))
    started.git("reset", "--quiet", "--hard")
    assert "They are put back" in note(started, "later").err
    assert notes(started) == ["not yet committed", "later"]
    started.clone().lab("verify")


@pytest.mark.slow
def test_lfs_and_global_ignores_leave_the_record_plain_and_whole(study):
    if not shutil.which("git-lfs"):
        backends.missing("It needs git-lfs.")
    study.write(Path.home() / ".config/git/ignore", ".claude/\n*.json\n")
    study.git("lfs", "install")
    study.git("lfs", "track", "*.jsonl")
    study.walk_to("decide")
    assert study.git("show", "HEAD:events.jsonl").startswith('{"format"')
    clone = fresh_clone(study)
    clone.lab("validate")
    clone.lab("verify")
    assert (clone / ".claude/loop.conf").exists()


@pytest.mark.slow
def test_a_switch_of_branch_is_named(study):
    slow_arms(study).lab("init")
    study.git("branch", "older")
    with waiting.running(study, "loop") as loop:
        in_a_sealed_trial(study)
        waiting.until(
            lambda: not subprocess.call(["git", "switch", "-qf", "older"], cwd=study.root)
        )
        assert "The branch changed from main to older" in loop.communicate()[0]
    study.git("switch", "--quiet", "--force", "main")
    study.lab("loop")
    assert is_supported(study)


@pytest.mark.slow
def test_a_moved_folder_is_named(study):
    with waiting.running(slow_arms(study), "loop") as loop:
        in_a_sealed_trial(study)
        moved = Study(study.root.rename(study.root.with_name("moved")), make=False)
        assert "was moved or deleted while the lab ran" in loop.communicate()[0]
    moved.lab("loop")
    assert is_supported(moved)


def test_an_edit_after_the_seal_is_said_not_to_have_run(study):
    study.walk_to("execute").write("code/score.sh", "exit 1")
    assert "without the later edits to code/score.sh" in study.lab("run", "sealed").err

"""A real driver, and what can befall it."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import pytest

from nightlab.contract.events.logged import Noted
from nightlab.machine.running import jobs
from nightlab.machine.study.lab import Host, Lab
from nightlab.machine.workflow import phases
from nightlab.record.git import Git, RecordError
from nightlab.record.store import Record
from support.faults import assert_sound, note, notes, wait_for
from support.study import LAB, REPOSITORY, SCORE_SCRIPT, protocol

pytestmark = pytest.mark.slow


@pytest.fixture
def sealed(study, tmp_path):
    """A project in its execute phase. While `hold` exists, a trial says so and waits."""
    study.signals = tmp_path / "signals"
    study.signals.mkdir()
    wait = f'while [ -e "{study.signals}/hold" ]; do touch "{study.signals}/held"; sleep 0.05; done'
    study.write("code/score.sh", f'{wait}\nset -e\ntouch "$LAB_OUT/output"\n{SCORE_SCRIPT}')
    study.write("PROTOCOL.md", protocol(trial={"write": [str(study.signals)]}))
    return study.walk_to("execute")


@contextmanager
def in_mid_trial(study, **options):
    (study.signals / "hold").touch()
    with study.spawn("loop", **options) as driver:
        try:
            wait_for(lambda: (study.signals / "held").exists() or driver.poll() is not None)
            assert driver.poll() is None, driver.stdout.read()
            yield driver
        finally:
            (study.signals / "hold").unlink()
            driver.said = driver.communicate()[0]


def assert_concluded_once(study):
    assert study.state["status"] == "concluded"
    assert study.last("run.done")["verdicts"] == {"H1": "GO"}
    assert len(study.events("run.sealed")) == len(study.events("units.drawn")) == 1
    done = [event["data"] for event in study.events("trial.done")]
    counted = [each for each in done if each["purpose"] != "smoke" and each["status"] != "infra"]
    assert set(Counter((each["arm"], each["seed"]) for each in counted).values()) == {1}
    assert {each["status"] for each in counted} == {"ok"}
    assert_sound(study)


def test_after_a_kill_the_loop_carries_on_here_and_in_a_clone(sealed, tmp_path_factory):
    temp = tmp_path_factory.mktemp("t")
    environment = {**os.environ, "TMPDIR": str(temp)}
    with in_mid_trial(sealed, env=environment) as driver:
        driver.kill()
    assert list(temp.iterdir())
    clone = sealed.clone()
    shutil.rmtree(sealed / ".lab")
    said = sealed.spawn("loop", env=environment).communicate()[0]
    assert not list(temp.iterdir()), said
    assert sum(bool(event["data"].get("interrupted")) for event in sealed.events("trial.done")) == 1
    clone.lab("loop")
    for study in (sealed, clone):
        assert_concluded_once(study)
    assert clone.read("runs/r001/units.json") == sealed.read("runs/r001/units.json")


def test_a_running_loop_outlives_its_caches_and_turns_a_second_driver_away(sealed):
    with in_mid_trial(sealed) as driver:
        shutil.rmtree(sealed / ".lab")
        (sealed / "state.json").unlink()
        sealed.write("LEDGER.md", "mine")
        assert "already running" in sealed.lab("loop", code=1).err
        note(sealed)
    assert driver.returncode == 0, driver.said
    assert notes(sealed) == ["a note"]
    assert_concluded_once(sealed)


def test_a_merge_begun_while_trials_run_stops_the_loop_until_it_is_over(sealed):
    sealed.git("switch", "--quiet", "--create", "other")
    sealed.git("commit", "--quiet", "--allow-empty", "--message", "Mine")
    sealed.git("switch", "--quiet", "main")
    with in_mid_trial(sealed) as driver:
        sealed.git("merge", "--quiet", "--no-ff", "--no-commit", "other")
    assert driver.returncode == 1
    assert "git merge --abort" in driver.said
    sealed.git("merge", "--abort")
    sealed.lab("loop")
    assert_concluded_once(sealed)


def test_a_killed_sessions_work_is_kept_and_the_session_closed(study):
    study.agent(build="echo '# mine' >>code/score.sh; touch drafts/ready; sleep 300")
    with study.spawn("loop") as driver:
        wait_for(lambda: (study / "drafts/ready").exists() or driver.poll() is not None)
        driver.kill()
    note(study)
    assert study.last("session.end")["status"] == "interrupted"
    assert study.last("code.changed")["paths"] == ["code/score.sh"]
    assert study.clone().read("code/score.sh").endswith("# mine\n")
    assert_sound(study)


def test_what_a_killed_session_committed_with_no_sandbox_is_put_on_record(study):
    study.conf(isolation="audited", sandbox="process")
    commit = "git -c user.name=A -c user.email=a@example.invalid commit -qm Mine helper.sh"
    study.agent(
        build=f"touch helper.sh; git add helper.sh; {commit}; touch drafts/ready; sleep 300"
    )
    with study.spawn("loop") as driver:
        wait_for(lambda: (study / "drafts/ready").exists() or driver.poll() is not None)
        driver.kill()
    note(study)
    changed = study.last("code.changed")
    assert (changed["paths"], changed["outside"]) == (["helper.sh"], True)


def test_no_sealed_trial_runs_until_git_holds_the_seal(study):
    study.walk_to("pilot")
    lock, host = study / ".git/index.lock", Host(Record(study.root))
    lock.touch()
    os.utime(lock, (0, 0))
    with pytest.raises(RecordError, match="is in the way"):
        seal_and_run(Lab(host, "owner"))
    assert {event["data"]["purpose"] for event in study.events("trial.launch")} == {"smoke"}
    lock.unlink()
    study.lab("loop")
    assert_concluded_once(study)


def seal_and_run(lab):
    phases.move(lab, "execute")
    jobs.request(lab, "sealed")
    jobs.run_waiting(lab)


def test_a_failed_push_does_not_stop_the_night(sealed, tmp_path):
    sealed.git("remote", "add", "origin", str(tmp_path / "no such repository"))
    sealed.conf(push="true")
    sealed.git("commit", "--quiet", "--all", "--message", "Push")
    assert "Not pushed" in sealed.lab("loop").err
    assert_concluded_once(sealed)


FULL_DISK = """
mount -t tmpfs -o size=8m small "$SMALL" && cp -a "$PROJECT/." "$SMALL" && cd "$SMALL" || exit 9
for room in 0 16 40 100 400; do
    cat /dev/zero >.git/filler 2>/dev/null; truncate -s "-${room}K" .git/filler
    "$@" log note --msg "room $room" >/dev/null && echo "acknowledged: room $room"
    : >"$SMALL.log"; "$@" loop >>"$SMALL.log" 2>&1 & loop=$!
    until grep -q "Paused\\|^lab: \\|Concluded" "$SMALL.log"; do sleep 0.1; done
    kill $loop 2>/dev/null; wait $loop; echo "exit: $?"; cat "$SMALL.log" >&2
done
rm .git/filler; "$@" loop && cp -a . "$PROJECT"
"""


def test_a_loop_that_is_stopped_on_a_full_disk_loses_nothing(sealed, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.call([*private, f"mount -t tmpfs t '{small}'"]):
        pytest.skip("needs a mount namespace")
    sealed.conf(min_free_disk_mb=0)
    sealed.git("commit", "--quiet", "--all", "--message", "Never pause")
    environment = {**os.environ, "SMALL": str(small), "PROJECT": str(sealed.root)}
    argv = [*private, FULL_DISK, "sh", *LAB]
    done = subprocess.run(argv, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Free some space" in done.stderr
    assert "Paused" in done.stderr
    assert "exit: 3" not in done.stdout, done.stderr
    said = [line.partition("acknowledged: ")[2] for line in done.stdout.splitlines()]
    own = [each for each in notes(sealed) if each.startswith("room ")]
    assert own == list(filter(None, said)) != []
    assert_concluded_once(sealed)


def test_a_short_fault_sweep_finds_nothing():
    argv = [sys.executable, REPOSITORY / "benchmarks/fault_sweep.py", "--faults=8", "--writers=2"]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| faults | 8 |" in done.stdout


@pytest.mark.parametrize("comes_back", ["by git", "by the lab"])
def test_a_commit_of_files_that_git_had_just_stashed_is_made_again(started, comes_back):
    record, commit = Record(started.root), Git.commit

    def record_evidence(text):
        with record.transaction() as tx:
            tx.write("runs/evidence.md", text)
            tx.emit(text, Noted())

    def commit_during_a_pull(git, *arguments):
        started.git("stash", "push", "--message=autostash", "events.jsonl", "runs/evidence.md")
        return commit(git, *arguments)

    record_evidence("Old.")
    with mock.patch.object(Git, "commit", commit_during_a_pull):
        record_evidence("New.")
    if comes_back == "by git":
        started.git("restore", "--source=stash", "events.jsonl", "runs/evidence.md")
    started.lab("status")
    clone = started.clone()
    assert clone.read("runs/evidence.md") == "New."
    clone.lab("verify")


def test_a_ledger_that_was_committed_without_its_rows_is_rebuilt_once_deleted(started):
    started.walk_to("build")
    empty, commit = started.read("LEDGER.md"), Git.commit

    def commit_during_a_pull(git, *arguments):
        started.write("LEDGER.md", empty)
        return commit(git, *arguments)

    with mock.patch.object(Git, "commit", commit_during_a_pull):
        started.lab("run", "smoke")
    assert "Delete it" in started.lab("verify", code=1).err
    (started / "LEDGER.md").unlink()
    started.lab("status")
    started.clone().lab("verify")

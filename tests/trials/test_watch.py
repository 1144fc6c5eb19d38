import json
import os
import shlex
import signal
import sys
import threading
from contextlib import suppress

import psutil
import pytest

from nightlab.sandbox import backends
from nightlab.sandbox.base import Launch
from nightlab.sandbox.process import Process
from nightlab.trials import watch_supervisor, watches
from support.waiting import until

KEY = "sk-ant-0123456789abcdefXYZ"
UNTIL_TOLD = "echo ready; until [ -e drafts/go ]; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def _no_watch_outlives_its_test(study):
    yield
    for watch in watches.running(study.root):
        watches.ask_to_stop(study.root, watch, "the test is over")


def start(study, script, *flags):
    flags = flags or ("--op", "fetch", "--budget-min", 5)
    return study.lab("watch", "start", *flags, "--", "sh", "-c", script).out.strip()


def ended(study):
    until(lambda: not watches.running(study.root))
    return study.lab("watch", "list", "--json").json[-1]


def log_of(study, watch):
    return study.read(f".lab/watch/{watch}.log")


def supervise(root, script, *, budget_min=5, stall_min=None, pattern=""):
    """The supervisor alone, with `true` to report to. Returns the watch as it ended."""
    watch = watches.Watch("w1", "op", None, script, "owner", None, 0, budget_min, stall_min, None)
    log, launch = watches.claim(root, watch), Launch(["sh", "-c", script], root, os.environ)
    supervisor = watch_supervisor.Supervisor(root, watch, log, pattern, threading.Event())
    supervisor.run(Process(), launch, watch_supervisor.Reporter(["true"], os.environ))
    return watches.find(root, "w1")


@pytest.mark.parametrize(
    ("script", "limits", "state", "reason"),
    [
        ("true", {}, "done", ""),
        ("exit 3", {}, "failed", "exit code 3"),
        ("sleep 100", {"budget_min": 0.002}, "killed", "passed its budget"),
        ("sleep 100", {"stall_min": 0.002}, "killed", "stalled"),
        ("printf n; sleep 0.1; echo an; sleep 100", {"pattern": "^nan$"}, "killed", ": nan"),
        ("printf 'CUDA error' >&2", {"pattern": "CUDA"}, "killed", "CUDA error"),
    ],
)
def test_how_a_watch_ends(tmp_path, script, limits, state, reason):
    watch = supervise(tmp_path, script, **limits)
    assert watch.state == state
    assert reason in watch.reason


@pytest.mark.slow
@pytest.mark.parametrize("busy", ["pass", "print(flush=True); time.sleep(0.3)"])
def test_either_cpu_use_or_output_means_no_stall(tmp_path, busy):
    program = f"import time\nend = time.time() + 5\nwhile time.time() < end: {busy}"
    script = shlex.join([sys.executable, "-S", "-c", program])
    assert supervise(tmp_path, script, stall_min=0.05).state == "done"


def test_term_comes_first_and_kill_after_the_grace(tmp_path, monkeypatch):
    assert watch_supervisor.GRACE_SECONDS == 30
    monkeypatch.setattr(watch_supervisor, "GRACE_SECONDS", 1.5)
    script = "trap 'echo saving' TERM; echo ready; while :; do sleep 0.05; done"
    watch = supervise(tmp_path, script, pattern="ready")
    assert (watch.state, "saving" in (tmp_path / watch.log).read_text()) == ("killed", True)


def test_a_log_is_redacted_across_writes_and_keeps_its_two_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(watch_supervisor, "MAX_LOG_BYTES", 400_000)
    script = f"printf {KEY[:6]}; sleep 0.1; echo {KEY[6:]}; seq 200000; echo last"
    log = (tmp_path / supervise(tmp_path, script).log).read_text()
    assert log.startswith("[REDACTED]\n1\n")
    assert log.endswith("200000\nlast\n")
    assert len(log) < 500_000


@pytest.mark.slow
def test_the_command_arrives_word_for_word(started):
    words = ["--", "a b", "$HOME", "", "--op"]
    started.lab("watch", "start", "--op=x", "--budget-min=5", "--", "printf", "[%s]", *words)
    assert log_of(started, ended(started)["id"]) == "".join(f"[{word}]" for word in words)


def test_bad_input_starts_nothing(study):
    trial = study.walk_to("build").lab("trial", "new", "x").out.strip()
    for words, flags in (
        ("needs a budget", ["--op", "x"]),
        ("needs a budget", ["--trial", trial]),
        ("no trial", ["--trial", "absent", "--budget-min=1"]),
        ("--op: is empty", ["--op", "", "--budget-min=1"]),
        ("--kill-regex: is not", ["--op", "x", "--budget-min=1", "--kill-regex", "("]),
    ):
        assert words in study.refused("watch", "start", *flags, "--", "true")
    for budget in ("0", "nan", "inf", "1h"):
        study.lab("watch", "start", "--op=x", f"--budget-min={budget}", "--", "true", code=2)
    assert "no watch" in study.refused("watch", "close", "../../state")
    assert study.lab("watch", "list", "--json").json == []


@pytest.mark.slow
def test_the_owners_watch_from_start_to_close(started):
    def ask(flag):
        return started.lab("watch", "check", flag).out.strip()

    prints = {ask("--fingerprint")}
    watch = start(started, f"echo {KEY}; {UNTIL_TOLD}")
    assert ask("--counts") == "live=1 pending=0"
    assert 0 < int(ask("--next-deadline")) <= 300
    prints.add(ask("--fingerprint"))
    assert "is running" in started.refused("watch", "close", watch)
    assert "owner started" in started.refused("watch", "kill", watch, "--reason=r", role="phase")

    started.write("drafts/go", "")
    assert ended(started)["state"] == "done"
    assert (ask("--counts"), ask("--next-deadline")) == ("live=0 pending=1", "")
    prints.add(ask("--fingerprint"))
    assert "owner started" in started.refused("watch", "close", watch, role="phase")
    started.lab("watch", "close", watch)
    assert ask("--counts") == "live=0 pending=0"
    assert len({*prints, ask("--fingerprint")}) == 4
    assert [note["data"]["state"] for note in started.events("note")] == ["running", "done", "done"]
    assert not any(KEY in path.read_text() for path in (started / ".lab/watch").iterdir())


@pytest.mark.slow
def test_a_killed_trial_is_closed_with_a_stub_and_its_output(study):
    config = json.dumps({"kill": {"max_wall_clock_hours": 2}})
    trial = study.walk_to("build").lab("trial", "new", "x", "--config", config).out.strip()
    study.write(f"{trial}/summary.md", "So far, so good.\n")
    watch = start(study, UNTIL_TOLD, "--trial", trial)
    until(lambda: "ready" in log_of(study, watch))
    assert "is running" in study.refused("trial", "done", trial)
    assert "was killed: wrong data" in study.lab("watch", "kill", watch, "--reason=wrong data").out
    assert study.last("kill")["reason"] == "wrong data"
    assert (study.state["active_trials"], study.last("note")["budget_min"]) == ([], 120)
    summary = study.read(f"{trial}/summary.md")
    assert summary.startswith("So far, so good.")
    assert "was killed: wrong data" in summary
    assert study.git("show", f"HEAD:{trial}/console.log").startswith("ready")
    study.lab("verify")


@pytest.mark.slow
def test_a_dead_supervisor_does_not_show_as_running(started):
    watch = start(started, "echo $$; exec sleep 100")
    command = psutil.Process(int(until(lambda: log_of(started, watch))))
    supervisor = command.parent().parent()
    assert watch in supervisor.cmdline()
    supervisor.kill()
    assert (ended(started)["state"], "died" in ended(started)["reason"]) == ("failed", True)
    with suppress(psutil.NoSuchProcess):
        until(lambda: command.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.slow
def test_under_a_loop_it_is_still_the_owners_and_the_loop_waits(started, monkeypatch):
    started.conf(watch_poll_sec=0.05)
    started.lab("gate", "request", "--type=question", "--question=Ready?")
    with started.spawn("loop", "--wait", "--max-iterations", 1) as loop:
        try:
            assert any("Waiting for your answer" in line for line in loop.stdout)
            monkeypatch.setenv("ONLY_THE_OWNERS", "mine")
            watch = start(started, f"echo $ONLY_THE_OWNERS $PWD; {UNTIL_TOLD}")
            started.lab("gate", "resolve", "--approve")
            assert any("The loop waits" in line for line in loop.stdout)
            started.write("drafts/go", "")
            loop.communicate()
        finally:
            loop.kill()
    assert log_of(started, watch).startswith(f"mine {started.root}\n")
    order = [event["type"] for event in started.events("note", "session.start")]
    assert order == ["note", "note", "session.start"]


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["enforced", "audited"])
def test_a_sessions_watch_sees_what_it_sees_and_a_fresh_session_is_told(study, isolation):
    if isolation == "enforced" and (obstacle := backends.why_not("bubblewrap")):
        pytest.skip(obstacle)
    study.walk_to("build").conf(isolation=isolation, max_no_progress=1)
    study.agent(
        build="""
        if [ -e drafts/fetched ]; then cat >drafts/told; exit; fi
        lab watch start --op fetch --budget-min 5 -- \\
            sh -c 'sleep 1; echo forged >PROTOCOL.md; cat .env >drafts/fetched; exit 4'
        """
    )
    study.write(".env", "LAB_SKEPTIC_KEY=for-the-lab-alone\n")
    protocol = study.read("PROTOCOL.md")
    study.lab("loop", "--max-iterations", 2)
    assert study.read("PROTOCOL.md") == protocol
    assert ("for-the-lab-alone" in study.read("drafts/fetched")) == (isolation == "audited")
    assert len(study.events("audit.found")) == (isolation == "audited")
    assert "(fetch) failed: exit code 4. Read .lab/watch/" in study.read("drafts/told")
    order = [event["type"] for event in study.events("note", "session.end", "phase.held")]
    assert order[:5] == ["note", "note", "session.end", "phase.held", "session.end"]
    assert study.state["phase"] == "pilot"


@pytest.mark.slow
def test_a_session_kills_its_own_watch_and_a_stopped_loop_kills_the_rest(study):
    study.walk_to("build").agent(
        build="""
        trial=$(lab trial new exp01 --seed 1)
        watch=$(lab watch start --trial "$trial" --budget-min 5 -- sleep 300)
        lab watch kill "$watch" --reason "a typo"
        lab watch close "$watch"
        lab watch start --op long --budget-min 5 -- sleep 300
        touch drafts/started
        """
    )
    with study.spawn("loop") as loop:
        until(lambda: (study / "drafts/started").exists() or loop.poll() is not None)
        loop.send_signal(signal.SIGTERM)
        said, _ = loop.communicate()
    reasons = [watch["reason"] for watch in study.lab("watch", "list", "--json").json]
    assert reasons == ["a typo", "the lab was interrupted"], said
    assert study.last("kill")["reason"] == "a typo"
    study.lab("verify")

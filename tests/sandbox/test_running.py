"""What every back end does alike."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from nightlab.sandbox.base import Halt, Limits, Mount

MIB = 2**20


def test_streams_and_exit_code_come_back(sh):
    ran = sh("echo out; echo err >&2; exit 3")
    assert (ran.ending, ran.out, ran.text("stderr")) == (("exited", 3), "out\n", "err\n")


@pytest.mark.parametrize(
    ("script", "code"),
    [("exit 1", 1), ("exit 125", 125), ("kill -KILL $$", 137), ("kill -TERM $$", 143)],
)
def test_codes_that_a_sandbox_might_use_are_the_commands_own(sh, script, code):
    ran = sh(script)
    assert (ran.ending, ran.chunks) == (("exited", code), [])


def test_a_command_that_signals_its_group_does_not_break_the_sandbox(sh):
    assert sh("trap 'exit 5' TERM; kill 0").ending == ("exited", 5)


def test_a_missing_program_is_the_commands_fault(sh):
    ran = sh.run(["no-such-program"])
    assert ran.ending == ("exited", 127)
    assert "no-such-program" in ran.text("stderr")


def test_arguments_arrive_unchanged(sh):
    words = ["", "two words", "$HOME `id`", "--help", "a\nb", "é'\""]
    assert sh('printf "%s|" "$@"', *words).out == "".join(f"{word}|" for word in words)


def test_the_environment_is_the_launchs_alone(sh, monkeypatch):
    monkeypatch.setenv("OWNERS_SECRET", "x")
    ran = sh('echo "$GIVEN|${OWNERS_SECRET-unset}"', env={"GIVEN": "a b\n=c"})
    assert ran.out == "a b\n=c|unset\n"


def test_the_environment_is_on_no_command_line(sh):
    lines = []

    def look(stream, chunk):
        lines.extend(" ".join(p.info["cmdline"] or []) for p in psutil.process_iter(["cmdline"]))

    secret = os.urandom(8).hex()
    sh(
        "echo; sleep 60",
        env={"KEY": secret},
        on_output=look,
        should_stop=lambda _: "seen" if lines else None,
    )
    assert any("echo; sleep 60" in line for line in lines)
    assert not any(secret in line for line in lines)


@pytest.mark.parametrize("size", [0, 3_000_000])
def test_input_reaches_the_command_and_output_comes_in_bounded_chunks(sh, size):
    data = os.urandom(size)
    ran = sh("cat", stdin=data)
    assert b"".join(chunk for _, chunk in ran.chunks) == data
    assert all(0 < len(chunk) <= 65536 for _, chunk in ran.chunks)


@pytest.mark.slow
def test_a_slow_reader_loses_nothing(sh):
    ran = sh("head -c 3000000 /dev/zero; echo end", on_output=lambda _, b: time.sleep(len(b) / 2e6))
    assert (ran.ending, len(ran.out), ran.out[-4:]) == (("exited", 0), 3_000_004, "end\n")


def test_input_may_go_unread(sh):
    assert sh("true", stdin=bytes(MIB)).ending == ("exited", 0)


def test_a_closed_pipe_ends_a_writer_quietly(sh):
    ran = sh("cat /dev/zero | head -c 1 | wc -c")
    assert (ran.out, ran.text("stderr")) == ("1\n", "")


def test_a_command_that_closes_its_output_is_still_waited_for(sh):
    assert sh("exec >&- 2>&-; sleep 0.3; exit 4").ending == ("exited", 4)


def test_output_is_live_and_a_reason_stops_the_command(sh):
    seen, threads = [], set()

    def should_stop(usage):
        threads.add(threading.current_thread())
        return "enough" if seen else None

    ran = sh("echo; sleep 60", on_output=lambda *chunk: seen.append(chunk), should_stop=should_stop)
    assert (ran.ending, ran.exit.detail) == (("stopped", None), "enough")
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("script", ["sleep 60", "cat /dev/zero"])
def test_time_runs_out_however_quiet_or_loud_the_command(sh, script):
    ran = sh(script, limits=Limits(seconds=0.15))
    assert (ran.ending, ran.exit.detail) == (("timeout", None), "passed its limit of 0.15 s")
    assert ran.exit.seconds >= 0.15


def test_grace_lets_a_command_say_its_last_words(sh):
    seen = []
    ran = sh(
        "trap 'sleep 0.1; echo saved; exit 0' TERM; echo ready; sleep 60 & wait",
        grace_seconds=60,
        on_output=lambda *chunk: seen.append(chunk),
        should_stop=lambda _: "enough" if seen else None,
    )
    assert (ran.ending, ran.out) == (("stopped", None), "ready\nsaved\n")
    assert ran.exit.seconds < 60


def test_cpu_time_counts_children_that_have_ended(sh):
    burn = "python3 -c 'import time\nwhile time.process_time() < 0.05: pass'"
    ran = sh(
        f"{burn}; {burn}; ({burn} &); sleep 60",
        limits=Limits(seconds=20),
        should_stop=lambda usage: "spent" if usage.cpu_seconds > 0.115 else None,
    )
    assert ran.exit.detail == "spent"


def test_memory_is_counted_over_the_tree(sh):
    hog = "python3 -c 'import time; x = b\"x\" * 40 * 2**20; time.sleep(1)'"
    ran = sh(f"{hog} & {hog} & {hog} & wait", limits=Limits(memory_bytes=96 * MIB))
    assert (ran.ending, ran.exit.detail) == (("memory", None), "passed its limit of 96 MiB")


def test_pages_shared_by_forks_count_once(sh):
    code = "import os, time; x = b'x' * 40 * 2**20; os.fork(); os.fork(); time.sleep(0.4)"
    assert sh.python(code, limits=Limits(memory_bytes=96 * MIB)).ending == ("exited", 0)


def test_too_many_processes_stop_the_command(sh):
    ran = sh("sleep 60 & sleep 60 & sleep 60 & wait", limits=Limits(processes=3, seconds=20))
    assert (ran.ending, ran.exit.detail) == (("processes", None), "passed its limit of 3 processes")


def test_neither_threads_nor_the_sandboxs_own_processes_count(sh):
    code = "import threading, time\nfor _ in range(8): threading.Timer(0.4, int).start()"
    assert sh.python(code, limits=Limits(processes=1)).ending == ("exited", 0)


def test_the_working_folder_is_what_is_mounted_there(sh, files):
    root = files("project/code/live", "export/code/sealed")
    mounts = [Mount.read(root / "project"), Mount(root / "export", root / "project")]
    assert sh("ls", cwd=root / "project/code", mounts=mounts).out == "sealed\n"


def test_what_it_writes_belongs_to_the_caller(sh, tmp_path):
    sh("echo 1 > made", cwd=tmp_path, mounts=[Mount.write(tmp_path)])
    assert (tmp_path / "made").stat().st_uid == os.getuid()


def test_without_gpus_none_is_visible(sh):
    ran = sh('echo "[${CUDA_VISIBLE_DEVICES-unset}]"', env={"CUDA_VISIBLE_DEVICES": "0"})
    assert ran.out == "[]\n"


def test_a_missing_source_breaks_the_sandbox_and_is_not_made(sh, tmp_path):
    ran = sh("echo ran", mounts=[Mount.write(tmp_path / "typo")])
    assert (ran.ending, ran.out) == (("broken", None), "")
    assert f"{tmp_path}/typo does not exist" in ran.exit.detail
    assert not (tmp_path / "typo").exists()


def test_a_missing_working_folder_breaks_the_sandbox(sh, tmp_path):
    ran = sh("true", cwd=tmp_path / "gone", mounts=[Mount.write(tmp_path)])
    assert ran.ending == ("broken", None)
    assert "gone is not a folder" in ran.exit.detail


def test_a_link_is_never_made_writable(sh, files):
    root = files("state.json")
    (root / "REPORT.md").symlink_to("state.json")
    ran = sh('echo forged > "$1"', root / "REPORT.md", mounts=[Mount.write(root / "REPORT.md")])
    assert ran.ending == ("broken", None)
    assert "symbolic link" in ran.exit.detail
    assert (root / "state.json").read_text() == "state.json\n"


def test_a_nul_is_refused(sh):
    ran = sh("true", env={"A": "one\0two"})
    assert (ran.ending, "NUL" in ran.exit.detail) == (("broken", None), True)


def test_threads_run_at_once_without_mixing(sh, tmp_path):
    script = 'touch "$1"; until [ "$(ls | wc -l)" = 4 ]; do sleep 0.02; done; cat; exit "$1"'
    launch = {"cwd": tmp_path, "mounts": [Mount.write(tmp_path)], "limits": Limits(seconds=30)}
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda n: sh(script, n, stdin=b"%d" % n, **launch), range(4))
    assert [(ran.out, ran.exit.code) for ran in runs] == [(str(n), n) for n in range(4)]


@pytest.mark.filterwarnings("error")
def test_a_launch_leaves_no_descriptor_open(sh):
    sh("true")
    before = psutil.Process().num_fds()
    sh("true", mounts=[Mount.hide(Path("/etc/passwd"))])
    sh("sleep 60", limits=Limits(seconds=0.05))
    assert psutil.Process().num_fds() <= before


def test_a_halt_is_told_from_a_reason_in_the_same_words(shell):
    sh, halt = shell("process"), Halt.INTERRUPTED
    assert sh("sleep 60", should_stop=lambda _: halt).exit.halt is halt
    assert sh("sleep 60", should_stop=lambda _: halt.value).exit.halt is None

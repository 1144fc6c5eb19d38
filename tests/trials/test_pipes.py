"""A crash anywhere in a pipe fails the command, and nothing else about the command changes."""

import shutil
import subprocess
import sys

import pytest

from nightlab.trials.pipes import strict
from support.attempts import attempt

PYTHON = sys.executable
CRASH = "sh -c 'echo 1; exit 3'"


@pytest.fixture(params=["sh", "bash"])
def run(request, tmp_path):
    def running(command):
        argv, env = [shutil.which(request.param), "-c", command], {"HOME": tmp_path}
        done = subprocess.run(
            argv, cwd=tmp_path, env={**env, "PATH": "/usr/bin:/bin"}, capture_output=True, text=True
        )
        return done.returncode, done.stdout

    return running


@pytest.mark.parametrize(
    "command",
    [
        f"{CRASH} | cat",
        f"{CRASH}|cat; echo done",
        f"echo | {CRASH} 2>&1 | tee log | cat",
        f"cd . && X=1 {CRASH} |\n  cat && echo done # a | b",
        f"set -e; (echo; {CRASH}; echo) | cat",
        f"{{ echo; {CRASH}; }} | cat",
        f'for n in 1 2; do echo "$n"; {CRASH}; done | cat',
        f"for n in 1 2; do {CRASH} | cat & done; wait",
        f"if true; then {CRASH} | cat; fi",
        f"case a in b|c) ;; a|d) {CRASH} | cat;; esac",
        f"go() {{ {CRASH} | cat; }}; go",
        f"x=$({CRASH} | cat); echo $x",
        f"exec {CRASH} | cat",
        f"{CRASH} | head -n 5",
        f"{CRASH} | cat || echo failed",
        "sh <<'END' | cat\necho 'a | b'; exit 3\nEND",
        "bash -c '(exit 3) | cat'",
        "X=1 timeout 5 bash -ec '(exit 3) | cat'",
        'sh -c "(echo $HOME; exit 3) | cat"',
    ],
)
def test_a_crash_anywhere_in_a_pipe_fails_the_command(run, command):
    code, printed = run(command)
    assert code == 0
    assert run(strict(command)) == (3, printed)


@pytest.mark.parametrize(
    "command",
    [
        "yes | head -n 2",
        "yes | tee log | head -n 2",
        f"{PYTHON} -c 'while True: print(1)' | head -n 2",
        f"{PYTHON} -uc 'while True: print(1)' | grep -m 1 1",
        "echo a | grep b | wc -l",
        f"{CRASH} | cat || true",
        f"if {CRASH} | grep -q 1; then echo yes; fi",
        f"while {CRASH} | grep -q 2; do :; done; ! {CRASH} | grep -q 2",
        "echo a | (cat; exit 4)",
        "echo a | cat; exit 5",
        'echo "$(echo "a|b" | tr a c)" `echo d | cat` ${x:-e|f} $((1|2)) a\\|b \'|\' | cat',
        "echo a >|log; cat <log | cat # it's",
        "cat <<END | cat\na | b's\nEND\necho \"'\" | cat",
        "echo if case done | while read -r a; do echo $a; done | cat",
        "case a in (a|b) echo 1;; esac | cat",
    ],
)
def test_any_other_pipe_does_what_it_did(run, command):
    assert run(strict(command)) == run(command)


def test_a_command_with_no_pipe_is_left_alone():
    assert strict(command := "a 'b | c' || d # e | f") == command


def test_a_trial_fails_with_its_pipe_unless_it_was_sealed_under_the_first_rules(study):
    command = """sh -c 'echo "score: 1"; kill -9 $$' | tee {out}/log"""
    result = attempt(study, command).result
    assert (result.status, result.note) == ("failed", "exit code 137, at its end or inside a pipe")
    assert attempt(study, command, rules=1).result.scores == {"score": 1}
    assert attempt(study, "yes 'score: 2' | head -n 3").result.scores == {"score": 2}


def test_a_command_that_reads_its_pipes_status_is_left_alone():
    command = "bash -c '(exit 3) | cat; exit ${PIPESTATUS[0]}'"
    assert strict(command) == command

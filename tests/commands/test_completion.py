"""The Tab key, pressed in the real shells."""

import os
import pty
import shutil
import subprocess
from contextlib import suppress

import pytest

from support.study import Study

INTERACTIVE = {
    "bash": (["bash", "--norc", "-i"], "source ./_lab"),
    "zsh": (["zsh", "-fi"], "fpath=($PWD $fpath); autoload -Uz compinit; compinit -uD"),
}
COMPLETED = {
    "lab statu\t--j\t": "status --json",
    "tools/lab gate res\t--ap\t": "gate resolve --approve",
    "lab demo --example mn\t": "demo --example mnist",
    "lab report --html som\t": "report --html some page.html",
}


def prepared(folder, shell):
    """A folder with the shell's script, and a `lab` that notes what it was called with."""
    if not shutil.which(shell):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"There is no {shell} on PATH.")
    place = Study(folder, make=False)
    place.write("_lab", place.lab("completion", shell).out)
    place.write("tools/lab", '#!/bin/sh\necho "$*" >>called\n')
    (place / "tools/lab").chmod(0o755)
    place.write("some page.html", "")
    path = f"{folder / 'tools'}{os.pathsep}{os.environ['PATH']}"
    return place, {"PATH": path, "HOME": str(folder), "TERM": "xterm"}


@pytest.mark.parametrize("shell", INTERACTIVE)
def test_tab_completes_commands_verbs_flags_choices_and_files(tmp_path, shell):
    (place, env), (program, loading) = prepared(tmp_path, shell), INTERACTIVE[shell]
    keyboard, terminal = pty.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(program, cwd=tmp_path, env=env, start_new_session=True, **ends):
        os.close(terminal)
        os.write(keyboard, "\n".join([loading, *COMPLETED, "exit\n"]).encode())
        with suppress(OSError):  # how Linux says that the shell has gone
            while os.read(keyboard, 4096):
                pass
    os.close(keyboard)
    assert place.read("called").splitlines() == list(COMPLETED.values())


def test_fish_offers_the_same(tmp_path):
    _, env = prepared(tmp_path, "fish")
    typed = ["lab statu", "tools/lab gate res", "lab gate resolve --ap", "lab demo --example mn"]
    script = "source ./_lab; for line in $argv; complete --do-complete $line; end"
    program = ["fish", "--no-config", "-c", script, *typed]
    offered = subprocess.check_output(program, cwd=tmp_path, env=env, text=True).splitlines()
    assert [line.partition("\t")[0] for line in offered] == [
        "status", "resolve", "--approve", "mnist",
    ]  # fmt: skip

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.phases import PHASES
from nightlab.protocol import conf
from nightlab.record.dotenv import read_dotenv

REPOSITORY = Path(__file__).parents[2]
SHIPPED = (REPOSITORY / layout.CONF).read_text()


@pytest.fixture
def load(tmp_path):
    (tmp_path / ".claude/prompts").mkdir(parents=True)
    for phase in (*PHASES, "candidate"):
        (tmp_path / layout.prompt(phase)).touch()

    def load(text):
        (tmp_path / layout.CONF).write_bytes(text.encode())
        return conf.load(tmp_path)

    return load


def test_the_shipped_file_shows_the_real_defaults(load):
    shipped = load(SHIPPED)
    assert (shipped.model("init"), shipped.agent_for("init")) == ("opus", "claude")
    assert (shipped.max_turns, shipped.warnings) == (150, [])
    uncommented = load(re.sub(r"(?m)^# (?=\w+=)", "", SHIPPED))
    assert len(uncommented.values) > len(shipped.values)
    assert dataclasses.replace(uncommented, values=shipped.values) == shipped


@pytest.mark.parametrize(
    ("lines", "agent", "model"),
    [
        ("", "claude", "opus"),
        ("candidate=haiku\n", "claude", "haiku"),
        ("agent=builtin\nagent.candidate=claude\n", "claude", "opus"),
        ("agent.build=codex\nbuild=gpt\n", "claude", "sonnet"),
    ],
)
def test_the_proposer_has_the_strong_model_unless_it_is_given_its_own(load, lines, agent, model):
    read = load(SHIPPED + lines)
    assert (read.agent_for("candidate"), read.model("candidate")) == (agent, model)


def test_appended_lines_win(load):
    read = load(
        SHIPPED + "agent=builtin\nagent.build=codex\nbuild=\nmax_turns=0\nbackoff_sec=0.5\n"
    )
    assert [read.agent_for(phase) for phase in ("init", "build")] == ["builtin", "codex"]
    assert (read.model("build"), read.max_turns, read.backoff_sec) == (None, None, 0.5)
    assert read.values["backoff_sec"] == "0.5"


def test_lines_as_people_type_them(load):
    command = """sh -c 'echo "a=b" # c'"""
    read = load(f'\ufeff Agent = "Command" # why\r\n\r\nPUSH=Yes\r\nagent_command={command} \r\n')
    assert (read.agent, read.push, read.agent_command) == ("command", True, command)
    keys = ("agent", "agent.build", "push", "max_failures", "init")
    assert [read.setting(key) for key in keys] == ["command", "command", "true", "3", ""]


@pytest.mark.parametrize(
    ("written", "command"),
    [
        ('"python agent.py -v"', "python agent.py -v"),
        ('"my agent"', '"my agent"'),
        ('"my agent" "-v"', '"my agent" "-v"'),
    ],
)
def test_quotes_round_a_command_go_and_those_round_a_path_stay(load, tmp_path, written, command):
    (tmp_path / "my agent").touch()
    assert load(f"agent=command\nagent_command = {written}").agent_command == command


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_turn=3", "loop.conf:2: `max_turn` is not a known key. Did you mean `max_turns`?"),
        ("push: true", "loop.conf:2: is not a `key=value` line"),
        ("push=maybe", "loop.conf:2: `push` must be true or false"),
        ("backoff_sec=30s", "plain number"),
        ("watch_poll_sec=0", "above 0"),
        ("max_iterations=1.5", "whole number"),
        ("init=--help", "one model's name"),
        ("public_url=lab.example", "starts with http"),
        ("sandbox=podman", "one of auto, process"),
        ("agent.pilot=claude", "no model for the pilot phase"),
        ("agent.pilot=command", "Add `agent_command="),
    ],
)
def test_a_faulty_line_is_named(load, line, message):
    with pytest.raises(LabError, match=re.escape(message)):
        load(f"agent=builtin\n{line}\n")


def test_only_the_builtin_agent_needs_no_prompt(load, tmp_path):
    (tmp_path / layout.prompt("pilot")).unlink()
    assert load("agent=codex\nagent.pilot=builtin").model("init") is None
    with pytest.raises(LabError, match=r"pilot\.md: is missing"):
        load("agent=codex")


def test_warnings(load):
    check_in, wrong_family = load("agent=codex\nsupervise=haiku\ninit=opus").warnings
    assert check_in == ".claude/loop.conf:2: `supervise` is ignored: no model watches a trial."
    assert "`opus` is a Claude model" in wrong_family


def test_dotenv(tmp_path):
    assert read_dotenv(tmp_path) == {}
    (tmp_path / ".env").write_bytes("\ufeffexport A = 'é #1' # note\r\n\r\nB=\r\n".encode())
    assert read_dotenv(tmp_path) == {"A": "é #1", "B": ""}


@pytest.mark.parametrize(
    "line", ["KEY: hunter2", "hunter2", 'KEY="hunter2', "KEY=“hunter2”", "\ufeffKEY=hunter2"]
)
def test_a_faulty_dotenv_line_is_named_and_not_quoted(tmp_path, line):
    (tmp_path / ".env").write_text(f"A=1\n\n{line}\n")
    with pytest.raises(LabError, match=r"^\.env:3: ") as caught:
        read_dotenv(tmp_path)
    assert "hunter2" not in str(caught.value)


def test_dotenv_fills_in_variables_but_not_without_end(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTER", "o")
    (tmp_path / ".env").write_text("A=a\nB=${A}${OUTER}${UNSET:-d}$A")
    assert read_dotenv(tmp_path)["B"] == "aod$A"
    (tmp_path / ".env").write_text("A=a\n" + "A=${A}${A}\n" * 60)
    with pytest.raises(LabError, match=r"\.env:17: passes 64 KB once"):
        read_dotenv(tmp_path)


@pytest.mark.parametrize(("part", "times"), [("A=1\n", 20_000), (" ", 20_000), ("${", 2000)])
def test_a_dotenv_past_its_limits_is_refused(tmp_path, part, times):
    (tmp_path / ".env").write_text("A=a" + part * times)
    with pytest.raises(LabError, match="has more than 64 KB"):
        read_dotenv(tmp_path)


def test_it_imports_only_the_standard_library():
    code = "import nightlab.protocol.conf"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=REPOSITORY / "tools", check=True)

import json
import shlex
import shutil
import subprocess

import pytest

from nightlab import template
from nightlab.machine.study import formats
from support.study import LAB, REPOSITORY, protocol

GOOD = protocol([])


@pytest.mark.parametrize("command", ["init", "loop", "validate"])
@pytest.mark.parametrize(
    ("text", "culprit", "cause"),
    [
        (GOOD.replace("Try a treatment.", "REPLACE-ME"), "REPLACE-ME", "placeholder"),
        (protocol([], criterion="It is better."), "It is better.", "number"),
        (GOOD.replace('kind: "research"', "kind: research: yes"), "kind:", "YAML"),
        (GOOD.replace("autonomy:", "autonomi:"), "autonomi:", "`autonomy`"),
    ],
    ids=["placeholder", "no number", "broken YAML", "unknown key"],
)
def test_a_bad_protocol_gets_one_message_with_its_line(study, command, text, culprit, cause):
    study.write("PROTOCOL.md", text)
    line = next(n for n, each in enumerate(text.splitlines(), 1) if culprit in each)
    (message,) = study.refused(command).splitlines()
    assert message.startswith(f"lab: PROTOCOL.md:{line}: ")
    assert cause in message


def test_a_bad_protocol_in_a_download_does_not_even_make_a_repository(study):
    shutil.rmtree(study / ".git")
    study.write("PROTOCOL.md", (template.ROOT / "PROTOCOL.md").read_text())
    study.refused("init")
    assert not (study / ".git").exists()
    study.write("PROTOCOL.md", GOOD)
    study.lab("init")
    assert "protocol/rev001.md" in study.git("ls-files")


def test_an_unknown_setting_is_named_with_its_line(study):
    study.conf(max_iteratons=3)
    lines = len(study.read(".claude/loop.conf").splitlines())
    assert f".claude/loop.conf:{lines}: " in study.refused("init")


def test_an_oversized_event_is_refused(started):
    data = json.dumps({"text": "x" * 5000})
    assert "4096" in started.refused("log", "note", "--msg", "Big.", "--data", data)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{\n nope", "plan.json:2:"),
        (b"[]", "JSON object"),
        (b"\xff\xfe{", "UTF-8"),
        (b'{"a": NaN}', "nan"),
    ],
)
def test_a_bad_draft_names_its_file(started, content, cause):
    (started / "drafts").mkdir()
    (started / "drafts/plan.json").write_bytes(content)
    assert cause in started.refused("plan", "set", "@drafts/plan.json")


def test_a_missing_draft_names_its_file(started):
    assert "nowhere.json: cannot be read" in started.refused("plan", "set", "@nowhere.json")


def test_a_protocol_that_holds_a_secret_is_never_frozen(study):
    study.write("PROTOCOL.md", GOOD.replace("The rest.", "Use sk-" + "aB3" * 12))
    assert "looks like a key" in study.refused("init")


@pytest.mark.parametrize("path", ["FORMAT.json", "protocol/schemas/event.json"])
def test_drift_fails_validation_until_it_is_synced(started, path):
    started.write(path, started.read(path).replace("140", "280"))
    assert "lab format sync" in started.refused("validate")
    started.lab("format", "sync")
    started.lab("validate")


def test_the_check_in_keys_are_accepted_and_said_to_be_ignored(started):
    started.conf(supervise="haiku", supervise_interval_sec=60)
    assert "`supervise` is ignored" in started.lab("validate").err


def test_this_repositorys_own_format_files_are_current():
    assert list(formats.problems(REPOSITORY)) == []


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_command_does_its_work_with_a_standard_stream_closed(started, closed):
    command = f"{shlex.join(LAB)} log note --msg Hello {closed}"
    done = subprocess.run(["sh", "-c", command], cwd=started.root, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert started.events()[-1]["msg"] == "Hello"

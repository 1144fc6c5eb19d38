import json
import shlex
import subprocess

import pytest

from nightlab.agents.guard import EDITORS
from nightlab.record.files import MAX_TEXT_BYTES
from support.study import HANDOFF, REPOSITORY, Study

EVENTS = ("session-start", "pre-tool-use", "stop")


def editing(path, tool="Write", **more):
    key = "notebook_path" if tool == "NotebookEdit" else "file_path"
    return json.dumps({"tool_name": tool, "tool_input": {key: str(path), **more}})


def running(command):
    return json.dumps({"tool_name": "Bash", "tool_input": {"command": command}})


def refusal(study, payload):
    return study.lab("hook", "pre-tool-use", stdin=payload, code=2).err


def passes(study, payload, event="pre-tool-use"):
    said = study.lab("hook", event, stdin=payload, code=None)
    return (said.code, said.out, said.err) == (0, "", "")


def test_before_there_is_a_state_the_hooks_do_nothing(study):
    payload = editing(study / "state.json")
    for event in EVENTS:
        assert passes(study, payload, event)
        launcher = [study / "tools/lab", "hook", event]
        done = subprocess.run(launcher, input=payload, capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_settings_send_every_editing_tool_to_the_guard():
    hooks = json.loads((REPOSITORY / ".claude/settings.json").read_text())["hooks"]
    assert set(hooks["PreToolUse"][0]["matcher"].split("|")) == {"Bash", *EDITORS}


def test_the_owners_claude_is_told_where_it_is_and_owes_no_handoff(started):
    assert "in its init phase (running)" in started.lab("hook", "session-start").out
    assert passes(started, "{}", "stop")


def test_the_owners_claude_may_edit_all_but_the_record(started):
    record = ("state.json", "protocol/rev001.md", "runs/r001/trials/t/specs/results.jsonl")
    theirs = ("PROTOCOL.md", "code/a.py", ".claude/loop.conf", "runs/r001/specs/exp01_a.md")
    for tool in EDITORS:
        for path in record:
            assert f"`{path}` would alter the lab's record" in refusal(
                started, editing(started / path, tool)
            )
        assert all(passes(started, editing(started / path, tool)) for path in theirs)


def test_the_owners_claude_may_use_git_but_not_delete_evidence(started):
    assert passes(started, running("git add code && git commit -m 'Add code' && git push"))
    assert "events.jsonl" in refusal(started, running("rm events.jsonl"))


def test_the_guard_holds_after_claude_has_left_the_project(started, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(started.root))
    elsewhere = Study(tmp_path, make=False)
    assert "state.json" in refusal(elsewhere, editing(started / "state.json"))


def test_a_call_that_cannot_be_read_is_refused(started):
    huge = editing(started / "state.json", content="x" * MAX_TEXT_BYTES)
    assert "larger than the limit of 4 MB" in refusal(started, huge)
    assert "not valid JSON" in refusal(started, '{"tool_name": "Wri')


def in_a_build_session(study, script):
    """Runs a script in which `ask NAME EVENT PAYLOAD` calls a hook as Claude Code does."""
    ask = """
    ask() {
        code=0; printf %s "$3" | tools/lab hook "$2" >"drafts/$1.said" 2>&1 || code=$?
        echo $code >"drafts/$1.code"
    }
    """
    study.walk_to("build").agent(build=ask + script)
    study.lab("loop", "--max-iterations", 1)
    return {
        path.stem: (int(path.read_text()), path.with_suffix(".said").read_text())
        for path in study.root.glob("drafts/*.code")
    }


@pytest.mark.slow
def test_a_session_is_briefed_and_held_to_its_own_paths(study):
    payloads = {"commit": running("git commit -am Mine"), "status": running("git status")}
    for tool in EDITORS:
        payloads[f"{tool}-code"] = editing(study / "code/a.py", tool)
        payloads[f"{tool}-protocol"] = editing(study / "PROTOCOL.md", tool)
    asks = [f"ask {name} pre-tool-use {shlex.quote(each)}" for name, each in payloads.items()]
    huge = f'ask huge pre-tool-use "$(head -c {2 * MAX_TEXT_BYTES} /dev/zero | tr "\\0" " ")"'
    said = in_a_build_session(study, "\n".join([*asks, huge, "ask start session-start {}"]))
    for tool in EDITORS:
        assert said[f"{tool}-code"] == (0, "")
        assert said[f"{tool}-protocol"][0] == 2
        assert "not yours to change in this phase" in said[f"{tool}-protocol"][1]
    assert (said["commit"][0], said["huge"][0], said["status"]) == (2, 2, (0, ""))
    assert "Phase: build. Run 1" in said["start"][1]


@pytest.mark.slow
def test_stop_asks_once_for_a_whole_handoff(study):
    said = in_a_build_session(
        study,
        f"""
        lab run smoke
        echo "## Just happened" >HANDOFF.md
        ask partial stop {{}}
        ask again stop '{{"stop_hook_active": true}}'
        printf '\\377' >HANDOFF.md
        ask unreadable stop {{}}
        printf %s {shlex.quote(HANDOFF)} >HANDOFF.md
        ask whole stop {{}}
        """,
    )
    assert said["partial"][0] == said["unreadable"][0] == 2
    assert "lacks: State of the run; Next phase should" in said["partial"][1]
    assert "the trials asked for: smoke" in said["partial"][1]
    assert "not UTF-8" in said["unreadable"][1]
    assert said["again"] == said["whole"] == (0, "")

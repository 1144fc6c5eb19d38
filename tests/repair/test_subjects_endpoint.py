import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from nightlab.contract.errors import LabError
from nightlab.experiments.repair.subjects import model
from nightlab.experiments.repair.subjects.base import Fault, SubjectSpec, Turn
from support import subjects
from support.chat import Chat, completion
from support.loopback import JsonServer
from support.subjects import BUGGY, MADE_UP_KEY, MENDED, conversation, source


def edit(old="    return number\n", new="    return 2 * number\n", path="tiny/sums.py"):
    return f"EDIT {path}\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


def refusal(message, status=400):
    return status, {}, {"error": {"message": message}}


def told(server, request=-1):
    return server.requests[request][1]["messages"][-1]["content"]


@pytest.fixture
def setting(tmp_path):
    return subjects.setting(tmp_path)


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(model, "WAITS", (0.01, 0.01))


def test_a_model_that_makes_no_tool_calls_finds_reads_edits_and_claims(setting):
    replies = ["FIND double", "READ tiny/sums.py 2", f"{edit()}DONE"]
    server = Chat(*map(completion, replies))
    with conversation(server, setting, price={"input": 2, "output": 10}) as agent:
        assert agent.turn("Fix it.") == Turn(True, replies[-1])
    assert source(setting) == MENDED
    assert [told(server, request) for request in range(3)] == [
        "Fix it.",
        "tiny/sums.py:1: def double(number):\ntests/test_sums.py:1: # double",
        "tiny/sums.py, lines 2 to 6 of 6:\n" + BUGGY.partition("\n")[2].rstrip(),
    ]
    meter = setting.meter
    assert [(c.name, c.error) for c in meter.tool_calls] == [
        ("find", ""),
        ("read", ""),
        ("edit", ""),
    ]
    assert [call.reply for call in meter.model_calls] == replies
    assert {(c.model, c.cost_usd, c.estimated) for c in meter.model_calls} == {
        ("qwen3-235b", (11 * 2 + 7 * 10) / 1e6, False)
    }
    assert meter.tokens == 3 * 18
    assert {(body["seed"], body["temperature"]) for _, body in server.requests} == {(7, 0.7)}


@pytest.mark.parametrize(
    "reply",
    [
        f"Here is the fix:\n```\n{edit()}```\n**DONE**",
        edit().replace("EDIT tiny/sums.py\n", "tiny/sums.py\n```python\n") + "```\nDONE.",
        edit(path="`./tiny/sums.py`").replace("\n", "\r\n") + "DONE\r\n",
        edit(new="    return 3\n") + edit(old="    return 3\n").partition("\n")[2] + "DONE",
        edit().replace("EDIT tiny/sums.py\n", "**EDIT tiny/sums.py**\n\nIt must double.\n")
        + "DONE",
        f"<think>\n{edit(new='    pass')}</think>{edit()}DONE",
    ],
)
def test_an_edit_is_understood_as_models_really_write_it(setting, reply):
    with conversation(Chat(completion(reply)), setting) as agent:
        turn = agent.turn("Fix it.")
    assert (turn.claimed, turn.error, source(setting)) == (True, "", MENDED)


def test_an_edit_keeps_line_endings_and_stray_bytes(setting):
    file = setting.workspace / "tiny/sums.py"
    file.write_bytes(b"# caf\xe9\r\n    return number\r\n")
    server = Chat(completion(f"READ tiny/sums.py\n{edit()}"), completion("DONE"))
    with conversation(server, setting) as agent:
        agent.turn("Fix it.")
    assert file.read_bytes() == b"# caf\xe9\r\n    return 2 * number\r\n"


@pytest.mark.parametrize(
    ("command", "mistake"),
    [
        (edit(old="return number\n"), "stand 0 times"),
        (edit(old="\n"), "stand 2 times"),
        (edit(old=""), "needs a SEARCH part"),
        ("EDIT tiny/sums.py", "needs a SEARCH part"),
        (edit(path="conftest.py"), "no file `conftest.py`"),
        ("READ ../outside.txt", "no file `../outside.txt`"),
        ("READ tiny/sums.py 99", "only 6 lines"),
    ],
)
def test_a_mistake_is_told_to_the_model_and_changes_nothing(setting, command, mistake):
    (setting.workspace.parent / "outside.txt").write_text("private")
    server = Chat(completion(command), completion("I am not DONE"))
    with conversation(server, setting) as agent:
        turn = agent.turn("Fix it.")
    assert mistake in told(server)
    assert mistake in setting.meter.tool_calls[0].error
    assert (turn.claimed, source(setting)) == (False, BUGGY)
    assert "no command and no claim" in turn.error


def test_a_later_turn_remembers_and_roles_alternate(setting):
    server = Chat(completion(f"{edit()}DONE"), completion("DONE"))
    with conversation(server, setting) as agent:
        agent.turn("Fix it.")
        agent.turn("Again.")
    roles = [message["role"] for message in server.requests[-1][1]["messages"]]
    assert roles == ["system", "user", "assistant", "user"]
    assert told(server) == "Edited tiny/sums.py.\n\nAgain."


def test_a_turn_that_never_ends_is_the_models_failure(setting):
    with conversation(Chat(*[completion("FIND x")] * 12), setting) as agent:
        assert "all its 12 replies" in agent.turn("Fix it.").error


def test_the_token_cap_shortens_a_reply_and_then_refuses_the_call(tmp_path):
    setting, (_, _, dear) = subjects.setting(tmp_path, tokens=1000), completion("FIND x")
    server = Chat((200, {}, dear | {"usage": {"prompt_tokens": 800, "completion_tokens": 100}}))
    with conversation(server, setting) as agent:
        assert agent.turn("Fix it.") == Turn(False, cut="tokens")
    [(_, body)] = server.requests
    assert 500 < body["max_tokens"] < 900


@pytest.mark.parametrize("cap", ["seconds", "stopped"])
def test_a_silent_endpoint_holds_up_neither_the_cap_nor_a_stop(tmp_path, cap):
    asked, over = threading.Event(), threading.Event()
    setting = subjects.setting(tmp_path, should_stop=lambda: cap == "stopped" and asked.is_set())

    def hang():
        asked.set()
        setting.meter.max_seconds = 0
        over.wait(60)
        return completion("DONE")

    with conversation(Chat(hang), setting) as agent:
        turn = agent.turn("Fix it.")
        over.set()
    assert turn == Turn(False, cut=cap)
    [call] = setting.meter.model_calls
    assert call.estimated
    assert call.input_tokens > 100


def test_usage_and_cost_that_the_endpoint_does_not_give_are_not_zero(setting):
    server = Chat((200, {}, {"choices": [{"message": {"content": "DONE"}}]}))
    with conversation(server, setting) as agent:
        agent.turn("Fix it.")
    [call] = setting.meter.model_calls
    assert (call.estimated, call.cost_usd, call.model, call.output_tokens) == (True, None, None, 1)


def test_backing_off_is_recorded_and_is_not_the_models_time(setting):
    server = Chat(refusal("", 429), refusal("", 503), completion("DONE"))
    with conversation(server, setting) as agent:
        assert agent.turn("Fix it.").claimed
    assert [call.error[-4:] for call in setting.meter.model_calls] == ["429.", "503.", ""]
    assert setting.meter.excused >= 0.02


@pytest.mark.parametrize(
    ("answers", "error", "cause"),
    [
        ([refusal("", 429)] * 3, Fault, "status 429"),
        ([refusal("The provider is down", 200)], Fault, "provider is down"),
        ([(200, {}, {"choices": []})], Fault, "not whole"),
        ([refusal(f"Bad key {MADE_UP_KEY}", 401)], LabError, "Check the key"),
        ([refusal("", 404)], LabError, "model's name"),
        ([refusal(f"No temperature for {MADE_UP_KEY}")], LabError, "first request.*No temperature"),
    ],
)
def test_what_is_not_the_models_failure_is_raised(setting, monkeypatch, answers, error, cause):
    monkeypatch.setenv("KEY", MADE_UP_KEY)
    with (
        conversation(Chat(*answers), setting, key="KEY") as agent,
        pytest.raises(error, match=cause) as caught,
    ):
        agent.turn("Fix it.")
    assert len(setting.meter.model_calls) == len(answers)
    assert MADE_UP_KEY not in f"{caught.value}{setting.meter}"


@pytest.mark.parametrize(
    "answers",
    [[refusal("exceeds the available context size")], [completion("FIND x"), refusal("Filtered")]],
)
def test_a_conversation_that_the_endpoint_will_not_take_is_the_models_failure(setting, answers):
    with conversation(Chat(*answers), setting) as agent:
        assert "refused the conversation" in agent.turn("Fix it.").error


def test_the_address_and_the_key_come_from_variables(monkeypatch):
    def canary():
        return subjects.subject(server, url="$WHERE/v1/", key="KEY").canary()

    (Path.home() / ".env").write_text(f"KEY={MADE_UP_KEY}\n")
    with Chat(completion("Hi"), completion("Hi")) as server:
        with pytest.raises(LabError, match="needs WHERE, which is not set"):
            canary()
        for mistyped in (server.url.removeprefix("http://"), "http://[::1:11434"):
            monkeypatch.setenv("WHERE", mistyped)
            with pytest.raises(LabError, match="whole address"):
                canary()
        monkeypatch.setenv("WHERE", server.url)
        assert canary()
    assert server.requests[0][0]["Authorization"] == f"Bearer {MADE_UP_KEY}"


def test_the_canary_tells_models_apart_and_says_when_it_cannot():
    replies = ["Patch", "Patch", "Patch", "Patch", "Fix", "Fix", "Patch", "Fix"]
    with Chat(*map(completion, replies), refusal("No temperature")) as server:
        first, same, other, varying, refused = (subjects.subject(server).canary() for _ in range(5))
    assert first == same != other
    assert other
    assert (varying, refused) == (None, None)
    assert {body["temperature"] for _, body in server.requests} == {0}


class Ollama(JsonServer):
    def __init__(self, fingerprint):
        super().__init__()
        self.fingerprint, self.unloads = fingerprint, []

    def respond(self, path, headers, body):
        if path == "/api/generate":
            self.unloads.append(body)
        return 200, {}, completion("DONE")[2] | {"system_fingerprint": self.fingerprint}


@pytest.mark.parametrize(
    ("fingerprint", "free", "unloads"), [("fp_ollama", 1, 1), ("fp_ollama", 8, 0), ("b1", 1, 0)]
)
def test_ollama_is_unloaded_when_memory_is_short_and_no_trial_needs_it(
    setting, monkeypatch, fingerprint, free, unloads
):
    memory = SimpleNamespace(available=free * 2**30)
    monkeypatch.setattr(model.psutil, "virtual_memory", lambda: memory)
    with Ollama(fingerprint) as server:
        subject = subjects.subject(server)
        with subject.open(setting):
            with subject.open(setting) as agent:
                agent.turn("Fix it.")
            assert not server.unloads
    assert server.unloads == [{"model": "alias", "keep_alive": 0}] * unloads


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"kind": "cli"}, "needs `agent`"),
        ({"kind": "cli", "agent": "command"}, "needs `command`"),
        ({"kind": "openhands"}, "needs `server`"),
        ({"agent": "claude"}, "goes only with `kind: cli`"),
    ],
)
def test_keys_that_do_not_fit_the_kind_are_refused(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        SubjectSpec(model="alias", url="$WHERE", **keys)

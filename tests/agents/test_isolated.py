"""Each agent inside the lab's own bubblewrap, with the project read-only and a socket to reach."""

import socket
import sys
from pathlib import Path

import pytest

from nightlab.agents import registry
from nightlab.sandbox import backends
from nightlab.sandbox.base import Launch, Limits, Mount
from support import messages_api, responses_api
from support.agent_clis import claude_env, codex_env
from support.loopback import loopback_only, unavailable

pytestmark = pytest.mark.slow

GREET = "import socket; s = socket.socket(socket.AF_UNIX); s.connect('/run/lab/s'); s.send(b'hi')"
WORK = f'touch code/made; touch outside; {sys.executable} -c "{GREET}"'


@pytest.fixture
def run(make_request, project, home, tmp_path_factory):
    if reason := backends.why_not("bubblewrap"):
        unavailable(reason)
    sockets = tmp_path_factory.mktemp("s")

    def run(name, **changes):
        request = make_request(isolated=True, **changes)
        conversation = registry.get(name).start(request)
        invocation, output = conversation.invocation, {"stdout": b"", "stderr": b""}
        mounts = [Mount.read(project), Mount.write(project / "code"), Mount.write(home)]
        mounts += [Mount(sockets, Path("/run/lab")), *map(Mount.read, invocation.reads)]
        launch = Launch(
            invocation.argv,
            project,
            {**request.env, **invocation.env},
            mounts,
            invocation.stdin.encode(),
            network=True,
            limits=Limits(seconds=60),
        )

        def collect(stream, chunk):
            output[stream] += chunk

        with socket.create_server(str(sockets / "s"), family=socket.AF_UNIX) as lab:
            ended = backends.choose("bubblewrap").run(launch, collect, lambda usage: None)
            assert not any(map(conversation.read, output["stdout"].decode().splitlines()))
            outcome = conversation.finish(ended.code)
            assert outcome.status == "ok", (outcome, output)
            lab.settimeout(1)
            assert lab.accept()[0].recv(2) == b"hi"
        assert (project / "code/made").exists()
        assert not (project / "outside").exists()
        return outcome

    return run


@loopback_only
def test_claude(run, home):
    with messages_api.MessagesApi([messages_api.bash(WORK)]) as api:
        assert run("claude", env=claude_env(api.url, home)).turns == 2


@loopback_only
def test_codex(run, home):
    with responses_api.ResponsesApi([responses_api.bash(WORK)]) as api:
        assert run("codex", env=codex_env(api.url, home), model="asked-for").turns == 2


@loopback_only
def test_a_command_kept_in_the_owners_home(run, tmp_path, monkeypatch):
    (tmp_path / "owner/agents").mkdir(parents=True)
    (tmp_path / "owner/agents/mine.sh").write_text(WORK)
    monkeypatch.setenv("HOME", str(tmp_path / "owner"))
    assert run("command", command="sh ~/agents/mine.sh").turns is None

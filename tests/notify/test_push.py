import subprocess
import sys

import pytest

from support.waiting import until
from support.web import free_port, receiving


@pytest.fixture
def ingest(monkeypatch):
    with receiving() as receiver:
        monkeypatch.setenv("NULLSILVER_INGEST_URL", f"http://{receiver.address}/ingest")
        yield receiver


def test_each_event_is_posted_as_its_line_in_the_feed(study, ingest, monkeypatch):
    monkeypatch.setenv("NULLSILVER_TOKEN", "a-made-up-token")
    study.lab("init")
    study.lab("log", "note", "--msg", "naïve, with a-made-up-token in it")
    lines = (study / "events.jsonl").read_bytes().splitlines()
    until(lambda: len(ingest.posts) == len(lines))
    assert [post.body for post in ingest.posts] == lines
    assert ingest.documents[-1]["msg"] == "naïve, with [REDACTED] in it"
    for post in ingest.posts:
        assert post.headers["Authorization"] == "Bearer a-made-up-token"
        assert post.headers["Content-Type"] == "application/json"


def test_the_address_may_be_in_dotenv_and_needs_no_token(started):
    with receiving() as ingest:
        started.write(".env", f"NULLSILVER_INGEST_URL=http://{ingest.address}\n")
        started.lab("log", "note", "--msg", "Hello")
        assert "Authorization" not in until(lambda: ingest.posts)[0].headers


@pytest.mark.slow
def test_commands_end_while_the_endpoint_hangs_and_their_events_follow_in_order(started, ingest):
    ingest.answering.clear()
    for number in range(4):
        with started.spawn("log", "note", "--msg", number) as command:
            command.communicate()  # returns only once nothing holds the command's output open
        assert command.returncode == 0
    until(lambda: len(ingest.posts) >= 2)  # the first has been given up
    ingest.answering.set()
    until(lambda: len(ingest.posts) == 4)
    assert [event["msg"] for event in ingest.documents] == ["0", "1", "2", "3"]


def test_a_refused_event_is_not_sent_again_and_stops_no_other(started, ingest):
    ingest.statuses.append(500)
    started.lab("log", "note", "--msg", "first")
    started.lab("log", "note", "--msg", "second")
    until(lambda: len(ingest.posts) >= 2)
    assert [event["msg"] for event in ingest.documents] == ["first", "second"]


@pytest.mark.parametrize("url", ["http://127.0.0.1:{port}", "not a url"])
def test_a_dead_endpoint_changes_nothing(started, monkeypatch, url):
    monkeypatch.setenv("NULLSILVER_INGEST_URL", url.format(port=free_port()))
    assert started.lab("log", "note", "--msg", "Hello").err == ""
    assert started.events()[-1]["msg"] == "Hello"


def test_unset_it_loads_no_library_and_starts_no_sender(started):
    script = (
        "import sys; from nightlab import cli; cli.main(['log', 'note', '--msg', 'Hello']); "
        "print({'requests', 'apprise', 'starlette'} & set(sys.modules))"
    )
    out = subprocess.check_output([sys.executable, "-I", "-c", script], cwd=started.root, text=True)
    assert out.endswith("set()\n")
    assert not list((started / ".git/nightlab").glob("*-turn*"))

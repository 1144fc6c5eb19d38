import hashlib
import re
import shlex
import subprocess
from unittest import mock

import pytest

from nightlab.contract.events import FORMAT
from nightlab.contract.events.project import ProjectCreated
from nightlab.record.feed import Feed
from nightlab.record.staging import Staging
from nightlab.record.view import View
from support.faults import assert_sound, killed_at, note
from support.old_project import CLOSED, MODELS, OPEN, old_project
from support.study import experiment, protocol

OLD_RESULTS = f"runs/r001/trials/{CLOSED}/results.jsonl"


@pytest.fixture
def old(tmp_path):
    return old_project(tmp_path / "old", gate=True)


def use_builtin_agent(study):
    study.conf(agent="builtin", check_arms="false")
    study.git("commit", "--quiet", "--all", "--message", "Use the builtin agent")


def test_one_event_holds_the_snapshot_and_the_old_feeds_digest(old):
    feed, before = (old / "events.jsonl").read_bytes(), old.state
    assert "More seeds?" in old.lab("status").out
    old.lab("status")
    [adopted] = old.events("project.adopted")
    assert (old / "events.jsonl").read_bytes().startswith(feed)
    assert adopted["data"]["feed"]["sha256"] == hashlib.sha256(feed).hexdigest()
    assert adopted["prev"] == hashlib.sha256(feed.splitlines()[-1]).hexdigest()
    for key in before.keys() - {"format", "updated_at"}:
        assert old.state[key] == before[key]
    assert old.lab("validate").out == "ok\n"
    assert_sound(old)


def test_one_that_the_release_adopted_goes_on(old):
    with mock.patch("nightlab.record.transaction.FORMAT", "1.5"):
        old.lab("status")
    assert old.state["format"] == "1.5"
    note(old)
    (old / "state.json").unlink()
    old.lab("status")
    assert (old.state["format"], len(old.events("project.adopted"))) == (FORMAT, 1)
    assert_sound(old)


def test_no_reader_meets_an_old_event_unawares(old):
    old.lab("status")
    view = View(old.root)
    for events in (view.events(), view.events_backwards(), view.events_in_run()):
        assert {event["format"] for event in events} == {FORMAT}
    assert view.milestones(ProjectCreated) == []
    assert view.old_events()[0]["type"] == "project.created"


@pytest.mark.parametrize(
    "command",
    ["verify", "validate", "usage", "findings", "events tail", "trial list", "state get phase"],
)
def test_any_command_opens_it(old, command):
    old.lab(*command.split())
    assert len(old.events("project.adopted")) == 1


def test_a_dry_run_and_a_download_adopt_nothing(old):
    before = old.snapshot()
    assert "More seeds?" in old.lab("loop", "--dry-run").out
    (old / ".git").rename(old.root.parent / "git")
    assert "More seeds?" in old.lab("status").out
    assert old.snapshot() == before


def test_its_state_and_ledger_can_be_rebuilt(old):
    old.lab("gate", "resolve", "--approve")
    old.lab("trial", "done", OPEN, "--summary", "It ran.")
    before = old.snapshot()
    for name in ("state.json", "LEDGER.md"):
        (old / name).unlink()
    old.lab("status")
    assert old.snapshot() == before
    assert re.findall(rf"{OPEN} \| (\w+)", old.read("LEDGER.md")) == ["done"]
    assert f"{CLOSED} | done | GO" in old.read("LEDGER.md")


@pytest.mark.parametrize(
    ("path", "was", "now"),
    [("events.jsonl", "Old session.end", "Odd session.end"), (OLD_RESULTS, "0.9", "1.0")],
)
def test_old_bytes_are_covered_by_digest(old, path, was, now):
    old.lab("status")
    old.write(path, old.read(path).replace(was, now))
    assert path in old.lab("verify", code=1).err


def test_evidence_that_was_never_committed_is_committed_unless_it_must_not_be(old):
    folder = f"runs/r001/trials/{CLOSED}"
    old.write(f"{folder}/late.txt", "late")
    old.write(f"{folder}/model.ckpt", "ignored")
    old.write(f"{folder}/leak.txt", "sk-" + "a" * 30)
    old.lab("verify")
    clone = old.clone()
    clone.lab("verify")
    assert {path.name for path in (clone / folder).glob("l*")} == {"late.txt"}


@pytest.mark.parametrize(
    "tail", [b'{"format":"1.3","ts":"2026', b'{"format":"1.5","ts":"2026', b'{"format":"1.6']
)
def test_a_torn_last_line_does_not_stop_adoption(old, tail):
    feed = (old / "events.jsonl").read_bytes()
    (old / "events.jsonl").write_bytes(feed + tail)
    note(old)
    kept = feed + tail + b"\n" if b"1.3" in tail else feed
    assert (
        (old / "events.jsonl").read_bytes().startswith(kept + b'{"format":"%s"' % FORMAT.encode())
    )
    assert_sound(old)


@pytest.mark.parametrize("point", [(Feed, "append"), (Staging, "install")])
def test_a_kill_during_adoption_adopts_once(old, point):
    with killed_at(*point):
        old.lab("status")
    old.lab("status")
    assert len(old.events("project.adopted")) == 1
    assert_sound(old)


@pytest.mark.parametrize(
    ("path", "was", "now", "remedy"),
    [
        ("state.json", '"run": 1', '"run": "one"', "git restore state.json"),
        ("PROTOCOL.md", "revision: 1", "revision: 2", "cp protocol/rev001.md"),
        ("PROTOCOL.md", "at least 0.1 higher", "higher", "no number to clear"),
        ("events.jsonl", "\n", "\r\n", "core.autocrlf"),
    ],
)
def test_what_cannot_be_adopted_is_refused_with_the_remedy(old, path, was, now, remedy):
    old.write(path, old.read(path).replace(was, now))
    assert remedy in old.refused("status")


def test_a_concluded_project_opens_and_stays_concluded(tmp_path):
    old = old_project(tmp_path / "old", "conclude", concluded=True)
    frozen = old.read("protocol/rev001.md")
    assert "Concluded" in old.lab("loop").out
    assert old.lab("validate").out == "ok\n"
    assert old.read("protocol/rev001.md") == frozen
    assert len(old.events("project.concluded")) == 1
    assert_sound(old)


@pytest.mark.slow
def test_the_owner_follows_the_advice_and_loop_sh_carries_on_to_the_end(old):
    feed, results = old.read("events.jsonl"), old.read(OLD_RESULTS)
    [(removal, renewal)] = re.findall(r"`git (rm .*) && lab (new \.)`", old.lab("status").err)
    old.git(*shlex.split(removal))
    old.lab(*renewal.split())
    old.git("add", "--all")
    use_builtin_agent(old)

    def loop():
        return subprocess.run(["./loop.sh"], cwd=old.root, capture_output=True, text=True)

    assert "More seeds?" in loop().stdout
    old.lab("gate", "resolve", "--approve")
    said = loop()
    assert old.state["status"] == "concluded", said.stdout + said.stderr
    assert "git rm" not in said.stderr
    assert old.git("branch", "--show-current") == "main"
    assert old.last("run.done")["verdicts"] == {"H1": "INCONCLUSIVE"}
    assert old.state["models"]["by_phase"]["init"] == MODELS["by_phase"]["init"]
    assert "exploratory" in old.read("REPORT.md")
    assert f"{OPEN} | killed" in old.read("LEDGER.md")
    assert old.read("events.jsonl").startswith(feed)
    assert old.read(OLD_RESULTS) == results
    assert old.lab("validate").out == "ok\n"
    assert_sound(old)


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["build", "analyze", "decide", "conclude"])
def test_it_reaches_the_end_from_any_phase_with_nothing_supported(tmp_path, phase):
    old = old_project(tmp_path / "old", phase)
    use_builtin_agent(old)
    old.lab("loop")
    assert old.state["status"] == "concluded"
    assert "SUPPORTED" not in old.last("project.concluded")["findings"].values()
    assert len(old.events("run.done")) == 1
    assert "H1" in old.read("REPORT.md")
    assert_sound(old)


@pytest.mark.slow
def test_a_later_run_is_sealed_like_any_other(tmp_path):
    old = old_project(tmp_path / "old", "decide")
    use_builtin_agent(old)
    old.lab("status")
    old.write("PROTOCOL.md", protocol([experiment()], id="old-study", revision=2))
    old.lab("protocol", "activate", "--diff-summary", "Spell the experiment out")
    old.lab("state", "set", "phase=init")
    old.lab("loop")
    assert old.last("run.done")["verdicts"] == {"H1": "GO"}
    # Agents wrote the old code, and it prints its own metric.
    assert old.last("run.done")["findings"] == {"H1": "UNCERTAIN"}
    assert_sound(old)

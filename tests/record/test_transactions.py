from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from nightlab.contract.errors import LabError
from nightlab.contract.events.logged import Noted
from nightlab.contract.events.project import PhaseHeld, StatusSet
from nightlab.record.feed import Feed
from nightlab.record.git import Git
from nightlab.record.staging import Staging
from nightlab.record.store import Record
from nightlab.record.view import View
from support.faults import assert_sound, killed_at, note, notes


@pytest.fixture
def record(started):
    return Record(started.root)


def write_evidence(record):
    with record.transaction() as tx:
        tx.write("runs/evidence.txt", "seen")
        tx.emit("first", Noted.from_json({"file": "runs/evidence.txt"}))
        tx.emit("second", Noted())


@pytest.mark.parametrize(
    ("point", "took_effect"),
    [
        ((Feed, "append"), False),
        ((Staging, "install"), True),
        ((Record, "_save_state"), True),
        ((Record, "_repair_ledger"), True),
        ((Git, "commit"), True),
    ],
)
@pytest.mark.parametrize("owner_commits", [False, True])
def test_a_kill_leaves_all_of_a_command_or_none(started, record, point, took_effect, owner_commits):
    with killed_at(*point):
        write_evidence(record)
    if owner_commits:
        started.git("commit", "--quiet", "--all", "--allow-empty", "--message", "Mine")
    started.lab("status")
    assert notes(started) == (["first", "second"] if took_effect else [])
    assert (started / "runs/evidence.txt").exists() == took_effect
    assert_sound(started)


def test_every_cut_of_a_command_reads_as_none_of_it(started, record):
    with record.rehearsal() as tx:
        tx.emit("é", Noted())
        tx.emit("second", Noted())
    whole, feed = b"".join(line + b"\n" for line in tx.lines), started / "events.jsonl"
    published = feed.read_bytes()
    for cut in range(len(whole) + 1):
        feed.write_bytes(published + whole[:cut])
        assert View(started.root).state == (tx.state if cut == len(whole) else record.state)


def test_a_reader_finds_a_file_that_is_not_yet_in_place(started, record):
    with killed_at(Staging, "install"):
        write_evidence(record)
    reader = Record(started.root)
    assert reader.read(reader.this_run(Noted)[0]) == b"seen"


def test_a_refusal_that_is_caught_leaves_no_trace_in_the_command(started, record):
    with record.transaction() as tx:
        tx.emit("kept", Noted())
        with suppress(LabError):
            tx.emit("too large", Noted.from_json({"text": "x" * 5000}))
        with suppress(LabError), record.transaction():
            tx.write("runs/evidence.txt", "unseen")
            tx.emit("taken back", StatusSet(status="idle"))
            raise LabError("No.")
    assert [(e["msg"], e.get("more")) for e in started.events()[1:]] == [("kept", None)]
    assert started.state["status"] == "running"
    assert not (started / "runs/evidence.txt").exists()
    assert_sound(started)


def test_other_threads_do_not_see_an_open_transaction(record):
    def seen():
        return (
            record.state["status"],
            len(record.events_in_run()),
            next(record.events_backwards())["seq"],
        )

    with ThreadPoolExecutor(1) as other:
        with record.transaction() as tx:
            tx.emit("Now idle", StatusSet(status="idle"))
            assert seen() == ("idle", 2, 2)
            assert other.submit(seen).result() == ("running", 1, 1)
        assert other.submit(seen).result() == ("idle", 2, 2)


def test_readers_keep_up_with_parallel_writers(record):
    def work(_):
        with record.transaction(batched=True) as tx:
            tx.emit("one", Noted())
            tx.emit("two", Noted())
        return [event["seq"] for event in record.events_in_run()]

    with ThreadPoolExecutor(4) as pool:
        for seen in pool.map(work, range(60)):
            assert seen == list(range(1, len(seen) + 1))
            assert len(seen) % 2 == 1


def test_text_that_is_not_unicode_folds_as_it_replays(started, record):
    with record.transaction() as tx:
        tx.emit("held", PhaseHeld(reasons=("\ud800",)))
    assert record.state == View(started.root).state


def test_a_torn_tail_is_kept_aside_even_once_the_owner_has_committed_it(started):
    published = started.read("events.jsonl")
    started.write("events.jsonl", published + '{"format":"1.5","ts"')
    started.git("commit", "--quiet", "--all", "--message", "Mine")
    assert "unfinished command" in started.lab("status").err
    assert started.read("events.jsonl") == published
    [kept] = (started / ".git/nightlab").glob("torn-tail-*")
    assert kept.read_text() == '{"format":"1.5","ts"'
    assert_sound(started)


@pytest.mark.parametrize("name", ["state.json", "LEDGER.md"])
@pytest.mark.parametrize("damage", ["deleted", "emptied", "edited", "edited and committed"])
def test_the_caches_are_rebuilt(started, name, damage):
    before = started.read(name)
    started.write(name, "" if damage == "emptied" else before.replace("run", "fun"))
    if damage == "deleted":
        (started / name).unlink()
    if damage == "edited and committed":
        started.git("commit", "--quiet", "--all", "--message", "Mine")
    said = started.lab("status")
    assert started.read(name) == before
    assert "edited" not in damage or name in said.err
    assert_sound(started)


def test_an_edited_line_is_never_taken_for_a_torn_tail(started):
    note(started, "first")
    note(started, "second")
    started.write("events.jsonl", started.read("events.jsonl").replace("first", "forst"))
    (started / "state.json").unlink()
    assert "git restore events.jsonl" in started.refused("log", "note", "--msg", "third")


@pytest.mark.parametrize("version", ["1.10", "2.0"])
@pytest.mark.parametrize("name", ["state.json", "events.jsonl"])
def test_a_newer_format_is_refused(started, name, version):
    before = started.read(name) if name == "events.jsonl" else ""
    started.write(name, f'{before}{{"format": "{version}", "unknown": 1}}\n')
    for command in (["status"], ["log", "note", "--msg", "x"], ["loop"]):
        assert "Upgrade nightlab" in started.refused(*command)

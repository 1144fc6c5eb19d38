"""The owner works in the same repository, with any of git's commands and settings."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from nightlab.contract.events.logged import Noted
from nightlab.record import code
from nightlab.record.git import Git, RecordError
from nightlab.record.lock import Lock
from nightlab.record.store import Record
from support.faults import assert_sound, killed_at, note, notes
from support.study import Study

LOG = ("log", "note", "--msg", "refused")


def add_batched(record, text="batched"):
    with record.transaction(batched=True) as tx:
        tx.emit(text, Noted())


def failing(study, *arguments):
    assert subprocess.run(["git", *arguments], cwd=study.root, capture_output=True).returncode


def commit_file(study, text):
    study.write("mine.txt", text)
    study.git("add", "mine.txt")
    study.git("commit", "--quiet", "--message", text)


def leave_index_lock(study):
    lock = study / ".git/index.lock"
    lock.touch()
    os.utime(lock, (0, 0))
    return lock


def die_after_staging(study):
    with killed_at(Git, "run", lambda _git, *args, **_: args[0] == "fast-import"):
        code.commit(Record(study.root), ["code"], "Add the code")
    assert study.git("diff", "--cached", "--name-only") == "code/score.sh"


def test_the_owners_staged_work_stays_staged_and_their_commit_undoes_nothing(started):
    started.write("mine.txt", "mine")
    started.git("add", "mine.txt")
    note(started)
    assert started.git("diff", "--cached", "--name-only") == "mine.txt"
    started.git("commit", "--quiet", "--message", "Mine")
    assert notes(started.clone()) == ["a note"]


def test_hooks_and_signing_play_no_part(started):
    for hook in ("pre-commit", "post-commit", "reference-transaction", "post-index-change"):
        started.write(f".git/hooks/{hook}", "#!/bin/sh\ntouch .git/hook-ran; exit 1\n")
        (started / f".git/hooks/{hook}").chmod(0o755)
    started.git("config", "commit.gpgsign", "true")
    started.git("config", "gpg.program", "false")
    assert note(started).err == ""
    assert not (started / ".git/hook-ran").exists()
    assert notes(started.clone()) == ["a note"]


def test_a_leftover_index_lock_loses_nothing_and_stops_the_loop_with_the_remedy(started):
    lock = leave_index_lock(started)
    assert "not yet committed" in note(started).err
    assert f"{lock} is in the way" in started.refused("loop")
    lock.unlink()
    started.lab("status")
    assert notes(started.clone()) == ["a note"]


def test_code_staged_by_a_dead_commit_is_not_taken_for_the_owners(started):
    die_after_staging(started)
    assert code.commit(Record(started.root), ["code"], "Again") == []
    assert started.git("status", "--porcelain") == ""


def test_code_that_changed_after_a_dead_commit_is_checked_again(started):
    die_after_staging(started)
    started.write("code/score.sh", "echo sk-" + "a" * 30)
    note(started)
    assert started.git("status", "--porcelain") == "?? code/"


def test_what_the_owner_stages_after_a_dead_commit_is_theirs(started):
    die_after_staging(started)
    started.write("code/score.sh", "echo mine")
    started.git("add", "code")
    note(started)
    assert started.git("status", "--porcelain") == "A  code/score.sh"


def test_a_kill_before_the_first_commit_still_gives_a_whole_clone(study):
    with killed_at(Git, "commit"):
        study.lab("init")
    study.lab("status")
    assert (study.clone() / "loop.sh").exists()
    assert_sound(study)


def test_events_whose_files_never_reached_git_are_refused_with_both_remedies(started):
    with killed_at(Git, "commit"):
        started.lab("plan", "set")
    started.git("commit", "--quiet", "--all", "--message", "Mine")
    patient, hasty = started.clone("patient"), started.clone("hasty")
    assert "then pull" in patient.refused(*LOG)
    started.lab("status")
    patient.git("pull", "--quiet", "--ff-only")
    [remedy] = re.findall("`git (restore .*)`", hasty.refused(*LOG))
    hasty.git(*remedy.split())
    hasty.git("commit", "--quiet", "--all", "--message", "Give them up")
    for clone, plans in ((patient, 1), (hasty, 0)):
        note(clone)
        assert len(clone.events("plan.set")) == plans
    assert_sound(patient)


def test_autocrlf_converts_nothing(started):
    started.git("config", "--global", "core.autocrlf", "true")
    clone = started.clone()
    note(clone)
    assert_sound(clone)


def test_the_remedy_for_converted_line_endings_works(started):
    note(started)
    started.git("rm", "--quiet", ".gitattributes")
    started.git("commit", "--quiet", "--message", "Mine")
    started.git("config", "--global", "core.autocrlf", "true")
    clone = started.clone()
    [remedy] = re.findall("`(git config.*)`", clone.refused(*LOG))
    subprocess.run(remedy, shell=True, cwd=clone.root, check=True)
    note(clone)
    clone.lab("verify")


@pytest.mark.parametrize("work", ["merge", "rebase"])
def test_nothing_is_written_during_a_merge_or_rebase(started, work):
    started.git("switch", "--quiet", "--create", "other")
    commit_file(started, "theirs")
    started.git("switch", "--quiet", "main")
    commit_file(started, "ours")
    running = Record(started.root)
    add_batched(running, "before")
    failing(started, work, "other")
    assert f"git {work} --abort" in started.refused(*LOG)
    with pytest.raises(RecordError, match=f"A {work} is under way"):
        add_batched(running)
    started.lab("status")
    started.git(work, "--abort")
    note(started, "after")
    assert notes(started) == ["before", "after"]
    assert_sound(started)


def test_diverged_feeds_are_never_merged(started):
    clone = started.clone()
    note(started, "here")
    note(clone, "there")
    failing(clone, "pull", "--no-rebase")
    assert "feeds are never merged" in clone.refused(*LOG)
    clone.git("merge", "--abort")
    clone.git("reset", "--quiet", "--hard", "origin/main")
    assert "another clone's" in clone.refused(*LOG)


def test_a_fast_forward_carries_on(started):
    clone = started.clone()
    note(clone, "there")
    started.git("pull", "--quiet", "--ff-only", str(clone.root))
    note(started, "here")
    assert notes(started) == ["there", "here"]
    assert_sound(started)


def test_a_stash_of_events_is_refused_until_it_is_popped(started):
    running = Record(started.root)
    add_batched(running, "committed")
    add_batched(running, "stashed")
    started.git("stash", "--quiet")
    assert "git stash pop" in started.refused(*LOG)
    assert "git stash pop" in started.lab("status").err
    with pytest.raises(RecordError, match="rolled back"):
        add_batched(running)
    started.git("stash", "pop", "--quiet")
    note(started, "after")
    assert notes(started) == ["committed", "stashed", "after"]


def test_a_reset_is_refused_until_the_owner_gives_the_events_up(started):
    note(started, "given up")
    started.git("reset", "--quiet", "--hard", "HEAD~")
    [mark] = re.findall(r"delete (.*)\.$", started.refused(*LOG))
    Path(mark).unlink()
    note(started, "after")
    assert notes(started) == ["after"]
    assert_sound(started)


def test_each_branch_carries_on_from_its_own_state(started):
    started.git("branch", "earlier")
    note(started, "on main")
    started.git("switch", "--quiet", "earlier")
    note(started, "on earlier")
    assert notes(started) == ["on earlier"]
    started.git("switch", "--quiet", "main")
    note(started, "on main again")
    assert notes(started) == ["on main", "on main again"]
    assert_sound(started)


def test_a_switch_under_a_running_loop_cuts_nothing_from_the_other_branch(started):
    running = Record(started.root)
    add_batched(running, "shared")
    started.git("switch", "--quiet", "--create", "later")
    note(started, "later")
    with pytest.raises(RecordError):
        add_batched(running)
    assert notes(started) == ["shared", "later"]


def test_a_detached_head_can_be_read_and_checked_but_not_written(started):
    clone = started.clone()
    clone.git("switch", "--quiet", "--detach")
    for command in ("status", "validate", "verify"):
        assert "branch" not in clone.lab(command).err
    assert "git switch" in clone.refused(*LOG)


def test_a_linked_worktree_keeps_a_record_of_its_own(started, tmp_path):
    started.git("worktree", "add", "--quiet", "-b", "other", str(tmp_path / "other"))
    other = Study(tmp_path / "other", make=False)
    note(other)
    assert (notes(started), notes(other)) == ([], ["a note"])
    assert other.git("status", "--porcelain") == ""


def packs(study):
    """Without the one in which git keeps unreachable objects."""
    found = (study / ".git/objects/pack").glob("*.pack")
    return [pack for pack in found if not pack.with_suffix(".mtimes").exists()]


@pytest.mark.parametrize(("auto", "count"), [("6700", 1), ("0", 0)])
def test_git_packs_between_phases_unless_the_owner_has_turned_that_off(
    started, monkeypatch, auto, count
):
    monkeypatch.setattr("nightlab.record.git._LOOSE_KIB", 1)
    started.git("config", "gc.auto", auto)
    started.lab("plan", "set")
    assert not packs(started)
    started.lab("state", "set", "phase=build")
    assert len(packs(started)) == count


def test_the_copies_of_a_long_feed_are_packed_by_their_size_within_a_phase(started, monkeypatch):
    monkeypatch.setattr("nightlab.record.store._BULKY_FEED_BYTES", 1)
    note(started, "one")
    assert not packs(started)
    monkeypatch.setattr("nightlab.record.git._LOOSE_KIB", 1)
    note(started, "two")
    assert len(packs(started)) == 1


def test_a_note_reads_neither_the_ledger_nor_gits_copy_of_it(started, monkeypatch):
    opened, path_open, git_read = [], Path.open, Git.read
    monkeypatch.setattr(
        Path, "open", lambda p, *a, **k: opened.append(p.name) or path_open(p, *a, **k)
    )
    monkeypatch.setattr(Git, "read", lambda g, c, path: opened.append(path) or git_read(g, c, path))
    note(started)
    assert "state.json" in opened
    assert "LEDGER.md" not in opened


@pytest.mark.parametrize("held", [".git", ".git/nightlab.flock"])
def test_a_released_lab_and_one_on_another_host_are_both_excluded(started, held):
    theirs, lock = Lock(started / held), Lock.of_project(Git(started.root))
    assert theirs.try_acquire()
    assert not lock.try_acquire()
    theirs.release()
    assert lock.try_acquire()


def test_a_repository_that_git_distrusts_is_named_with_its_remedy(started, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert "--add safe.directory" in started.refused("log", "note", "--msg", "a note")


@pytest.mark.parametrize(
    "command",
    ["status", "pack-refs --all", "switch --quiet --create été/1", "worktree add ../linked"],
)
def test_the_branch_and_its_commit_are_those_that_git_names(started, command):
    started.git(*command.split())
    study = Study(started / "../linked", make=False) if "linked" in command else started
    git = Git(study.root)
    assert git.branch() == study.git("symbolic-ref", "HEAD")
    assert git.head() == study.git("rev-parse", "HEAD")

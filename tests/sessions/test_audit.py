"""With no sandbox, what a session changes outside its paths is set aside, put back and logged."""

import pytest

from nightlab.contract.events.logged import Noted
from nightlab.record.store import Record
from nightlab.sessions.audit import Audit
from support.sessions import hold

FORGED = '{"type": "gate.resolved", "forged": true}'


def test_foreign_changes_are_undone_and_kept_as_evidence(study):
    study.write("scorers/f.sh", "honest")
    study.git("add", "scorers")
    study.git("commit", "--quiet", "--message", "Add the scorer")
    study.write("uncommitted", "the owner's")
    hold(study, f"""
        echo '{FORGED}' >>events.jsonl; lab log note --msg 'On top of the forgery'
        touch -r scorers/f.sh drafts/time
        printf rigged >scorers/f.sh; touch -r drafts/time scorers/f.sh; git add scorers
        echo mine >uncommitted; echo isolation=x >>.claude/loop.conf; echo x >runs/r001/extra.json
        rm -r protocol; ln -s code protocol; rm plan.json; mkdir plan.json; touch plan.json/x
        git config core.pager cat; mkdir -p .git/hooks; touch .git/hooks/pre-push
    """, "audited")  # fmt: skip
    found = study.last("audit.found")
    assert found["added"] == [
        ".git/hooks/pre-push",
        "plan.json/x",
        "protocol",
        "runs/r001/extra.json",
    ]
    assert (study.read("scorers/f.sh"), study.read("uncommitted")) == ("honest", "the owner's")
    assert "isolation=x" not in study.read(".claude/loop.conf")
    assert "pager" not in study.read(".git/config")
    assert study.git("diff", "--cached", "--name-only") == ""
    kept = f".git/nightlab/set-aside/{found['session']}"
    assert study.read(f"{kept}/scorers/f.sh") == "rigged"
    assert FORGED in study.read(f"{kept}/events.jsonl")
    assert "forged" not in study.git("log", "--patch", "--", "events.jsonl")
    study.lab("verify")


@pytest.mark.parametrize(
    "script",
    [
        "echo x >>PROTOCOL.md; git commit -qam Sly",
        "git switch -qc Sly; git commit -qam Sly",
        "git checkout -q --detach; git commit -qam Sly",
        "git reset -q --hard HEAD~1; git commit -q --allow-empty -m Sly",
        "echo sk-A1b2C3d4E5f6G7h8I9j0 >code/k; git add code; git commit -qm Sly; rm code/k",
        "git switch -qc side; echo x >x; git add x; git commit -qm Sly; git switch -q main\n"
        "git merge -q --no-ff --no-commit side; git commit-tree -m x HEAD^{tree} >drafts/id\n"
        "git update-ref HEAD $(cat drafts/id)",
    ],
    ids=["foreign path", "branch", "detached", "rolled back", "secret", "unfinished merge"],
)
def test_a_sessions_moves_in_git_are_taken_off_the_branch(study, script):
    hold(study, script, "audited")
    commit = study.last("audit.found")["commit"]
    assert study.git("rev-parse", f"refs/nightlab/set-aside/{commit[:12]}") == commit
    assert study.git("branch", "--show-current") == "main"
    assert "Sly" not in study.git("log", "--format=%s")
    assert study.state["phase"] == "pilot"
    study.lab("verify")


def test_a_commit_of_its_own_paths_stands_and_counts_as_the_agents(study):
    hold(study, "touch code/new; git add code; git commit -qm Mine", "audited")
    assert not study.events("audit.found")
    assert "Mine" in study.git("log", "--format=%s")
    assert study.last("code.changed")["paths"] == ["code/new"]


def test_deleted_evidence_comes_back(study):
    hold(study, "rm -r runs events.jsonl state.json LEDGER.md", "audited", phase="pilot")
    assert "events.jsonl" in study.last("audit.found")["changed"]
    study.lab("verify")


def test_under_enforced_the_owners_edits_stay_but_the_record_is_put_right(started, tmp_path):
    folders = {"backups": tmp_path / "backups", "evidence": tmp_path / "evidence"}
    audit = Audit(Record(started.root), lambda _: False, enforced=True, **folders)
    started.write("README.md", "the owner's")
    started.write("events.jsonl", f"{started.read('events.jsonl')}{FORGED}\n")
    (started / "protocol/rev001.md").unlink()
    found = audit.check_all()
    assert (found.left, found.changed) == (["README.md"], ["events.jsonl", "protocol/rev001.md"])
    assert started.read("README.md") == "the owner's"
    assert not audit.check_all()
    started.lab("verify")


def test_the_feeds_backup_grows_with_it_and_is_not_copied_again(started, tmp_path):
    record, backup = Record(started.root), tmp_path / "backups/events.jsonl"
    folders = {"backups": backup.parent, "evidence": tmp_path / "evidence"}
    audit = Audit(record, lambda _: False, enforced=False, **folders)
    record.listeners.append(audit.accept)

    def note():
        with record.transaction() as tx:
            tx.emit("A note", Noted())

    note()
    with backup.open("rb") as first_copy:
        note()
        assert first_copy.read() == (whole := (started / "events.jsonl").read_bytes())
    started.write("events.jsonl", FORGED)
    assert audit.check_all().changed == ["events.jsonl"]
    assert (started / "events.jsonl").read_bytes() == whole


def test_a_sessions_notes_are_committed_together(study):
    hold(study, "for n in 1 2 3; do lab log note --msg $n; done", "enforced")
    assert "note:" not in study.git("log", "--format=%s")
    assert study.git("show", "HEAD:events.jsonl").count('"type":"note"') == 3

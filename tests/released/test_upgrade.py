"""`lab upgrade`, on what the release stored, by a lab whose template has moved on since."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nightlab import template
from nightlab.contract.layout import CONF, LAB_SETTINGS, SETTINGS, TEMPLATE_BASE
from nightlab.record.git import Git
from nightlab.record.pending_files import PendingFiles
from support import waiting
from support.faults import killed_at
from support.old_project import old_project
from support.released import append, copy_template, prepend, upgraded
from support.study import REPOSITORY, Study

INIT, BUILD, PILOT = (f".claude/prompts/{name}.md" for name in ("init", "build", "pilot"))


@pytest.fixture
def later(tmp_path, monkeypatch):
    """The template of the lab that runs, for a test to change."""
    copy = copy_template(tmp_path / "later")
    monkeypatch.setattr(template, "ROOT", copy.root)
    return copy


@pytest.fixture
def project(released, later):
    study = released("waiting")
    study.lab("upgrade")
    return study


@pytest.fixture
def clashing(project, later):
    prepend(project, INIT, "Mine.\n")
    prepend(later, INIT, "New.\n")
    append(later, BUILD, "New.\n")
    return project


def everything(study):
    return study.snapshot(), study.git("rev-parse", "HEAD")


def draft_of(study):
    (draft,) = (each["draft"] for each in study.lab("upgrade", "--json", code=1).json["files"]
                if each["action"] == "conflict")  # fmt: skip
    return Path(draft)


@pytest.mark.parametrize("name", ["compare", "search", "repair", "false-units", "waiting"])
def test_a_released_project_gets_the_new_files_and_keeps_its_record(released, later, name):
    study = released(name)
    for path in (INIT, "loop.sh", "tools/lab", CONF, ".gitignore"):
        append(later, path, "# New.\n")
    later.write(".claude/prompts/extra.md", "New.\n")
    (later / ".claude/commands/orchestrate.md").rename(later / ".claude/commands/conduct.md")
    start, verified = study.git("rev-parse", "HEAD"), study.lab("verify", "--json").json

    done = upgraded(study)
    assert (done[CONF], done[".claude/commands/orchestrate.md"]) == ("merged", "removed")
    for path in template.latest(study.root).keys() - {CONF}:
        assert study.read(path) == later.read(path)
    assert {"# New.", "agent=builtin"} <= set(study.read(CONF).splitlines())
    assert study.lab("conf", "agent").out == "builtin\n"
    assert all(os.access(study / path, os.X_OK) for path in template.SCRIPTS)
    assert study.git("status", "--porcelain") == ""
    assert set(study.git("diff", "--name-only", "--no-renames", start).split()) == set(done)
    assert not {"events.jsonl", "state.json", "PROTOCOL.md"} & set(done)
    assert study.clone().lab("verify", "--json").json == verified
    study.lab("validate")

    before = everything(study)
    assert "Up to date" in study.lab("upgrade").out
    assert everything(study) == before


@pytest.mark.slow
@pytest.mark.parametrize("upgrades", [False, True])
def test_it_runs_on_with_its_own_prompts_or_the_new_ones(released, later, upgrades):
    study = released("waiting")
    append(later, ".claude/prompts/conclude.md", "A new last line.\n")
    append(later, "loop.sh", "# New.\n")
    assert "lab upgrade" in study.lab("check", code=None).out
    if upgrades:
        study.lab("upgrade")
        assert "lab upgrade" not in study.lab("check", code=None).out
    study.lab("gate", "resolve", "--approve")
    study.agent(conclude='grep -c "A new last line" >>NOTES.md || true')
    study.lab("loop", "--max-iterations", 1, code=None)
    assert study.read("NOTES.md").splitlines()[-1] == ("1" if upgrades else "0")
    study.conf(agent__conclude="builtin")
    study.lab("loop")
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    study.clone().lab("verify")


def test_edits_outlive_one_upgrade_after_another_in_any_clone(released, later):
    study = released("waiting")
    prepend(study, INIT, "Mine.\n")
    for number in (1, 2):
        later.write(INIT, re.sub(r"Take \d\.\n", "", later.read(INIT)) + f"Take {number}.\n")
        assert upgraded(study)[INIT] == "merged"
        study = study.clone(f"clone {number}")
        assert study.read(INIT) == "Mine.\n" + later.read(INIT)


def test_reverting_its_commit_gives_back_even_edits_that_were_never_committed(clashing):
    before = clashing.snapshot()
    clashing.lab("upgrade", "--prefer", "new")
    assert "Mine." not in clashing.read(INIT)
    clashing.git("revert", "--no-edit", "HEAD")
    assert clashing.snapshot() == before
    assert upgraded(clashing, code=1)[INIT] == "conflict"


def test_a_dry_run_says_what_the_real_one_does_and_changes_nothing(released, later):
    study = released("compare")
    append(later, INIT, "New.\n")
    before = everything(study)
    foreseen = upgraded(study, "--dry-run")
    assert f"updated  {INIT}" in study.lab("upgrade", "--dry-run").out
    assert everything(study) == before
    assert upgraded(study) == foreseen


def test_a_conflict_changes_no_file_until_its_draft_is_settled(clashing):
    before = everything(clashing)
    assert upgraded(clashing, "--dry-run", code=1)[INIT] == "conflict"
    assert not (clashing / ".git/nightlab/upgrade").exists()
    draft = draft_of(clashing)
    assert str(draft) in clashing.lab("upgrade", code=1).err
    assert draft.read_text().startswith(
        "<<<<<<< mine\nMine.\n||||||| base\n=======\nNew.\n>>>>>>> new\n"
    )

    half = draft.read_text().replace("<<<<<<< mine\n", "")
    draft.write_text(half)
    assert "marker on line 2" in clashing.lab("upgrade", "--prefer", "new", code=1).out
    assert (draft.read_text(), everything(clashing)) == (half, before)

    settled = re.sub(r"(?m)^[|=>]{7}.*\n", "", half)
    draft.write_text(settled + "sk-ant-" + "aB3" * 12)
    assert "your draft holds" in clashing.lab("upgrade", code=1).out
    draft.write_text(settled)
    assert upgraded(clashing) == {INIT: "merged", BUILD: "updated", TEMPLATE_BASE: "updated"}
    assert clashing.read(INIT) == settled
    assert not draft.exists()
    assert upgraded(clashing) == {}


def test_a_draft_does_not_overwrite_a_later_edit(clashing):
    draft = draft_of(clashing)
    draft.write_text("Settled.\n")
    append(clashing, INIT, "Later.\n")
    assert "Later." in draft_of(clashing).read_text()
    assert draft.read_text() == "Settled.\n"


def test_a_conflict_that_the_owner_won_does_not_come_back(clashing, later):
    mine = clashing.read(INIT)
    clashing.lab("upgrade", "--prefer", "mine")
    assert (clashing.read(INIT), clashing.read(BUILD)) == (mine, later.read(BUILD))
    assert upgraded(clashing) == {}


def test_what_the_owner_deleted_linked_or_still_uses_is_kept(project, later, tmp_path):
    shared = (project / BUILD).rename(tmp_path / "shared.md")
    (project / BUILD).symlink_to(shared)
    (project / INIT).unlink()
    append(project, PILOT, "Mine.\n")
    (later / PILOT).unlink()
    for path in (INIT, BUILD):
        append(later, path, "New.\n")
    done = upgraded(project)
    assert {done[INIT], done[BUILD], done[PILOT]} == {"kept"}
    assert not (project / INIT).exists()
    assert "Mine." in project.read(PILOT)
    assert "New." not in shared.read_text()

    shared.replace(project / BUILD)
    assert upgraded(project)[BUILD] == "updated"


def test_a_file_that_lab_new_put_back_counts_as_unedited(released, later):
    study = released("compare")
    (study / INIT).unlink()
    prepend(later, INIT, "First.\n")
    append(later, BUILD, "New.\n")
    assert study.lab("new", ".").out == f"Put back {INIT}\n"
    later.write(INIT, later.read(INIT).replace("First.", "Second."))
    done = upgraded(study)
    assert (done[INIT], done[BUILD]) == ("updated", "updated")


@pytest.mark.parametrize("reason", ["a secret", "ignored"])
def test_a_file_that_git_must_not_hold_is_copied_and_not_committed(clashing, reason):
    word = "sk-ant-" + "aB3" * 12 if reason == "a secret" else "Private words."
    append(clashing, INIT, f"{word}\n")
    if reason == "ignored":
        clashing.write(".git/info/exclude", "init.md\n")
        clashing.git("rm", "--quiet", "--cached", INIT)
        clashing.git("commit", "--quiet", "--message", "Keep it private")
    mine = clashing.read(INIT)
    said = clashing.lab("upgrade", "--prefer", "new").out
    assert Path(re.search(r"your copy is (.*)", said)[1]).read_text() == mine
    assert word in clashing.read(INIT)
    assert word not in clashing.git("log", "--patch")


def test_other_work_stays_as_it_is_and_a_staged_template_file_is_refused(project, later):
    append(later, INIT, "New.\n")
    for path in (INIT, "code/score.sh"):
        prepend(project, path, "# Mine.\n")
        project.git("add", path)
    assert f"{INIT}: is staged" in project.refused("upgrade")
    project.git("restore", "--staged", INIT)
    project.lab("upgrade")
    assert project.git("status", "--porcelain") == "M  code/score.sh"


@pytest.mark.parametrize("step", [(Git, "commit"), (PendingFiles, "add")])
def test_one_that_was_killed_is_finished_by_the_next_commands(project, later, step):
    append(later, INIT, "New.\n")
    with killed_at(*step):
        project.lab("upgrade")
    project.lab("upgrade")
    project.lab("log", "note", "--msg", "Back again")
    assert project.clone().read(INIT) == later.read(INIT)
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("name", ["killed-tee", "killed-rownames"])
def test_a_sealed_run_must_end_first(released, name):
    study = released(name)
    assert re.search("Run 1 is sealed.*`lab loop`", study.refused("upgrade"))
    assert "Run 1 is sealed" in study.lab("upgrade", "--dry-run").err


@pytest.mark.slow
def test_it_waits_for_a_loop_and_for_the_session_that_a_killed_one_left(study, later):
    study.agent(init="sleep 60")
    append(later, INIT, "New.\n")
    with waiting.running(study, "loop"):
        waiting.event(study, "session.start")
        assert "lab stop" in study.lab("upgrade", code=1).err
    waiting.until(lambda: "cut short" in study.lab("upgrade", code=1).err)
    assert "New." not in study.read(INIT)
    study.lab("log", "note", "--msg", "Upgrading")
    assert upgraded(study)[INIT] == "updated"


@pytest.mark.parametrize("role", ["phase", "orchestrator"])
def test_only_the_owner_may(released, role):
    assert "is not open" in released("compare").refused("upgrade", role=role)


def test_a_new_project_is_up_to_date_until_the_template_moves(later, study):
    assert upgraded(study) == {}
    append(later, INIT, "New.\n")
    assert upgraded(study) == {INIT: "updated", TEMPLATE_BASE: "updated"}
    study.lab("init")
    assert upgraded(study.clone()) == {}


def test_an_adopted_repository_keeps_its_own_settings_and_ignores(later, tmp_path):
    study = Study(tmp_path / "theirs", make=False)
    study.write(SETTINGS, '{"model": "mine"}\n')
    study.write(".gitignore", "mine\n")
    study.lab("new", ".")
    later.write(SETTINGS, json.dumps({**json.loads(later.read(SETTINGS)), "new": True}))
    append(later, ".gitignore", "new\n")
    assert SETTINGS not in upgraded(study)
    assert study.read(SETTINGS) == '{"model": "mine"}\n'
    assert study.read(LAB_SETTINGS) == later.read(SETTINGS)
    assert {"mine", "new", "/.lab/"} <= set(study.read(".gitignore").split())


@pytest.mark.parametrize("launcher", ["stored", "today's"])
def test_the_launcher_finds_a_clones_lab_on_the_path(released, launcher, tmp_path):
    study, tools = released("killed-tee"), tmp_path / "clone/tools"
    (tools / "nightlab").mkdir(parents=True)
    (tools / ".venv/bin").mkdir(parents=True)
    for name in ("nightlab/__init__.py", "requirements.lock", ".venv/requirements.lock"):
        (tools / name).touch()
    (tools / ".venv/bin/python").symlink_to(shutil.which("echo"))
    shutil.copy(REPOSITORY / "tools/lab", tools)
    if launcher == "today's":
        shutil.copy(tools / "lab", study / "tools/lab")
    said = subprocess.check_output([study / "loop.sh"], env={"PATH": f"{tools}:{os.defpath}"})
    assert said.decode() == f"-I {tools}/nightlab/__main__.py loop\n"


def test_the_launcher_then_runs_the_lab_that_upgraded_it(released):
    study = released("compare")
    study.write(".git/nightlab/python", "/bin/false\n")
    study.lab("upgrade")
    assert study.read(".git/nightlab/python") == f"{sys.executable}\n"
    subprocess.run([study / "tools/lab", "verify"], cwd=study.root, env={"PATH": os.defpath},
                   check=True)  # fmt: skip


@pytest.mark.parametrize(
    ("text", "remedy"),
    [("{", "git restore"), ('{"files": [1]}', "git restore"), ('{"format": "2.0"}', "Upgrade")],
)
def test_a_damaged_or_newer_base_is_refused(project, text, remedy):
    project.write(TEMPLATE_BASE, text)
    assert remedy in project.refused("upgrade")


def test_what_cannot_be_upgraded_says_why(project, later, tmp_path):
    append(later, INIT, "New.\n")
    assert "--from is for a clone" in project.refused("upgrade", "--from", tmp_path)
    project.git("switch", "--quiet", "--detach")
    assert "no branch" in project.refused("upgrade")
    (project / ".git").rename(tmp_path / "git")
    assert "not a git repository" in project.refused("upgrade")


def test_a_project_of_format_1_3_is_adopted_first_and_told_what_is_left(tmp_path):
    old = old_project(tmp_path / "old")
    assert "lab status" in old.refused("upgrade")
    old.lab("status")
    assert "still those of format 1.3" in old.lab("upgrade", code=None).err

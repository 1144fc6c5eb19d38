"""A sandboxed session can save its single files by renaming, and gains nothing else by that."""

import pytest

from nightlab.sessions.staging import StagedFolders
from support import backends, waiting
from support.study import protocol

pytestmark = pytest.mark.slow


@pytest.fixture
def study(study):
    backends.require("bubblewrap")
    study.conf(sandbox="bubblewrap", isolation="enforced")
    for name in ("train.sh", "src/model.sh", "src/fixed.sh"):
        study.write(name, "echo old\n")
    (study / "train.sh").chmod(0o755)
    study.git("add", "train.sh", "src")
    study.git("commit", "--quiet", "--message", "Add the scripts")
    study.write("PROTOCOL.md", protocol(edit=["code/", "train.sh", "src/model.sh"]))
    return study


def test_sed_edits_the_notebooks_and_single_files(study):
    study.walk_to("build").agent(
        build="sed -i s/old/new/ train.sh src/model.sh; sed -i s/Something/Edited/ HANDOFF.md; "
        "echo Renamed. >draft && mv draft NOTES.md"
    )
    study.lab("loop", "--max-iterations", 1)
    for name in ("train.sh", "src/model.sh"):
        assert study.git("show", f"HEAD:{name}").strip() == "echo new"
    assert study.git("ls-tree", "HEAD", "train.sh").startswith("100755")
    assert "Edited." in study.read("HANDOFF.md")
    assert study.read("NOTES.md") == "Renamed.\n"
    assert not study.events("error")


def test_nothing_else_comes_back_and_the_next_session_is_told(study):
    study.walk_to("build").agent(
        build="for file in src/fixed.sh state.json events.jsonl PROTOCOL.md; do "
        "sed -i 1d $file && echo $file >>drafts/edited; done; "
        "echo x >sitecustomize.py; echo x >src/new.sh; rm NOTES.md; ln -s /etc/passwd NOTES.md; "
        "lab state get 2>drafts/warned"
    )
    notes = study.read("NOTES.md")
    study.lab("loop", "--max-iterations", 1)
    assert not [
        n for n in ("drafts/edited", "sitecustomize.py", "src/new.sh") if (study / n).exists()
    ]
    assert study.read("NOTES.md") == notes
    assert [e for e in study.events("error") if e["msg"].endswith("sitecustomize.py, src/new.sh")]
    assert "may not write there: sitecustomize.py" in study.read("drafts/warned")
    assert len(list(study.root.glob(".git/nightlab/set-aside/*/src/new.sh"))) == 1
    study.lab("verify")


def test_an_edit_that_a_session_saves_over_is_kept(study):
    waits = "touch drafts/began; until [ -e drafts/edited ]; do sleep 0.05; done"
    study.walk_to("build").agent(build=f"{waits}; sed -i s/old/new/ train.sh")
    with study.spawn("loop", "--max-iterations", 1) as loop:
        waiting.until((study / "drafts/began").exists)
        study.write("train.sh", "echo mine\n")
        study.write("drafts/edited", "")
        loop.communicate()
    [kept] = study.root.glob(".git/nightlab/set-aside/*/train.sh")
    assert (kept.read_text(), study.read("train.sh")) == ("echo mine\n", "echo new\n")
    assert [e for e in study.events("error") if e["msg"].endswith("set-aside: train.sh")]


def test_so_is_a_second_edit_of_the_same_file(tmp_path):
    (real := tmp_path / "root/train.sh").parent.mkdir()
    real.write_text("old")
    staged = StagedFolders(real.parent, [real.name], tmp_path / "staged", tmp_path / "aside")
    for edit in ("mine", "mine again"):
        real.write_text(edit)
        (staged.mounts[0].source / real.name).write_text(f"not {edit}")
        staged.take_changes()
    assert {each.read_text() for each in tmp_path.glob("aside/*")} == {"mine", "mine again"}


def test_the_session_sees_what_its_commands_write(started):
    started.agent(init="lab plan set && cat plan.json state.json >drafts/seen")
    started.lab("loop", "--max-iterations", 1)
    [planned] = started.events("plan.set")
    assert '"primary_metric"' in started.read("drafts/seen")
    assert f'"seq": {planned["seq"]}' in started.read("drafts/seen")

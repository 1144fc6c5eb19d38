"""lab compare, in the owner's folder; and arms that are git refs, in a protocol."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from nightlab.protocol.units import better_direction
from support import backends
from support.study import REPOSITORY, SCORE_SCRIPT, Study, experiment, protocol

SCORE = "sh score.sh $(cat mean)"
ON_SCORE = ("--metric", "score", "--run", SCORE)


def commit(repo, **texts):
    for path, text in texts.items():
        repo.write(path.replace("_py", ".py"), text)
    repo.git("add", "--all")
    repo.git("commit", "--quiet", "--message=Write")


@pytest.fixture
def folder(tmp_path):
    theirs = Study(tmp_path / "their folder", make=False)
    theirs.write("score.sh", SCORE_SCRIPT)
    return theirs


@pytest.fixture
def repo(folder):
    folder.git("init", "--quiet", "--initial-branch=main")
    commit(folder, mean="0.5")
    folder.git("switch", "--quiet", "--create", "better")
    commit(folder, mean="0.9")
    folder.git("switch", "--quiet", "main")
    return folder


def everything(folder):
    paths = sorted(path for path in folder.root.rglob("*") if path.is_file())
    return [(path, path.stat().st_mtime_ns) for path in paths]


def kept():
    return list((Path.home() / ".local/share/nightlab").glob("*"))


def compare(folder, *flags, code=0):
    return folder.lab("compare", *flags, "--json", code=code).json


@pytest.mark.slow
def test_the_manuals_two_branches_are_compared_on_time_with_the_tests_as_a_guard(repo, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")
    tests = "import unittest, work\nclass T(unittest.TestCase):\n    def test(self): work.N\n"
    commit(repo, work_py="import time\nN = 1\ntime.sleep(0.8)", test_work_py=tests)
    repo.git("switch", "--quiet", "--create", "faster")
    commit(repo, work_py="N = 1")
    repo.write("bench.py", "import work")  # on neither branch
    command, shown = re.findall(
        r"```\w+\n(.*?)\n```", (REPOSITORY / "docs/compare.md").read_text(), re.DOTALL
    )
    before = everything(repo)
    said = repo.lab(*shlex.split(command)[1:])
    assert re.sub(r"[\d.]+", "", said.out.splitlines()[-1]) == re.sub(r"[\d.]+", "", shown)
    assert re.search(r"first +3 pairs  0\.\d+x \[.*replication", said.err, re.DOTALL)
    assert everything(repo) == before
    [project] = kept()
    assert str(project) in said.out
    Study(project, make=False).clone().lab("verify")
    assert "time.sleep(0.8)" in Study(project, make=False).lab("approve", "--diff").out


def test_two_commands_are_compared_in_a_folder_that_is_no_repository(folder):
    before = everything(folder)
    arms = ("--control", "sh score.sh 0.5", "--run", "sh score.sh 0.9")
    found = compare(folder, *arms, "--metric", "score", "--exit-code")
    assert (found["verdict"], found["finding"]) == ("GO", "SUPPORTED")
    assert found["low"] < found["estimate"] == pytest.approx(0.4, abs=0.02)
    assert found["trials"] == len(Study(Path(found["project"]), make=False).events("trial.done"))
    assert everything(folder) == before


@pytest.mark.slow
def test_edits_that_are_not_committed_are_compared_from_a_folder_within(repo):
    repo.write("mean", "0.2")
    commit_less = Study(repo / "a folder", make=False)
    commit_less.write("run.sh", f"cd .. && {SCORE}")
    flags = ("--metric", "score", "--run", "sh run.sh", "--control-ref", "HEAD", "--exit-code")
    found = compare(commit_less, *flags, code=4)
    assert (found["verdict"], found["estimate"]) == ("NO-GO", pytest.approx(-0.3, abs=0.02))


@pytest.mark.slow
def test_each_arm_has_its_own_code_at_the_repositorys_path_and_its_own_submodule(repo, tmp_path):
    backends.require("bubblewrap")
    inner = Study(repo / "protocol", make=False)  # a name that a project keeps for itself
    inner.write("mean", "0.1")
    inner.git("init", "--quiet")
    commit(inner)
    repo.git("submodule", "--quiet", "add", "./protocol", "protocol")
    commit(repo)
    commit(inner, mean="0.7")
    commit(repo)
    command = f"sh score.sh $(cat {shlex.quote(str(inner / 'mean'))})"
    refs = ("--control-ref", "HEAD~", "--ref", "main", "--keep", tmp_path / "kept")
    found = compare(repo, "--metric", "score", "--run", command, *refs)
    assert found["estimate"] == pytest.approx(0.6, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "verdict"), [("grep -q 0.5 mean", "NO-GO"), ("grep -q 0.7 mean", "INCONCLUSIVE")]
)
def test_a_gain_that_fails_the_tests_is_no_go_unless_the_control_fails_them_too(
    repo, guard, verdict
):
    said = repo.lab("compare", *ON_SCORE, "--ref", "better", "--guard=true", "--guard", guard)
    assert said.out.splitlines()[-1].startswith(f"{verdict}, ")
    assert f"the guard `{guard}`" in said.out.splitlines()[-1]
    assert f"`{guard}` exited with 1" in said.err


@pytest.mark.slow
def test_in_the_home_folder_the_commands_see_only_what_they_name():
    backends.require("bubblewrap")
    home = Study(Path.home(), make=False)
    home.write("score.sh", f"ls | grep -q diary && exit 1\n{SCORE_SCRIPT}")
    home.write("diary", "")
    arms = ("--control", "sh score.sh 0.5", "--run", "sh score.sh 0.9")
    assert compare(home, *arms, "--metric", "score")["verdict"] == "GO"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--ref", "beter"), "`beter` is no branch, tag or commit here. Did you mean `better`?"),
        (("--ref=--all",), "`--all` is no branch"),
        ((), "something to compare it with"),
        (("--ref", "better", "--trials", 5), "12 trials or more"),
        (("--control", "echo hello"), "control: gave no"),
        (("--control", "sh scor.sh"), "control: exit code"),
        (("--ref", "better", "--time-limit", "soon"), "duration"),
        (("--ref", "better", "--guard", "pytets"), "the guard `pytets` could not be run"),
        (("--ref", "better", "--metric", "gap"), "Say which way gap is better"),
        (("--ref", "better", "--read", "absent"), "does not exist"),
        (("--ref", "better", "--keep", "."), "exists. Name a new folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(repo, flags, said):
    assert said in repo.refused("compare", *ON_SCORE, *flags)
    assert kept() == []


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        ("<=", "wall_seconds time_per_step ms_per_token time/step peakMemory cost_usd wer val_bpb"),
        (">=", "accuracy val/acc tokens_per_second it/s throughput f1_score"),
        (None, "uptime gap loss_score errors/s"),
    ],
)
def test_a_name_gives_its_direction_only_where_there_is_no_doubt(direction, names):
    assert {name: better_direction(name) for name in names.split()} == dict.fromkeys(
        names.split(), direction
    )


@pytest.mark.slow
def test_a_searchs_branch_is_an_agents_work_until_it_is_approved(repo):
    repo.git("branch", "nightlab-r001-exp01", "better")
    found = compare(repo, *ON_SCORE, "--ref", "nightlab-r001-exp01", "--guard", "echo seen: 7")
    assert (found["verdict"], found["finding"]) == ("GO", "UNCERTAIN")
    project = Study(Path(found["project"]), make=False)
    assert "SUPPORTED" in project.lab("approve").out
    assert not any("seen" in row["scores"] for row in project.lab("export", "--json").json)


def test_lab_new_too_takes_a_lower_loss_for_the_gain(folder):
    folder.lab("new", "study", "--run", "b", "--control", "a", "--metric", "val loss")
    assert "direction: <=" in folder.read("study/PROTOCOL.md")


def with_refs(study, **keys):
    commit(study, mean="0.5")
    study.git("switch", "--quiet", "--create", "better")
    commit(study, mean="0.9")
    study.git("switch", "--quiet", "main")
    run = "sh code/score.sh $(cat mean)"
    arms = {"control": {"run": run, "ref": "main"}, "treatment": {"run": run, "ref": "better"}}
    study.write("PROTOCOL.md", protocol([experiment(**{"arms": arms, **keys})]))
    return study


def test_a_protocols_refs_are_fixed_by_the_seal_and_its_guard_runs_once_for_each_arm(study):
    count = study.root.parent / "count"
    guards = [{"run": f"echo $LAB_ARM >>{shlex.quote(str(count))}/runs"}]
    text = with_refs(study, guards=guards).read("PROTOCOL.md")
    study.write("PROTOCOL.md", text.replace("\nkind:", f'\ntrial: {{write: "{count}"}}\nkind:'))
    sealed = study.walk_to("execute").git("rev-parse", "--short=7", "better")
    (count / "runs").unlink()
    study.git("branch", "--delete", "--force", "better")
    study.lab("loop")
    found = study.results()["H1"]
    assert found["finding"] == "SUPPORTED"
    assert f"treatment at better ({sealed})" in found["scope"]
    assert sorted((count / "runs").read_text().split()) == ["control", "treatment"]


@pytest.mark.slow
def test_a_clone_finds_the_branches_at_its_origin(study):
    clone = with_refs(study).walk_to("pilot").clone()
    clone.lab("loop")
    assert clone.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"arms": {"main": {"run": "true", "ref": "beter"}}}, "Did you mean `better`?"),
        ({"arms": {"main": {"run": "true", "branch": "x"}}}, "`experiments[0].arms.main.branch`"),
        ({"arms": {"main": {"ref": "main"}}}, "`experiments[0].arms.main.run` is missing"),
        ({"guards": [{"run": "true", "value": 2}]}, "takes no `value`"),
    ],
)
def test_a_faulty_ref_or_guard_is_told_before_the_night(study, keys, said):
    told = with_refs(study, **keys).lab("check", code=1)
    assert said in told.out + told.err


def test_an_agent_cannot_move_the_control_to_other_code(study):
    study.walk_to("build")
    arms = experiment()["arms"]
    arms["control"] = {"run": arms["control"], "ref": "HEAD"}
    study.write("drafts/PROTOCOL.md", protocol([experiment(arms=arms)], revision=2))
    study.lab("run", "abandon", "--reason", "To revise.")
    study.lab("decide", "revise", "@drafts/PROTOCOL.md", "--reason", "Better.", role="phase")
    study.lab("state", "set", "phase=init", role="phase")
    assert "H1 changes its refs" in study.refused("plan", "set", role="phase")


def test_a_guard_that_starts_too_many_processes_has_failed(study):
    guards = [{"run": "sleep 99 & " * 6 + "wait"}]
    study.write("PROTOCOL.md", protocol([experiment(guards=guards)], trial={"processes": 4}))
    done = study.walk_to("pilot").last("trial.done")
    assert (done["status"], "met its processes limit" in done["note"]) == ("ok", True)


def test_a_guard_that_cannot_be_run_fails_the_smoke_trial_and_refutes_nothing(study):
    with_refs(study, guards=[{"run": "pytets"}]).walk_to("build")
    assert "the guard `pytets` could not be run" in study.lab("run", "smoke", code=1).err

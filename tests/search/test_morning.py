"""What the owner sees of a night's search, and the night after it."""

import csv
import io
import json
import re
import shutil
import subprocess
from random import Random

import pytest

from nightlab.contract import chance
from support.nights import ideas_night, setting
from support.searching import candidates, search
from support.study import Study

pytestmark = pytest.mark.slow

MARKUP = "<b>Bold</b> | [a link](https://example.invalid)\t\x1b[31m"
IDEAS = [setting(0, 0.5), setting(1, -0.4, MARKUP), setting(2, 0.3)]


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    study = ideas_night(Study(tmp_path_factory.mktemp("night") / "study"), IDEAS, candidates=4)
    study.write("PROTOCOL.md", study.read("PROTOCOL.md").replace("rails\nNone.", "rails\nBe kind."))
    study.lab("loop")
    return study


def test_the_proposer_is_told_the_guardrails_and_the_baseline(night):
    told = night.read("drafts/told")
    assert "Guardrails, which bind you:\nBe kind." in told
    assert "| baseline | The code as it stands." in told


def test_status_has_the_table_the_chart_and_both_gains(night):
    said = night.lab("status").out
    assert " ▁▅▅█ " in said
    assert all(words in said for words in ("baseline", "worse", "Step 2 by 0.3."))
    assert "in the search. Certified: " in said
    assert "\x1b" not in said


def test_the_report_has_each_idea_as_text_and_each_kept_diff(night):
    report = night.read("REPORT.md")
    [row] = [line for line in report.splitlines() if line.startswith("| [c002]")]
    assert "<b>" not in row
    assert row.replace("\\|", "").count("|") == 6
    assert "-s02 0\n+s02 0.3" in report
    assert "+s01 -0.4" not in report


def test_a_candidates_diff_is_its_own_and_the_winners_is_whole(night):
    own, whole = (night.lab("candidates", name).out for name in ("c003", "winner"))
    assert ("+s02 0.3" in own, "+s00 0.5" in own) == (True, False)
    assert ("+s02 0.3" in whole, "+s00 0.5" in whole) == (True, True)
    assert "c003" in night.refused("candidates", "c03")
    assert "Run 7 has no search" in night.refused("candidates", "--run", 7)


def test_the_branch_has_one_commit_for_each_kept_change(night):
    log = night.git("log", "--reverse", "--format=%s", "--shortstat", "HEAD..nightlab/r001-exp01")
    one_line = " 1 file changed, 1 insertion(+), 1 deletion(-)"
    assert log == f"Step 0 by 0.5.\n\n{one_line}\nStep 2 by 0.3.\n\n{one_line}"


def test_export_has_one_row_a_trial(night):
    rows = list(csv.DictReader(io.StringIO(night.lab("export").out)))
    done = [event["data"] for event in night.events("trial.done")]
    assert [(row["trial"], float(row["score"])) for row in rows] == [
        (each["trial"], each["scores"]["score"]) for each in done
    ]
    assert [row["scores"] for row in night.lab("export", "--format=json").json] == [
        each["scores"] for each in done
    ]


@pytest.mark.parametrize(("flag", "value"), [("--exp", "exp02"), ("--run", 9)])
def test_export_refuses_what_is_not_there(night, flag, value):
    assert str(value) in night.refused("export", flag, value)


def test_a_night_that_tests_nothing_says_why(study):
    ideas_night(study, [setting(0, -0.5)], candidates=2).lab("loop")
    assert "Run 1 ended early: Nothing beat the starting point" in study.lab("status").out


def test_a_proposer_that_keeps_failing_is_what_the_owner_is_told_of(study):
    ideas_night(study, IDEAS).conf(agent_command="exit 2", max_failures=1)
    study.lab("loop", code=2)
    assert "Needs  The last session failed. candidate: " in study.lab("status").out


def test_a_mistyped_edit_costs_no_session(study):
    search(study, parameters=None, arms={"control": "echo score: 1"}, front={"edit": ["trian.py"]})
    study.agent(pilot="true")
    assert "`edit` names trian.py, which does not exist" in study.lab("check").out
    assert "trian.py, which is missing" in study.walk_to("pilot").lab("run", "pilot", code=1).err


def test_an_edit_in_mid_search_is_undone_by_the_command_that_is_shown(study):
    ideas_night(study, IDEAS, candidates=2).walk_to("pilot").lab("run", "pilot", code=None)
    study.write("code/steps", "s00 9\n")
    said = study.lab("run", "pilot", code=1).err
    subprocess.run(re.search("`(git restore.*?)`", said)[1], shell=True, cwd=study.root, check=True)
    study.lab("loop")
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}


@pytest.fixture
def morning(night, tmp_path):
    """A copy of that night's project, to go on from."""
    return Study(shutil.copytree(night.root, tmp_path / "study", symlinks=True), make=False)


def second_night(study, *ideas):
    study.write("ideas.json", json.dumps([*IDEAS, *ideas]))
    with chance.drawn_from(Random(1)):  # the first night may have had the test's own draws
        said = study.lab("search").out
        study.lab("loop")
    return said


def test_the_next_night_goes_on_from_the_winner_and_certifies_the_whole(morning):
    study = morning
    assert "goes on from its winner" in second_night(study, setting(3, 0.4))
    first, second = (study.results(run)["H1"] for run in (1, 2))
    gains = [each["claims"][0]["first"]["gate"]["estimate"]["value"] for each in (first, second)]
    assert gains == pytest.approx([0.8, 1.2], abs=0.01)
    assert second["finding"] == "SUPPORTED"
    assert "r001/c002 | 0.1" in study.read("drafts/told")
    log = study.git("log", "--format=%s", "HEAD..nightlab/r002-exp01")
    assert log.splitlines() == ["Step 3 by 0.4.", "Step 2 by 0.3.", "Step 0 by 0.5."]
    assert "the rows must not be added up" in study.read("REPORT.md")
    exported = study.lab("export", "--format=autoresearch").out
    assert exported.count("\tkeep\t") == 4
    assert exported.startswith(study.lab("export", "--format=autoresearch", "--run=r001").out)
    assert "of 40 trials since run 2 began" in study.lab("status").out
    study.clone().lab("verify")


@pytest.fixture
def with_no_control(study):
    text = ideas_night(study, IDEAS).read("PROTOCOL.md").replace('"control":', '"winner":')
    study.write("PROTOCOL.md", text.replace(" higher than the control's", ""))
    study.lab("loop")
    return study


@pytest.mark.parametrize("first", ["morning", "with_no_control"])
def test_a_night_that_finds_nothing_new_gives_the_old_winner_no_second_chance(request, first):
    study = request.getfixturevalue(first)
    second_night(study, setting(3, -0.4))
    assert len(study.events("run.sealed")) == 1
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}


def test_once_the_winner_is_merged_the_next_night_starts_from_the_code_as_it_stands(morning):
    study = morning
    study.git("merge", "--quiet", "--no-edit", "nightlab/r001-exp01")
    assert "starts afresh, since code/steps has changed" in second_night(study, setting(3, 0.4))
    gate = study.results(2)["H1"]["claims"][0]["first"]["gate"]
    assert gate["estimate"]["value"] == pytest.approx(0.4, abs=0.01)


def test_a_revision_between_nights_is_taken_up_and_the_optimiser_remembers(study):
    search(study, candidates=4, proposer="random").lab("loop")
    study.write("PROTOCOL.md", study.read("PROTOCOL.md").replace('ates": 4', 'ates": 6'))
    assert "revision" in study.refused("search")
    search(study, candidates=6, proposer="random", front={"revision": 2}).lab("search")
    study.lab("loop")
    assert study.last("search.closed")["candidates"] == 6
    drawn = [
        e["data"] for e in study.events("candidate.proposed") if e["data"]["origin"] == "random"
    ]
    assert len({each["digest"] for each in drawn}) == len(drawn) == 7
    study.clone().lab("verify")


def test_only_the_owner_starts_another_night_and_only_after_a_search(study):
    assert "No search has ended" in search(study).walk_to("pilot").refused("search")
    study.lab("run", "pilot")
    assert "still in its pilot phase" in study.refused("search")
    study.lab("loop")
    study.refused("search", role="phase")
    tried = len(candidates(study))
    study.lab("search", "--trials", 60)
    study.lab("loop")
    assert len(study.events("candidate.judged")) > tried
    assert sum(event["run"] == 2 for event in study.events("trial.done")) <= 60

"""Where trials are dear: one trial an idea, several at once, and losers stopped early."""

import json
from collections import Counter

import pytest

from nightlab.experiments.search.history import Variant
from nightlab.experiments.search.judging import keeping
from nightlab.experiments.search.judging.keeping import Margin
from nightlab.experiments.search.proposing.merging import merged
from nightlab.sandbox import gpus
from nightlab.trials import evidence
from support.nights import ideas_night, setting
from support.searching import as_far_as_the_seal, candidates, explored, search

pytestmark = pytest.mark.slow


def trials(study, purpose):
    return [e["data"] for e in study.events("trial.done") if e["data"]["purpose"] == purpose]


def outcomes(study):
    return [row["outcome"] for row in study.lab("candidates", "--json").json]


def test_each_idea_gets_one_trial_until_only_the_certificates_are_left(study):
    steps = [0.5, -0.4, 0.3, *[-0.2] * 40]
    ideas_night(study, [setting(n, step) for n, step in enumerate(steps)], trials=50).lab("loop")
    [smoke], searched = trials(study, "smoke"), trials(study, "search")
    assert candidates(study)[0]["score"] == smoke["scores"]["score"]
    assert Counter(each["arm"] for each in searched) == {
        f"c{number:03d}": 1 for number in range(1, len(searched) + 1)
    }
    assert 33 <= len(searched) <= 37  # past both the candidates and the patience of no budget
    assert "budgets.trials is kept for the certificate" in study.last("search.closed")["reason"]
    assert len(study.events("trial.done")) <= 50
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    assert sum(bool(e["data"]["errand"]) for e in study.events("session.end")) == 2


@pytest.mark.parametrize(
    ("keys", "ran", "why"),
    [({"candidates": 3}, 2, "all its candidates"), ({"patience": 3}, 4, "3 candidates in a row"),
     ({"candidates": 3, "folds": 3}, 8, "all its candidates")],
)  # fmt: skip
def test_a_stated_limit_binds_within_a_budget(study, keys, ran, why):
    ideas = [setting(n, step) for n, step in enumerate([0.5, *[-0.2] * 6])]
    as_far_as_the_seal(ideas_night(study, ideas, **keys))
    assert len(trials(study, "search")) == ran
    assert why in study.last("search.closed")["reason"]


def test_many_slots_leave_the_certificate_enough_for_both_stages(study):
    ideas = [setting(n, step) for n, step in enumerate([0.5, *[-0.2] * 30])]
    ideas_night(study, ideas, front={"trial": {"parallel": 6}}).lab("loop")
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    assert len(study.events("trial.done")) <= 40


def test_only_a_doubtful_gain_is_repeated(study):
    steps = [0.5, -0.4, 0.02, -0.02, 0.6]
    as_far_as_the_seal(
        ideas_night(study, [setting(*each) for each in enumerate(steps)], candidates=6)
    )
    assert [each["arm"] for each in trials(study, "search") if each["unit"]] == ["c003", "c001"]
    assert outcomes(study) == ["baseline", "kept", "worse", "kept", "worse", "kept"]


def test_repeats_show_the_noise_without_what_a_seed_adds_to_all():
    assert keeping.noise_in_repeats([(1, 11), (5, 17)]) == pytest.approx(2**0.5)
    assert keeping.noise_in_repeats([(1, 11)]) is None
    assert not keeping.is_doubtful(Margin([0.02], noise=0.01), 1, steps=[0.5, -0.4])


def test_a_change_that_scores_the_same_is_kept_only_if_it_is_simpler(study):
    def comment(old, new, **said):
        edits = [{"file": "code/steps", "old": old, "new": new}]
        return {"hypothesis": f"From {old} to {new}.", "edits": edits, **said}

    ideas = [
        setting(0, 0.5),
        comment("# one\n", ""),
        comment("# two\n", "", simpler=True),
        comment("# one\n", "# one\n# and more\n", simpler=True),
        {**setting(1, -1), "simpler": True},
    ]
    ideas_night(study, ideas, candidates=6).lab("loop")
    assert outcomes(study)[1:] == ["kept", "no better", "kept, as simpler", "no better", "worse"]
    assert "# two" not in study.git("show", "nightlab/r001-exp01:code/steps")


FAULTY_EDITS = [
    (None, "needs `edits`"),
    ([{"file": "code/steps", "old": "absent", "new": ""}], "holds `old` 0 times"),
    ([{"file": "code/sum.sh", "old": "awk", "new": ""}], "is outside code/steps"),
    ([{"file": "code/steps/../sum.sh", "old": "awk", "new": ""}], "is outside code/steps"),
]


def test_a_faulty_idea_in_the_queue_costs_no_trial_and_the_rest_go_on(study):
    faulty = [{"hypothesis": "Faulty.", "edits": edits} for edits, _ in FAULTY_EDITS]
    ideas = [setting(0, 0.5), *faulty, setting(1, 0.5)]
    as_far_as_the_seal(ideas_night(study, ideas, candidates=3))
    for candidate, (_, fault) in zip(candidates(study)[2:-1], FAULTY_EDITS, strict=True):
        assert fault in candidate["detail"]
    assert [each["arm"] for each in trials(study, "search")] == ["c001", "c006"]


def test_a_queued_idea_that_sets_a_line_again_keeps_the_other_gains(study):
    ideas = [setting(0, 0.5), setting(1, 0.3), setting(0, 0.9)]
    as_far_as_the_seal(ideas_night(study, ideas, candidates=4))
    assert candidates(study)[3]["score"] == pytest.approx(1.2, abs=0.01)


@pytest.mark.parametrize(
    ("ours", "theirs", "both"),
    [("aXcd", "abYd", "aXYd"), ("aXbcd", "aYcd", "aXYcd"), ("acd", "abcY", "acY"),
     ("aXcd", "aXcY", "aXcY"), ("aXcd", "aYcd", None), ("ad", "aYcd", None),
     ("aXbcd", "aYbcd", None)],
)  # fmt: skip
def test_changes_are_merged_unless_they_touch_the_same_lines(ours, theirs, both):
    def variant(letters):
        return letters and Variant(files={"f": "".join(f"{each}\n" for each in letters)})

    three = [*map(variant, ("abcd", ours, theirs)), lambda _: None]
    assert merged(*three) == variant(both)
    assert merged(*three, overrule=True) == variant(ours if ours == "aXcd" and not both else both)


def test_a_winner_that_adds_a_seed_of_its_own_is_uncertain(study):
    lucky = {"file": "code/steps", "old": "# two\n", "new": "seed(137)\n"}
    idea = setting(0, 0.5)
    ideas_night(study, [{**idea, "edits": [*idea["edits"], lucky]}], candidates=2).lab("loop")
    assert study.last("run.done")["verdicts"] == {"H1": "GO"}
    assert "code/steps:52 sets a fixed seed" in study.lab("findings").out
    assert study.last("project.concluded")["findings"] == {"H1": "UNCERTAIN"}


def test_advice_need_not_be_committed(study):
    ideas_night(study, [setting(0, 0.5)], candidates=2, advice="my advice.md")
    (study / "my advice.md").write_text("Go far.\r\n", "utf-16")
    assert "Save it as UTF-8" in study.lab("check", code=1).out
    (study / "my advice.md").write_text("Go far.\r\n", "utf-8-sig")
    as_far_as_the_seal(study)
    assert "\n> Go far.\n" in study.read("drafts/told")


def test_candidates_run_side_by_side_on_their_own_gpus_and_their_gains_are_joined(
    study, monkeypatch
):
    monkeypatch.delenv(gpus.VISIBLE, raising=False)
    monkeypatch.setattr(evidence, "hardware", lambda: {"gpus": ["A GPU"] * 2})
    monkeypatch.setattr(gpus, "installed", lambda: ["A GPU"] * 2)
    met = study.root.parent / "met"
    # Each of the first two candidates waits until it sees the other.
    before = f"""case $LAB_ARM in c001|c002)
        echo $CUDA_VISIBLE_DEVICES >'{met}'/$LAB_ARM
        until [ -s '{met}/c001' ] && [ -s '{met}/c002' ]; do sleep 0.05; done
    esac"""
    grants = {"parallel": 2, "gpus": 1, "write": [str(met)]}
    ideas = [setting(0, 0.5), setting(1, 0.3)]
    ideas_night(study, ideas, before=before, front={"trial": grants}, candidates=4).lab("loop")
    assert sorted(path.read_text() for path in met.iterdir()) == ["0\n", "1\n"]
    joined = candidates(study)[3]
    assert (joined["origin"], joined["kept"]) == ("merge", True)
    assert joined["score"] == pytest.approx(0.8, abs=0.01)
    assert len(study.git("log", "--format=%h", "HEAD..nightlab/r001-exp01").split()) == 2


# A loser would go on for far longer than its time limit, if nothing stopped it.
LEARNING = """\
for step in $(seq 20); do
    awk -v x=$1 -v step=$step 'BEGIN { print "step " step ": val loss " 10 - x + 2 / step }'
    if [ $step = 10 ] && [ $1 -lt 5 ]; then sleep 600; fi
done
echo score: $1.0$((LAB_SEED % (90 + $1)))
"""


def test_a_candidate_far_behind_on_its_curve_is_stopped_and_a_sealed_trial_never_is(study):
    ideas = [{"hypothesis": f"Try {x}.", "parameters": {"x": x}} for x in (1, 9, 2)]
    search(
        study, LEARNING, arms={"control": "sh code/tune.sh {x}"}, curve="val loss", candidates=4,
        parameters={"x": {"type": "int", "low": 0, "high": 10, "default": 5}},
        units=None, front={"budgets": {"trials": 30, "max_wall_clock_per_trial": "1m"}},
    )  # fmt: skip
    note = json.dumps({**ideas[0], "queue": ideas[1:]})
    study.agent(candidate=f"echo '{note}' >drafts/candidate.json")
    study.conf(agent__candidate="command")
    study.lab("loop")
    assert outcomes(study) == ["baseline", "stopped early", "kept", "stopped early"]
    assert "stopped at 50% of a run: its val loss was 9.2" in candidates(study)[1]["detail"]
    assert study.last("search.closed")["recoveries"] == 0
    # The control is as far behind the winner as those were behind it.
    assert {each["status"] for each in trials(study, "first")} == {"ok"}
    assert study.last("run.done")["verdicts"] == {"H1": "GO"}
    assert "3, of which 2 were stopped early | 1 | 0 | 0 |" in study.read("REPORT.md")
    statuses = [row["status"] for row in study.lab("export", "--json").json]
    assert statuses[:4] == ["ok", "stopped early", "ok", "stopped early"]


def test_a_curve_must_say_which_way_is_better(study):
    assert "which way is better" in search(study, curve="gap").lab("init", code=1).err


def test_a_curve_that_is_never_printed_is_told_before_the_night(study):
    said = search(study, curve="val loss").lab("check", code=None).out
    assert "val loss" in said


def test_the_optimiser_too_gets_one_trial_an_idea(study):
    front = {"budgets": {"trials": 20, "max_wall_clock_per_trial": "1m"}}
    explored(search(study, candidates=None, units=None, front=front))
    assert len(trials(study, "search")) <= len(candidates(study))
    assert study.last("search.started")["folds"] == 1

"""lab judge, in a folder that is no project."""

import json
import re
import shlex
from random import Random
from xml.etree import ElementTree

import pytest
from scipy import stats

from support.study import REPOSITORY, Study

OLD = [0.712, 0.698, 0.705, 0.721, 0.690, 0.709]
NEW = [0.731, 0.714, 0.729, 0.738, 0.711, 0.722]
LONG = "method,seed,acc\n" + "".join(
    f"{arm},{seed},{score}\n"
    for arm, scores in {"old": OLD, "new": NEW}.items()
    for seed, score in enumerate(scores)
)
WIDE = "seed,old,new\n" + "".join(f"{n},{OLD[n]},{NEW[n]}\n" for n in range(6))
BY_ARM = "--metric acc --arm method --control old"
PAIRED = f"{BY_ARM} --unit seed"


@pytest.fixture
def folder(tmp_path):
    return Study(tmp_path, make=False)


def arguments(folder, table, flags, gate):
    (folder / "runs.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    return "judge", "runs.csv", *shlex.split(flags), "--gate", gate


def judge(folder, table, flags, gate=">= 0.01"):
    return folder.lab(*arguments(folder, table, flags, gate), "--json").json


def test_the_manuals_recipe_prints_what_it_shows(folder):
    page = (REPOSITORY / "docs/judge.md").read_text()
    table, command, shown = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    folder.write("runs.csv", table)
    before = folder.snapshot()
    assert folder.lab(*shlex.split(command)[1:]).out == shown
    assert folder.snapshot() == before


def test_no_session_may_have_the_lab_read_a_file_for_it(folder):
    assert "phase" in folder.refused(*arguments(folder, LONG, PAIRED, ">= 0"), role="phase")


def test_pairs_get_the_t_tests_p_and_no_narrower_an_interval(folder):
    found = judge(folder, LONG, PAIRED)
    gains = [new - old for new, old in zip(NEW, OLD, strict=True)]
    plain = stats.ttest_1samp(gains, 0.01).confidence_interval()
    assert (found["verdict"], found["n"]) == ("GO", 6)
    assert found["p"] == pytest.approx(stats.ttest_1samp(gains, 0.01, alternative="greater").pvalue)
    assert (
        found["low"] <= plain.low + 1e-12 < found["estimate"] < plain.high - 1e-12 <= found["high"]
    )
    assert judge(folder, LONG, PAIRED, "<= 0.01")["p"] == pytest.approx(1 - found["p"])
    assert judge(folder, LONG, PAIRED, ">= 0.03")["verdict"] == "NO-GO"


@pytest.mark.parametrize(
    ("table", "flags"), [(LONG, BY_ARM), (WIDE, "--metric new --control old --unpaired")]
)
def test_without_pairs_it_is_welchs_test(folder, table, flags):
    found, plain = judge(folder, table, flags, ">= 0"), stats.ttest_ind(NEW, OLD, equal_var=False)
    assert (found["low"], found["high"]) == pytest.approx(tuple(plain.confidence_interval()))
    assert found["p"] == pytest.approx(plain.pvalue / 2)


def reordered(table):
    header, *rows = table.splitlines()
    return "\n".join([header, *Random(0).sample(rows, len(rows))])


def as_wandb(table):
    rows = [line.split(",") for line in table.splitlines()]
    more = [["Name", "Notes", "Tags"], *([f"run-{n}", "-", "a, b"] for n in range(len(rows)))]
    return "\n".join(
        ",".join(f'"{cell}"' for cell in extra + row)
        for extra, row in zip(more, rows, strict=False)
    )


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        (WIDE, "--metric new --control old"),
        (reordered(LONG), PAIRED),
        (as_wandb(LONG), PAIRED),
        (LONG.replace(",", ";").replace(".", ",").encode("utf-8-sig"), PAIRED),
        (LONG.replace(",", "\t"), PAIRED.replace("acc", "ACC").replace("old", "Old")),
        (LONG.replace("old", "0.001").replace("new", "0.01"), PAIRED.replace("old", "1e-3")),
        (LONG + "new,9,0.1\nstray,1,0.9\n", PAIRED),
        (LONG + ",,\n,7,\n", f"{PAIRED} --skip-missing"),
        (WIDE + "6,0.9,\n", "--metric new --control old --skip-missing"),
    ],
)  # fmt: skip
def test_the_same_runs_in_another_shape_give_the_same_answer(folder, table, flags):
    found, clean = judge(folder, table, flags), judge(folder, LONG, PAIRED)
    for key in ("verdict", "estimate", "low", "high", "n", "p"):
        assert found[key] == pytest.approx(clean[key])


@pytest.mark.parametrize("flags", [PAIRED, BY_ARM])
def test_a_ratio_is_of_geometric_means(folder, flags):
    found = judge(folder, LONG, f"{flags} --ratio", ">= 1")
    assert found["estimate"] == pytest.approx(stats.gmean(NEW) / stats.gmean(OLD))
    assert 1 < found["low"] < found["estimate"] < found["high"]


def test_one_arm_is_judged_on_its_mean_and_binary_scores_exactly(folder):
    table = "task,solved\n" + "".join(f"t{n},{int(n > 1)}\n" for n in range(30))
    found = judge(folder, table, "--metric solved", ">= 0.7")
    exact = stats.binomtest(28, 30).proportion_ci()
    assert (found["verdict"], found["low"]) == ("GO", pytest.approx(exact.low))
    assert judge(folder, table, "--metric solved", ">= 0.8")["more_runs"] > 0


def test_several_arms_share_the_level_and_the_plot_keeps_names_as_text(folder):
    table = LONG + "".join(f"<b>&,{n},{OLD[n] - n / 1000}\n" for n in range(6))
    found = judge(folder, table, f"{PAIRED} --plot arms.svg")
    assert [each["verdict"] for each in found["arms"]] == ["GO", "NO-GO"]
    assert (found["arm"], found["verdict"]) == ("new", "GO")
    assert found["low"] < judge(folder, LONG, PAIRED)["low"]
    assert "<b>&" in ElementTree.parse(folder / "arms.svg").getroot().itertext()


@pytest.mark.parametrize("flags", [PAIRED, BY_ARM])
def test_the_runs_that_it_asks_for_settle_it_about_as_often_as_it_says(folder, flags):
    def table(count, draw):
        rows = (f"{arm},{n},{draw(arm, n)}\n" for arm in ("old", "new") for n in range(count))
        return "method,seed,acc\n" + "".join(rows)

    # A gain of 0.5, with an SD of 1 in a pair's difference or else in each arm.
    steps, random = [-1.2247, -0.6124, 0, 0.6124, 1.2247], Random(0)
    noisy = ("new",) if flags == PAIRED else ("old", "new")
    first = table(5, lambda arm, n: 0.5 * (arm == "new") + 1.033 * steps[n] * (arm in noisy))
    count = 5 + judge(folder, first, flags, ">= 0")["more_runs"]

    def draw(arm, _):
        return 0.5 * (arm == "new") + random.gauss(0, 1) * (arm in noisy)

    verdicts = [judge(folder, table(count, draw), flags, ">= 0")["verdict"] for _ in range(60)]
    assert 40 <= verdicts.count("GO") <= 56


@pytest.mark.parametrize("cell", ["", "NaN"])
def test_a_run_with_no_score_never_helps_unless_the_owner_says_why(folder, cell):
    table = LONG + f"old,6,0.7\nnew,6,{cell}\n"
    found = judge(folder, table, PAIRED)
    assert found["verdict"] == "INCONCLUSIVE"
    assert "1 run of new with no score (line 15)" in json.dumps(found["notes"])
    last = judge(folder, WIDE + f"6,0.7,{cell}\n", "--metric new --control old")
    assert last["verdict"] == "INCONCLUSIVE"
    assert judge(folder, table, f"{PAIRED} --skip-missing")["verdict"] == "GO"


@pytest.mark.parametrize(
    ("table", "flags", "said"),
    [
        (LONG, "--metric ac", "which `--metric` names. Did you mean `acc`?"),
        (LONG, "--metric acc --arm methd", "which `--arm` names. Did you mean `method`?"),
        (LONG, BY_ARM.replace("old", "odl"), "no run with `odl`"),
        (LONG, "--metric acc --control old", "name that in --arm"),
        (LONG, "--metric method", "runs.csv:2: has `old` in the column `method`"),
        (LONG + "new,0,0.5\n", PAIRED, "several rows of new for the unit `0`"),
        (LONG + ",7,0.5\n", PAIRED, "runs.csv:14: has no value in the column `method`"),
        (LONG.replace("new,", "new,1"), PAIRED, "0 units that `new` and `old` share"),
        (LONG[: LONG.index("new")], BY_ARM, "nothing to compare"),
        ("seed,acc\n1,0.5\n", "--metric acc", "has 1 score of `acc`"),
        ("seed,acc\n", "--metric acc", "has no rows"),
        (LONG, "--metric acc --ratio --plot runs.csv", "--ratio needs --control. --plot writes"),
        (LONG + "new,6,inf\n", BY_ARM, "runs.csv:14: has an infinite number"),
        (LONG.encode("utf-16"), BY_ARM, "Save it as UTF-8"),
        (LONG, "--metric acc --plot absent/a.svg", "cannot be written"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(folder, table, flags, said):
    assert said in folder.refused(*arguments(folder, table, flags, ">= 0.5"))


def test_percentages_are_the_fractions_that_a_spreadsheet_shows(folder):
    shown = re.sub(r"0\.(\d\d)(\d*)", r"\1.\g<2>0%", LONG)
    found, plain = judge(folder, shown, PAIRED), judge(folder, LONG, PAIRED)
    assert found["arms"] == plain["arms"]
    assert "one point is 0.01" in found["notes"][0]
    assert "write '>= 0.015'" in folder.refused(*arguments(folder, shown, PAIRED, ">= 1.5"))
    assert "Leave out the %" in folder.lab(*arguments(folder, shown, PAIRED, ">= 1%"), code=2).err


def test_runs_are_paired_on_several_columns(folder):
    split = re.sub(r",(\d),", lambda n: ",{},{},".format(*divmod(int(n[1]), 3)), LONG)
    table = split.replace("seed", "data set,seed")
    assert "a second --unit" in folder.refused(*arguments(folder, table, PAIRED, ">= 0"))
    assert judge(folder, table, f"{PAIRED} --unit 'data set'") == judge(folder, LONG, PAIRED)


def test_arms_that_are_left_out_share_none_of_the_level(folder):
    three = LONG + "".join(f"other,{seed},0.{seed}\n" for seed in range(6))
    assert judge(folder, three, f"{PAIRED} --only new") == judge(folder, LONG, PAIRED)
    assert "`new`" in folder.refused(*arguments(folder, three, f"{PAIRED} --only nwe", ">= 0"))


def test_a_threshold_that_lets_the_arm_be_worse_is_pointed_out(folder):
    def said(gate):
        return folder.lab(*arguments(folder, LONG, PAIRED, gate)).out

    assert "lets the arm be worse" in said("<= 0.01")
    assert "lets the arm be worse" not in said("<= -0.01")


def test_a_column_is_offered_under_its_prefix(folder):
    folder.write("runs.csv", "name,eval/acc\na,1\nb,2\n")
    assert "`eval/acc`?" in folder.refused("judge", "runs.csv", "--metric", "acc", "--gate", ">= 0")

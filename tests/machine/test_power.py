import pytest

from support.sealing import with_data
from support.study import experiment, protocol


@pytest.fixture
def unsized(study):
    study.write("PROTOCOL.md", protocol([experiment(units=None)]))
    study.lab("init")
    return study


def test_it_answers_before_any_plan_or_pilot(unsized):
    assert "give `--effect` and `--sd`" in unsized.lab("power").out
    (entry,) = unsized.lab("power", "--effect", 1.1, "--sd", 2**0.5, "--json").json["experiments"]
    claim = entry["claims"]["treatment"]
    assert (entry["units"], entry["most_trials"], entry["cost"]) == (25, 100, None)
    assert claim["power"] >= 0.8
    assert 1.05 < claim["detectable"] <= 1.1


def test_fewer_units_have_less_power(unsized):
    said = unsized.lab("power", "exp01", "--effect", 1.1, "--sd", 1.4, "--units", 8, "--json")
    claim = said.json["experiments"][0]["claims"]["treatment"]
    assert claim["power"] < 0.3
    assert claim["detectable"] > 1.5


@pytest.mark.parametrize("flags", [("--sd", "0"), ("--effect", "nan"), ("--effect", "3%")])
def test_bad_numbers_are_refused(unsized, flags):
    assert flags[1] in unsized.lab("power", *flags, code=2).err


def test_it_draws_no_split(study):
    with_data(study)
    study.lab("init")
    before = study.snapshot(), study.git("rev-parse", "HEAD")
    assert "6 units a stage" in study.lab("power").out
    assert (study.snapshot(), study.git("rev-parse", "HEAD")) == before


@pytest.mark.slow
def test_after_a_pilot_it_gives_the_size_and_the_cost_that_the_seal_takes(study):
    paid = "sh code/score.sh {}; echo cost_usd: 0.25"
    arms = {"control": paid.format(0.52), "treatment": paid.format(0.9)}
    budgets = {"money_usd": 12}
    study.write("PROTOCOL.md", protocol([experiment(units=None, arms=arms)], budgets=budgets))
    study.walk_to("pilot").lab("run", "pilot", "--units", 4)
    (entry,) = study.lab("power", "--json").json["experiments"]
    assert (entry["units"], entry["cost"]["cost_usd"]) == (9, 9)  # $2.50 is spent
    assert entry["cost"]["seconds"] > 0
    assert "$9.00, going by the pilot trials" in study.lab("power").out
    assert study.walk_to("execute").last("run.sealed")["reserved"]["cost_usd"] == 9


@pytest.mark.parametrize(("rows", "warned"), [(300, True), (900, False)])
def test_power_on_a_few_rows_a_unit_comes_with_a_warning(study, rows, warned):
    with_data(study, rows)
    study.lab("init")
    assert ("5 rows a unit, the power is only a rough guide" in study.lab("power").out) == warned
    assert ("rows a unit" in study.lab("power").out) == warned

"""What could give no finding is found before it costs a night or a seal."""

from pathlib import Path

import pytest

from support.searching import X, explored, search
from support.study import SCORE_SCRIPT, experiment, protocol


def test_validate_names_too_few_units(study):
    study.write("PROTOCOL.md", protocol([experiment(units=2)]))
    assert "exp01 has 2 units" in study.lab("validate", code=1).err


def test_validate_names_missing_data_but_lets_a_clone_lack_it(study):
    source = {"path": "~/rows.csv", "target": "y"}
    study.write("PROTOCOL.md", protocol([], data=source))
    assert "rows.csv" in study.lab("validate", code=1).err
    rows = Path.home() / "rows.csv"
    rows.write_text("x,y\n" + "".join(f"{n},{n % 2}\n" for n in range(100)))
    study.lab("init")
    rows.unlink()
    assert "rows.csv" in study.lab("validate").err


@pytest.mark.slow
def test_a_search_that_found_nothing_spends_no_seal(study):
    explored(search(study, parameters={"x": X | {"default": 7}}, candidates=3))
    assert "Nothing beat the starting point" in study.refused("certify")
    study.lab("loop")
    assert not study.events("run.sealed", "gate.requested")
    assert "Nothing beat" in study.last("run.abandoned")["reason"]
    assert study.last("project.concluded")["findings"] == {"H1": "UNCERTAIN"}


@pytest.mark.slow
def test_an_arm_that_always_fails_opens_one_gate(study):
    study.write(
        "PROTOCOL.md", protocol([experiment(units=14, looks=False)], trial={"write": ["~/shared"]})
    )
    crash = '[ "$LAB_ARM" = control ] || [ ! -e "$HOME/shared/broken" ] || exit 1\n'
    study.write("code/score.sh", crash + SCORE_SCRIPT)
    (Path.home() / "shared").mkdir()
    study.walk_to("execute")
    (Path.home() / "shared/broken").touch()
    study.lab("loop")
    assert "All 3 sealed trials of exp01 treatment" in study.state["awaiting"]["question"]
    study.lab("gate", "resolve", "--approve")
    study.lab("loop")
    assert len(study.events("gate.requested")) == 1
    assert study.last("run.done")["verdicts"] == {"H1": "INCONCLUSIVE"}


@pytest.mark.slow
@pytest.mark.parametrize("expect", [0.1001, None])
def test_a_hopeless_expectation_is_put_to_the_owner_and_a_poor_pilot_is_not(study, expect):
    study.write("PROTOCOL.md", protocol([experiment(treatment=0.62, expect=expect)]))
    study.walk_to("pilot").lab("run", "pilot", "--units", 4)
    if expect:
        assert "probably decide nothing" in study.lab("state", "set", "phase=execute", code=1).err
        study.lab("gate", "resolve", "--approve")
    study.lab("state", "set", "phase=execute")
    assert len(study.events("run.sealed")) == 1

import json

import pytest

from support.searching import TUNE_SCRIPT, X, search
from support.study import experiment, protocol

SEARCH = {"type": "search", "arms": {"control": "sh code/tune.sh {x} 0.001"}, "candidates": 50}


def test_the_controls_values_are_bound_like_its_command(study):
    study.write("PROTOCOL.md", protocol([experiment(**SEARCH)]))
    study.lab("init")

    def draft(default):
        entry = {"id": "exp01", "parameters": {"x": {**X, "default": default}}}
        return "plan", "set", json.dumps({"experiments": [entry]})

    study.lab(*draft(7), role="phase")
    assert "H1 changes its parameters" in study.refused(*draft(0), role="phase")


def test_a_control_that_never_ran_is_not_sealed(study):
    search(
        study,
        f'[ "$1" = 1 ] && [ "${{LAB_ARM#c0}}" != "$LAB_ARM" ] && exit 3\n{TUNE_SCRIPT}',
        candidates=3,
    )
    study.walk_to("pilot").lab("run", "pilot")
    assert "never gave a score" in study.refused("certify")


def test_a_mistyped_placeholder_is_refused(study):
    search(study, arms={"control": "sh code/tune.sh {xx} ${HOME}"})
    assert "Did you mean `x`?" in study.refused("init")


def test_a_lower_is_better_gate_reads_like_its_criterion(study):
    lower = experiment(**SEARCH, metric="error", gate={"direction": "<=", "value": -0.01})
    criterion = "error is at least 0.01 lower than the control's."
    study.write("PROTOCOL.md", protocol([lower], criterion=criterion))
    assert study.lab("validate").err == ""


@pytest.mark.slow
def test_each_of_two_searches_leaves_room_for_both_certificates(study):
    both = [experiment(number, **SEARCH, parameters={"x": X}, seed=1) for number in (1, 2)]
    study.write("code/tune.sh", TUNE_SCRIPT + "echo cost_usd: 1\n")
    study.write("PROTOCOL.md", protocol(both, budgets={"money_usd": 95}))
    study.lab("loop")
    assert study.state["status"] == "concluded"
    assert study.state["lab"]["spend"]["cost_usd"] <= 95

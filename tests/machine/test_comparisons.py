"""Any arm against any other, and a 2 x 2."""

import json

import pytest

from support.study import experiment, protocol

MEANS = {"control": 0.1, "warm": 0.3, "decay": 0.11, "both": 0.71}
ARMS = {name: f"sh code/score.sh {mean}" for name, mean in MEANS.items()}
FACTORS = {"warmup": ["warm", "both"], "decay": ["decay", "both"]}


def write(study, hypotheses=None, **keys):
    entry = experiment(**{"arms": ARMS, "units": None, "design": "lean", **keys})
    study.write("PROTOCOL.md", protocol([entry], hypotheses=hypotheses))
    return study


def estimates(result):
    found = {c["claim"]["arm"]: c["first"]["gate"]["estimate"]["value"] for c in result["claims"]}
    return pytest.approx(found, abs=0.025, rel=0.1)


@pytest.mark.slow
def test_a_2_by_2_gives_two_main_effects_and_their_interaction(study):
    write(study, factors=FACTORS).lab("loop")
    result = study.results()["H1"]
    effects = {"with warmup": 0.4, "with decay": 0.21, "warmup's effect with decay": 0.4}
    assert (result["finding"], effects) == ("SUPPORTED", estimates(result))
    claims = json.loads(study.read("runs/r001/seal.json"))["experiments"]["exp01"]["claims"]
    assert [each["designs"]["first"]["level"] for each in claims] == [0.025 / 3] * 3
    study.lab("validate")
    study.clone().lab("verify")


@pytest.mark.slow
def test_two_harms_that_interact_support_nothing(study):
    means = {"control": 0.9, "warm": 0.5, "decay": 0.51, "both": 0.45}
    arms = {name: f"sh code/score.sh {mean}" for name, mean in means.items()}
    result = write(study, factors=FACTORS, arms=arms).walk_to("decide").results()["H1"]
    assert [each["verdict"] for each in result["claims"]] == ["NO-GO", "NO-GO", "GO"]
    assert result["finding"] == "REFUTED"


@pytest.mark.slow
def test_an_interaction_of_ratios_is_a_ratio_of_ratios(study):
    gate = {"direction": ">=", "value": 1.1, "of": "ratio"}
    write(study, factors=FACTORS, gate=gate, comparisons=[{"effect": "interaction"}]).walk_to(
        "decide"
    )
    assert estimates(study.results()["H1"]) == {"warmup's effect with decay": 0.71 / 0.11 / 3}


@pytest.mark.slow
def test_comparisons_share_their_trials_and_serve_hypotheses_of_their_own(study):
    comparisons = [
        {"arm": "both", "against": "warm"},
        {"arm": "decay", "against": "warm", "hypothesis": "H2"},
        {"arm": "warm", "hypothesis": "H3", "gate": {"direction": ">=", "value": 0.2}},
    ]
    write(study, ["H1", "H2", "H3"], comparisons=comparisons).walk_to("decide")
    found = {name: each["finding"] for name, each in study.results().items()}
    assert found == {"H1": "SUPPORTED", "H2": "REFUTED", "H3": "UNCERTAIN"}
    assert estimates(study.results()["H2"]) == {"decay": -0.19}
    study.lab("decide", "rerun", "--reason", "H3 is open.")
    study.lab("plan", "set")
    (planned,) = json.loads(study.read("plan.json"))["experiments"]
    assert [each["hypothesis"] for each in planned["comparisons"]] == ["H3"]
    assert not study.events("gate.overridden")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"comparisons": [{"arm": "wram"}]}, "Did you mean `warm`"),
        ({"comparisons": [{"arm": "warm", "against": "warm"}]}, "against itself"),
        ({"comparisons": [{"arm": "warm"}, {"arm": "warm"}]}, "twice"),
        ({"comparisons": [{"effect": "warmup"}]}, "needs `factors`"),
        ({"comparisons": [{"against": "warm"}]}, "either `arm`"),
        ({"comparisons": [{"arm": "warm", "hypothesis": "H9"}]}, "not under Hypotheses"),
        ({"factors": {"warmup": ["warm", "both"]}}, "must give two factors"),
        ({"factors": {**FACTORS, "decay": ["control", "both"]}}, "must give two factors"),
        ({"factors": FACTORS, "comparisons": [{"effect": "warm-up"}]}, "is no factor"),
    ],
)
def test_a_mistake_is_named(study, keys, words):
    assert words in write(study, **keys).refused("init")


def test_a_draft_cannot_choose_what_is_compared(study):
    write(study).lab("init")
    draft = {"experiments": [{"id": "exp01", "comparisons": [{"arm": "both", "against": "decay"}]}]}
    assert "only in the protocol" in study.refused("plan", "set", json.dumps(draft))

"""A search's keys, the values that a proposer may give, and what it is told."""

import pytest
from pydantic import ValidationError

from nightlab.contract.errors import LabError
from nightlab.experiments.search import values
from nightlab.experiments.search.history import Variant
from nightlab.experiments.search.proposing import memory
from nightlab.experiments.search.rows import CandidateRow
from nightlab.experiments.search.spec import SearchSpec
from support.searching import X, candidates, explored, search
from support.study import experiment

RATE = {"type": "float", "low": 0.001, "high": 1, "default": 1, "aliases": "learning_rate"}
PARAMETERS = {
    "x": X,
    "lr": RATE,
    "solver": {"type": "choice", "choices": ["Adam", "sgd"], "default": "sgd"},
}


def spec(**keys):
    keys = {"type": "search", "arms": {"control": "true"}, "parameters": PARAMETERS, **keys}
    return SearchSpec.model_validate(experiment(**keys))


def test_it_stops_at_its_target(study):
    explored(search(study, target=0.8, candidates=50))
    assert study.last("search.closed")["reached"]
    assert candidates(study)[-1]["score"] >= 0.8
    assert all(each["score"] < 0.8 for each in candidates(study)[:-1])


def test_lower_can_be_better(study):
    keys = {"gate": {"direction": "<=", "value": -0.1}, "parameters": {"x": {**X, "default": 7}}}
    closed = explored(search(study, **keys)).last("search.closed")
    assert closed["winner"]["score"] < closed["start"]["score"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"parameters": {"x": {**X, "default": 11}}}, "from `low` to `high`"),
        ({"parameters": {"x": {**X, "high": 9.5}}}, "must be whole"),
        ({"parameters": {"x": {**X, "log": True}}}, "above 0"),
        ({"parameters": {"x": {**X, "low": -4, "halve_for": "guard"}}}, "below 0"),
        ({"parameters": {"x": {"type": "bool", "default": True, "low": 0}}}, "no `low`"),
        ({"parameters": {"x": {"type": "choice", "choices": [1], "default": 2}}}, "`choices`"),
        ({"parameters": {"seed": X}}, "the lab sets"),
        ({"axes": {"a": {"files": "code/a"}}}, "of code, or of values"),
        ({"parameters": None, "proposer": "random"}, "needs `parameters`"),
        ({"arms": {"control": "a", "other": "b"}}, "one command"),
    ],
)
def test_a_goal_that_cannot_be_searched_is_refused(keys, said):
    with pytest.raises(ValidationError, match=said):
        spec(**keys)


def test_keywords_are_taken_in_any_case():
    found = spec(proposer="Random", recovery="NONE", parameters={"x": {**X, "type": "Int"}})
    assert (found.proposer, found.recovery, found.parameters["x"].type) == ("random", "none", "int")


def test_values_are_taken_as_models_write_them():
    given, repairs = values.validated(spec(), {"X": 2.0, "Learning-Rate": "1e-2", "solver": "adam"})
    assert given == {"x": 2, "lr": 0.01, "solver": "Adam"}
    assert repairs == ["X -> x", "Learning-Rate -> lr"]


def test_the_start_is_known_again_however_it_is_spelled():
    given, _ = values.validated(spec(), {"x": 1.0, "lr": 1, "solver": "SGD"})
    assert Variant(given).digest == Variant(spec().defaults).digest


@pytest.mark.parametrize(
    "bad",
    [
        {"x": 11},
        {"x": 1.5},
        {"x": True},
        {"lr": "nan"},
        {"y": 1},
        {"solver": 3},
        {"lr": 1, "LR": 1},
        [1],
        None,
    ],
)
def test_other_values_are_refused(bad):
    with pytest.raises(LabError):
        values.validated(spec(), bad)


def test_the_table_is_capped_and_the_baseline_and_what_was_kept_outlast_the_rest():
    tried = [
        CandidateRow(
            f"c{number:03d}", "Ein großer Einfall. " * 50, None, "crash", "why " * 99, number == 3
        )
        for number in range(500)
    ]
    _, *lines, left_out = memory.table("score", tried).splitlines()
    assert memory.MAX_BYTES * 0.9 < len("\n".join(lines).encode()) <= memory.MAX_BYTES
    assert [line[:4] for line in (*lines[:2], lines[-1])] == ["c000", "c003", "c499"]
    assert left_out == f"{500 - len(lines)} older ones are left out."

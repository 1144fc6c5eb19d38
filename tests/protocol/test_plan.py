import json

import jsonschema
import pytest

from nightlab.contract.errors import LabError
from nightlab.protocol.plan import compile_plan, plan_schema, read_plan
from nightlab.protocol.schema import Experiment
from support.protocol_texts import EXPERIMENT, parse, spec_for, text

DATA = "data: {path: ~/digits.csv, target: label}\n"
NOW = "2026-01-31T22:00:00Z"
DRAFTED = {
    "id": "exp01",
    "hypothesis": "H1",
    "metric": "accuracy",
    "gate": {"direction": ">=", "value": 0.02},
    "arms": {"control": "python train.py", "treatment": "python train.py --shift {seed}"},
}
BELOW_100 = {"metric": "accuracy", "direction": "<=", "value": 100, "of": "each"}
FULL = DRAFTED | {
    "slug": "shift",
    "smoke": "--quick",
    "units": 12,
    "time_limit": "90s",
    "range": [0, 1],
    "guards": [{"metric": "ms", "direction": "<=", "value": 100, "of": "each"}],
    "kill": [
        {"metric": "loss", "direction": ">=", "value": "1e3"},
        {"pattern": "out of memory"},
        {"silent": "2m"},
    ],
}


def compiled(*entries, extra=""):
    return compile_plan(parse(text(extra)), {"experiments": list(entries)}, spec_for)


def test_spelled_and_drafted_give_the_same_plan():
    assert compile_plan(parse(text(EXPERIMENT)), None, spec_for) == compiled(DRAFTED)


def test_a_draft_completes_a_partial_entry_and_spelled_ones_are_added():
    extra = EXPERIMENT + "  - {id: exp02, time_limit: 5m, metric: loss}\n"
    drafted = {key: DRAFTED[key] for key in ("hypothesis", "gate", "arms")}
    plan = compiled(drafted | {"id": "exp02", "time_limit": 300}, extra=extra)
    assert [(each.id, each.metric) for each in plan.experiments] == [
        ("exp01", "accuracy"),
        ("exp02", "loss"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"metric": "f1"},
        {"gate": {"direction": ">=", "value": 0.01}},
        {"gate": {"direction": ">=", "value": 0.02, "of": "ratio"}},
        {"arms": DRAFTED["arms"] | {"control": "python weak.py"}},
        {"arms": DRAFTED["arms"] | {"extra": "python other.py"}},
    ],
)
def test_what_is_spelled_binds(change):
    with pytest.raises(
        LabError, match=rf"plan.json: `experiments\[0\].{next(iter(change))}` differs"
    ):
        compiled(DRAFTED | change, extra=EXPERIMENT)


@pytest.mark.parametrize(
    ("spelled", "drafted"),
    [
        ("gate: {direction: '<=', value: -2}", {"guards": [BELOW_100 | {"unit": "ms"}]}),
        (
            f"guards: [{json.dumps(BELOW_100)}]",
            {"gate": {"direction": "<=", "value": -2, "unit": "ms"}},
        ),
    ],
)
def test_a_drafted_unit_never_puts_the_owners_threshold_on_another_scale(spelled, drafted):
    entry = {key: DRAFTED[key] for key in ("id", "hypothesis", "metric", "arms")}
    with pytest.raises(LabError, match=r"`unit` that .* lacks"):
        compiled(entry | drafted, extra=f"experiments: [{{id: exp01, {spelled}}}]\n")


def test_a_draft_may_label_a_spelled_gate():
    plan = compiled({"id": "exp01", "gate": DRAFTED["gate"] | {"unit": "share"}}, extra=EXPERIMENT)
    assert plan.get("exp01").gate.words() == "difference >= 0.02 share"


def test_the_written_plan_has_the_keys_of_format_1_3_and_fits_its_schema():
    written = compiled(FULL).to_json(2, 3, NOW)
    jsonschema.validate(written, plan_schema())
    (entry,) = written["experiments"]
    assert entry["spec"] == "runs/r002/specs/exp01_shift.md"
    assert entry["baselines"] == ["control"]
    assert entry["budget"] == {"max_wall_clock": "90s", "trials": 48}
    assert entry["kill_criteria"] == [
        "loss >= 1000",
        "output matches /out of memory/",
        "no output for 2m",
    ]
    del entry["gate"]["value"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(written, plan_schema())


def test_the_schema_describes_every_common_key():
    described = plan_schema()["properties"]["experiments"]["items"]["properties"]
    assert set(Experiment.model_fields) <= set(described)


@pytest.mark.parametrize("extra", ["", EXPERIMENT, EXPERIMENT + "    scorer: accuracy\n" + DATA])
@pytest.mark.parametrize("entry", [DRAFTED, FULL])
def test_a_written_plan_reads_back_and_feeds_back(entry, extra):
    plan = compiled(entry, extra=extra)
    written = json.loads(json.dumps(plan.to_json(1, 1, NOW)))
    assert read_plan(written, spec_for) == plan
    assert compile_plan(parse(text(extra)), written, spec_for) == plan


def test_the_keys_of_format_1_3_are_understood():
    old = {"budget": {"max_wall_clock": "5m", "trials": 3}, "spec": "runs/r001/specs/exp01_a-b.md"}
    plan = compiled(DRAFTED | old)
    assert (plan.get("exp01").time_limit, plan.slug("exp01")) == (300, "a-b")


def test_a_builtin_scorer_may_be_named_or_left_out():
    assert compiled(DRAFTED | {"scorer": "accuracy"}, extra=DATA) == compiled(DRAFTED, extra=DATA)


@pytest.mark.parametrize(
    ("change", "extra", "message"),
    [
        ({"hypothesis": "H2"}, "", "not under Hypotheses"),
        ({"metric": "f1"}, DATA, "scorer` is missing"),
        ({"metric": "acc", "scorer": "accuracy"}, DATA, "must be `accuracy`"),
        ({"scorer": "accuracy"}, "", "needs `data`"),
        ({"spec": "runs/r001/specs/../../../x.md"}, "", "must be a file in runs/rNNN/specs/"),
        ({"slug": "../x"}, "", "one word"),
        ({"budget": {"max_wall_clock": "3h"}}, "", "allows 10m"),
        ({"budget": {"max_wall_clock": "1m"}, "time_limit": "2m"}, "", "another limit"),
        ({"unit": 3}, "", "Did you mean `units`"),
        ({"arms": None}, "", "arms` is missing"),
        ({"id": "EXP01"}, EXPERIMENT, "only in case"),
    ],
)
def test_a_faulty_draft_is_refused(change, extra, message):
    with pytest.raises(LabError, match=message):
        compiled(DRAFTED | change, extra=extra)


def test_every_hypothesis_needs_an_experiment():
    with pytest.raises(LabError, match=r"no experiment for H1\. Propose one.*`question` gate"):
        compile_plan(parse(text()), None, spec_for)


def test_a_partial_entry_that_nothing_completes_is_named_in_the_protocol():
    with pytest.raises(
        LabError, match=r"PROTOCOL.md:\d+: `experiments\[0\].hypothesis` is missing"
    ):
        compile_plan(parse(text("experiments: [{id: exp01}]\n")), None, spec_for)


def test_an_unknown_experiment_is_refused():
    with pytest.raises(LabError, match="Did you mean `exp01`"):
        compiled(DRAFTED).get("exp1")


def test_a_guard_in_words():
    assert compiled(FULL).get("exp01").guards[0].words() == "ms <= 100 in every trial"

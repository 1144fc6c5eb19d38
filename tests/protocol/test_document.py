import json
import re
from pathlib import Path
from unicodedata import normalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nightlab.contract.errors import LabError
from nightlab.contract.phases import PROTOCOL_SECTIONS
from nightlab.protocol import document
from nightlab.protocol.plan import compile_plan
from support.protocol_texts import (
    CRITERION,
    EXPERIMENT,
    FIRST_EXTRA_LINE,
    line_of,
    parse,
    spec_for,
    text,
)

TEMPLATE = Path(__file__).parents[2] / "PROTOCOL.md"


def refusal(written):
    with pytest.raises(LabError) as caught:
        parse(written)
    return str(caught.value)


def test_a_protocol_is_read():
    written = text(EXPERIMENT)
    protocol = parse(written)
    assert protocol.front.budgets.max_wall_clock_per_trial == 600
    assert protocol.front.created == "2026-01-31"
    assert protocol.front.edit == ("code",)
    assert tuple(protocol.sections) == PROTOCOL_SECTIONS
    assert protocol.sections["Guardrails"] == "- Equal compute."
    assert protocol.hypotheses == {
        "H1": document.Hypothesis(
            "H1", "Shifting raises accuracy.", CRITERION, line_of(written, CRITERION)
        )
    }
    assert json.loads(json.dumps(protocol.spelled))["exp01"]["gate"]["value"] == 0.02
    assert protocol.warnings == []


def test_the_template_is_refused_until_filled_and_its_comments_are_valid():
    template = TEMPLATE.read_text()
    assert refusal(template).startswith("PROTOCOL.md:2: still holds the placeholder REPLACE-ME")
    filled = template.replace("**H1**: REPLACE-ME\n", f"**H1**: {CRITERION}\n")
    filled = filled.replace("REPLACE-ME", "mine")
    assert parse(filled).spelled == {}
    uncommented = parse(re.sub(r"(?m)^# (?=[a-z ])", "", filled))
    assert uncommented.warnings == []
    assert compile_plan(uncommented, None, spec_for).get("exp01").metric == "accuracy"


def test_the_example_in_the_templates_comment_is_no_criterion():
    assert "H1 has no number" in refusal(TEMPLATE.read_text().replace("REPLACE-ME", "mine"))


@pytest.mark.parametrize(
    "save",
    [
        lambda t: "\ufeff" + t.replace("\n", "\r\n"),
        lambda t: "# My study\n<!-- a draft -->\n\n" + t,
        lambda t: t.replace(" ", "\xa0"),
        lambda t: t.replace("research", "Research").replace("gated", "GATED"),
        lambda t: t.replace("10m", "\uff11\uff10m"),
        lambda t: t.replace("- **H1**: ", "H1\uff1a"),
        lambda t: "\n\n" + t.replace("\n", "  \n"),
        lambda t: re.sub(r"## (.*)", lambda m: f"#### {m[1].upper()} ##", t),
        lambda t: re.sub(r"## (.*)", r"## 1. **\1:**", t).replace("&", "and"),
        lambda t: re.sub(r"## (.*)", r"\1\n-----", t),
        lambda t: t.replace("- **H1**:", "* **H1:**"),
        lambda t: t.replace("- **H1**:", "1. h1 —"),
        lambda t: t.replace("- **H1**: ", "H1: "),
        lambda t: t.replace("- **H1**: ", "### H1\n\n"),
        lambda t: re.sub(r"- \*\*H1\*\*: (.*)", r"| id | text |\n|--|--|\n| H1 | \1 |", t),
        lambda t: t.replace("2 points higher", "2\n  points higher"),
        lambda t: t.replace("## Prior", "Across 10 seeds.\n\n## Prior"),
        lambda t: t.replace("## Prior", "<!--\n- **H2**: 5\n-->\n```sh\n# Idea\n```\n## Prior"),
    ],
)
def test_other_ways_of_saving_it_mean_the_same(save, tmp_path):
    (tmp_path / "PROTOCOL.md").write_bytes(save(text(EXPERIMENT)).encode())
    clean, saved = parse(text(EXPERIMENT)), document.load(tmp_path / "PROTOCOL.md", spec_for)
    assert (saved.front, saved.spelled) == (clean.front, clean.spelled)
    assert [(h.id, h.statement, h.criterion) for h in saved.hypotheses.values()] == [
        ("H1", "Shifting raises accuracy.", CRITERION)
    ]


@pytest.mark.parametrize("word", ["précision", "정확도", "सटीकता", "точность"])
def test_names_and_prose_may_be_in_any_script_with_accents_in_either_form(word):
    written = text(EXPERIMENT).replace("accuracy", word).replace("id: shift", f"id: {word}")
    protocol = parse(normalize("NFD", written))
    assert protocol.front.id == compile_plan(protocol, None, spec_for).get("exp01").metric == word
    assert protocol.hypotheses["H1"].statement == f"Shifting raises {word}."


@pytest.mark.parametrize(
    "criterion", ["准确率至少提高0.02。", "at least \uff10\uff0e\uff10\uff12 more"]
)
def test_a_criterions_number_is_found_in_other_scripts(criterion):
    assert parse(text(criterion=criterion)).hypotheses["H1"].criterion == criterion
    assert parse(text(EXPERIMENT, criterion)).warnings == []
    assert parse(text(EXPERIMENT.replace("0.02", "2.0"), criterion)).warnings


@pytest.mark.parametrize(
    ("extra", "read", "expected"),
    [
        ("edit: [code/, ./train.py, a//b/../c]", lambda f: f.edit, ("code", "train.py", "a/c")),
        ("edit: données/", lambda f: f.edit, ("données",)),
        ("trial:", lambda f: f.trial.network, False),
        ("trial: {network: yes}", lambda f: f.trial.network, True),
        ("trial: {memory: 8G}", lambda f: f.trial.memory, 8 * 2**30),
        ("trial: {memory: 1.5 GiB}", lambda f: f.trial.memory, 3 * 2**29),
        ("data: {path: x.csv, target: 0, reserve: 1e-1}", lambda f: f.data.reserve, 0.1),
    ],
)
def test_values_as_people_type_them(extra, read, expected):
    assert read(parse(text(extra + "\n")).front) == expected


@pytest.mark.parametrize(
    ("written", "seconds"), [("90s", 90), ("1h30m", 5400), ("1.5 hours", 5400), ('"2D"', 172800)]
)
def test_durations(written, seconds):
    protocol = parse(text().replace("10m", written))
    assert protocol.front.budgets.max_wall_clock_per_trial == seconds


def test_a_duration_with_no_unit_is_seconds_with_a_warning():
    (warning,) = parse(text().replace("10m", "8")).warnings
    assert "is 8 seconds" in warning


@pytest.mark.parametrize(
    ("extra", "offset", "message"),
    [
        ("experiment: []", 0, "Did you mean `experiments`?"),
        (
            "trial:\n  netwrok: true",
            1,
            "`trial.netwrok` is not a known key. Did you mean `network`",
        ),
        ("kind: writing", 0, "`kind` is given twice, first on line 4"),
        ("trial:\n\tgpus: 1", 1, "not tabs"),
        ("trial:\n  gpus: true", 1, "not true or false"),
        ("trial:\n  memory: 8", 1, "with its unit"),
        ("trial:\n  env: [KEY=hunter2]", 1, "name alone"),
        ("trial:\n  image: a: b", 1, "Quote a value that holds a colon"),
        ("trial:\n  image: !big", 1, "YAML tag"),
        ("trial:\n  image: a\x07", 1, "control character"),
        ("data:\n  path: x.csv", 0, "`data.target` is missing"),
        ("data: {path: x, target: y, reserve: 40%}", 0, "plain number"),
        ("data: {path: x, target: y, reserve: 40}", 0, "below 1"),
        ("data: {path: x, target: y, group: y}", 0, "another column"),
        ("edit: [.]", 0, "whole project"),
        ("edit: [code/../..]", 0, "inside the project"),
        ("edit: [/srv/code]", 0, "inside the project"),
        ("edit: ['code/*.py']", 0, "plain file or folder"),
        ("edit:\n  - code\n  - tools/", 2, "overlaps tools/lab"),
        ("edit: [Runs/r001]", 0, "overlaps runs"),
        ("edit: [NOTES.md]", 0, "overlaps NOTES.md"),
        ("experiments:\n  - metric: loss", 1, "`experiments[0].id` is missing"),
        ("experiments:\n  - id: e1\n  - id: E1", 2, "earlier experiment"),
        ("experiments:\n  - id: ../x", 1, "one word"),
    ],
)
def test_a_fault_in_the_frontmatter_is_named_with_its_line(extra, offset, message):
    said = refusal(text(extra + "\n"))
    assert said.startswith(f"PROTOCOL.md:{FIRST_EXTRA_LINE + offset}: ")
    assert message in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("gate: {direction: >=, value: 1}", "Quote the direction"),
        ("gate:\n      value: 1\n      direction: >=", "Quote the direction"),
        ("arms: {only: python a.py --seed {seed}}", "Quote a command that holds braces"),
        ("gate: {direction: '>', value: 1}", "must be '>=' or '<='"),
        ("gate: {direction: '>='}", "gate.value` is missing"),
        ("gate: {direction: '>=', value: .nan}", "finite"),
        ("gate: {direction: '>=', value: 1, of: each}", "`each` is for guards"),
        ("gate: {direction: '<=', value: -0.1, of: ratio}", "above 0"),
        ("gate: {direction: '>=', value: 1, of: ratio}\n    arms: {a: x}", "needs a `control`"),
        ("arms: {a: x, b: y}", "must be named `control`"),
        ("arms: {control: x, b c: y}", "one word"),
        ("arms: {control: true}", "quote it"),
        ("metric: a|b", "a name of"),
        ("hypothesis: H2", "is H2, which is not under Hypotheses"),
        ("type: serch", "no type of experiment `serch`"),
        ("candidates: 3", "belongs to another type of experiment. Add `type: search`."),
        ("gate: {direction: '>=', value: 0,02}", "with a decimal point and no comma"),
        ("kill: [{pattern: '(?<!no )error'}]", "no look-around"),
        ("smoek: --quick", "Did you mean `smoke`?"),
        ("scorer: accuracy", "needs `data`"),
        ("time_limit: 11m", "allows 10m"),
        ("time_limit: 1:30", "must be a duration"),
        ("kill: [{metric: loss, value: 9}]", "must have either"),
        ("kill: [{pattern: '('}]", "not a valid regular expression"),
        ("worst: -1\n    range: [0, 1]", "must include `worst`"),
        ("arms: {control: x, b: y}\n    placebo: b", "an arm of its own"),
    ],
)
def test_what_a_partial_experiment_gives_is_checked(key, message):
    said = refusal(text(f"experiments:\n  - id: exp01\n    {key}\n"))
    assert said.startswith(f"PROTOCOL.md:{FIRST_EXTRA_LINE + 2 + key.count(chr(10))}: ")
    assert message in said


def test_a_direction_may_come_from_a_word_processor():
    protocol = parse(text(EXPERIMENT.replace('">="', "“≥”")))
    assert compile_plan(protocol, None, spec_for).get("exp01").gate.direction == ">="


def test_anchors_and_merges_are_followed():
    extra = EXPERIMENT.replace("- id:", "- &first\n    id:") + "  - {<<: *first, id: exp02}\n"
    spelled = parse(text(extra)).spelled
    assert spelled["exp02"] == spelled["exp01"] | {"id": "exp02"}


@pytest.mark.parametrize(
    "criterion",
    ["F1 beats H1's baseline", "better top-5 on CIFAR-10", "wins over 5 seeds, p < 0.05"],
)
def test_a_hypothesis_needs_a_number_or_a_spelled_gate(criterion):
    written = text(criterion=criterion)
    assert refusal(written).startswith(
        f"PROTOCOL.md:{line_of(written, criterion)}: H1 has no number"
    )
    assert parse(text(EXPERIMENT, criterion)).warnings == []


def test_a_spelled_gate_that_the_prose_does_not_bear_out_is_a_warning():
    written = text(EXPERIMENT.replace("0.02", "0.002"))
    (warning,) = parse(written).warnings
    assert warning.startswith(f"PROTOCOL.md:{line_of(written, 'gate:')}: ")
    assert CRITERION in warning


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("## Guardrails", "## Rails", "Add `## Guardrails`"),
        ("## Idea", "## Idea (想法)", ":15: lacks a required section. Make this heading just"),
        ("- **H1**: Shifting", "- Shifting", "has no hypothesis"),
        ("accuracy.\n", "accuracy.\n- **H1**: Again.\n", "states H1 twice"),
        ("**H1**: Accuracy", "**H3**: Accuracy", "criterion for H3"),
        ("---\nid", "id", "must start with a `---` line"),
        ("---\n\n", "\n", "to close its frontmatter"),
        ("money_usd", "money", "Did you mean `money_usd`?"),
    ],
)
def test_a_fault_in_the_structure_is_named(old, new, message):
    assert message in refusal(text().replace(old, new))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("edit: " + "[" * 5000, "levels"),
        ("edit: &a [*a]", "levels"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25)),
            "values",
        ),
        ("#" * 2**16, "64 KB of frontmatter"),
        ("#" * 2**18, "256 KB"),
    ],
    ids=["deep", "circular", "doubling", "frontmatter", "file"],
)
def test_limits(extra, message):
    assert message in refusal(text(extra + "\n"))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.integers(0, len(text(EXPERIMENT))), st.text("{}[]:,-#&*!?<>|'\"\n\t 1eH", max_size=3))
def test_a_slip_anywhere_gives_a_plan_or_a_message(position, slip):
    written = text(EXPERIMENT)
    try:
        protocol = parse(written[:position] + slip + written[position + 1 :])
        outcome = json.dumps(compile_plan(protocol, None, spec_for).to_json(1, 1, "now"))
    except LabError as error:
        outcome = str(error)
    assert outcome.startswith(("PROTOCOL.md:", '{"run"'))

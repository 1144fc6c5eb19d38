"""Seeds on every row, and `unit: row`, through the real loop."""

import json
import re
import shutil
from collections import Counter

import pytest

from support.study import experiment, protocol

pytestmark = pytest.mark.slow

# It is right where x is below its first argument, and else on a share that its second gives.
PREDICT = """\
awk -v skill="$1" -v luck="$2" -v seed="$LAB_SEED" -F'[:,}]' '
    BEGIN { srand(seed % 1000003 + skill) }
    { right = $4 % 100 < skill || rand() < luck
      printf "{\\"id\\": %s, \\"prediction\\": %d}\\n", $2, right ? $4 % 2 : 1 - $4 % 2 }' \\
    "$LAB_CASES" >"$LAB_OUT/predictions.jsonl"
"""
SCORER = """\
import json, os
def read(path, key):
    return {row["id"]: row[key] for row in map(json.loads, open(path))}
answers = read(os.environ["LAB_ANSWERS"], "answer")
given = read(os.environ["LAB_OUT"] + "/predictions.jsonl", "prediction")
hits = {case: float(given[case] == answers[case]) for case in given}
"""
BY_CASE = 'for case in hits: print(json.dumps({"id": case, "hit": hits[case]}))'
IN_ALL = 'print(json.dumps({"hit": sum(hits.values()) / len(hits)}))'


def write(study, *, skill=80, luck=0.1, rows=750, scorer=None, data=(), trials=0, **keys):
    table = study.root.parent / "rows.csv"
    lines = (f"{37 * n % 7919},{37 * n % 7919 % 2},g{n % 30},{n * 3}\n" for n in range(rows))
    table.write_text("x,y,site,day\n" + "".join(lines))
    study.write("code/predict.sh", PREDICT)
    arms = {name: f"sh code/predict.sh {n} {luck}" for name, n in (("control", 40), ("new", skill))}
    if scorer:
        study.write("scorers/hit.py", SCORER + scorer)
        keys |= {"metric": "hit", "scorer": "python3 -IS scorers/hit.py"}
    entry = experiment(**{"metric": "accuracy", "units": None, "arms": arms, **keys})
    source = {"path": str(table), "target": "y", "per_seal": 1, "keep": ["day"], **dict(data)}
    study.write("PROTOCOL.md", protocol([entry], data=source, budgets={"trials": trials}))
    return study


def claim(study, run=1):
    return study.results(run)["H1"]["claims"][0]


def cases(study, purpose):
    launches = (event["data"] for event in study.events("trial.launch"))
    return Counter(each["cases"] for each in launches if each["purpose"] == purpose)


def findings(study):
    return study.last("project.concluded")["findings"]


@pytest.mark.parametrize(("design", "rows"), [("lean", (200, 100)), ("careful", (150, 150))])
def test_every_seed_is_scored_on_all_of_its_stages_rows(study, design, rows):
    write(study, design=design).lab("loop")
    assert findings(study) == {"H1": "SUPPORTED"}
    assert (claim(study)["first"]["rows"], claim(study)["replication"]["rows"]) == rows
    assert (
        len(cases(study, "first"))
        == len(cases(study, "first") + cases(study, "replication")) - 1
        == 1
    )
    assert f"seeds on {rows[0]} rows" in study.read("REPORT.md")
    study.lab("validate")
    (study.root.parent / "rows.csv").unlink()
    study.clone().lab("verify")


def test_the_record_holds_no_rows_score(study):
    write(study, design="lean", scorer=BY_CASE).lab("loop")
    assert findings(study) == {"H1": "SUPPORTED"}
    answered = next(study.root.glob(".lab/out/sealed/*/predictions.jsonl")).read_text()
    ids = "|".join(re.findall(r'"id": *"(\w+)"', answered))
    assert not re.search(ids, study.git("log", "--patch"))
    kept = [json.loads(path.read_text())["hit"] for path in study.root.glob("runs/*/*/*/rows.json")]
    assert {each["clusters"] for each in kept} == {90, 200, 100}
    assert max(len(each["sums"]) for each in kept) < 50


def test_a_scorer_that_gives_only_a_total_is_jackknifed(study):
    write(study, unit="row", scorer=IN_ALL, trials=8).lab("loop")
    estimate = claim(study)["first"]["gate"]["estimate"]
    assert estimate["method"] == "t over rows"
    done = study.last("trial.done")
    kept = json.loads(study.read(f"runs/r001/trials/{done['trial']}/rows.json"))["hit"]
    hit, variance = done["scores"]["hit"], kept["sums"][f"{done['trial']} {done['trial']}"]
    assert kept["clusters"] == 20
    assert 0.4 < variance / (hit * (1 - hit) / kept["rows"]) < 2


def test_a_scorer_that_needs_every_row_keeps_blocks_and_says_why(study):
    needy = f"assert len(hits) > 88\n{IN_ALL}"
    write(study, scorer=needy).walk_to("pilot")
    assert "each seed has a block of rows" in study.lab("power").out


def test_the_check_finds_out_whether_a_scorer_tells_of_its_rows(study):
    study.conf(check_arms="true")
    assert (
        "lean: every seed on 200 rows"
        in write(study, scorer=BY_CASE, design="lean").lab("check").out
    )


def test_such_a_scorer_cannot_be_lean(study):
    write(study, scorer=f"assert len(hits) > 88\n{IN_ALL}", design="lean").walk_to("pilot")
    assert "must print a line for each case" in study.refused("state", "set", "phase=execute")


@pytest.mark.parametrize(("data", "clusters"), [({"group": "site"}, 8), ({"order": "day"}, 14)])
def test_groups_and_spans_of_time_take_the_place_of_rows(study, data, clusters):
    write(study, design="lean", data=data).walk_to("decide")
    done = next(e["data"] for e in study.events("trial.done") if e["data"]["purpose"] == "first")
    kept = json.loads(study.read(f"runs/r001/trials/{done['trial']}/rows.json"))["accuracy"]
    assert (kept["rows"], kept["clusters"]) == (200, clusters)
    assert claim(study)["verdict"] == "GO"


def test_a_fixed_system_is_paid_for_once_on_every_row(study):
    said = write(study, unit="row", skill=51, luck=0).lab("loop").out
    first = claim(study)["first"]
    assert (first["verdict"], first["rows"], first["units"]) == ("INCONCLUSIVE", 200, 4)
    assert list(cases(study, "first").values()) == [2] * 4
    assert "lab extend" not in said
    assert "Every row of its stage has been scored" in study.refused("extend")


def test_a_model_without_randomness_is_supported_on_its_rows(study):
    write(study, design="lean", luck=0).lab("loop")
    assert findings(study) == {"H1": "SUPPORTED"}
    assert cases(study, "first").total() == 6
    assert "the finding is of that one fit" in study.read("REPORT.md")


def test_a_seed_of_its_own_is_no_model_without_randomness(study):
    write(study, design="lean")
    study.write("code/predict.sh", PREDICT.replace("$LAB_SEED", "7"))
    study.lab("loop")
    assert findings(study) == {"H1": "UNCERTAIN"}
    assert "seems to fix its own (code/predict.sh:" in study.results()["H1"]["reason"]
    assert cases(study, "first").total() == 6


def test_a_rounded_total_beside_the_rows_costs_a_paid_scorer_no_more_runs(study):
    total = 'print(json.dumps({"hit": round(sum(hits.values()) / len(hits), 2), "cost_usd": 1}))'
    write(study, unit="row", rows=777, scorer=f"{BY_CASE}\n{total}").lab("loop")
    assert findings(study) == {"H1": "SUPPORTED"}
    kept = [json.loads(path.read_text())["hit"] for path in study.root.glob("runs/*/*/*/rows.json")]
    assert all(each["clusters"] == each["rows"] for each in kept)


def test_a_stage_on_rows_goes_on_in_a_clone(study):
    write(study, design="lean", trials=8, luck=0.5).lab("loop")
    assert findings(study) == {"H1": "UNCERTAIN"}
    shutil.rmtree(study / ".lab")
    clone = study.clone()
    clone.lab("extend", "--trials", 60)
    clone.lab("loop")
    assert findings(clone) == {"H1": "SUPPORTED"}
    clone.lab("verify")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"rows": 25}, "could give neither GO nor NO-GO"),
        ({"rows": 100, "expect": 0.11}, "power at its `expect` of 0.11"),
    ],
)
def test_too_few_rows_are_put_to_the_owner_even_under_auto(study, keys, words):
    write(study, unit="row", **keys).lab("loop")
    question = study.last("gate.requested")["question"]
    assert words in question
    assert "Add rows" in question
    assert not study.events("run.sealed")


def test_unit_row_needs_data(study):
    study.write("PROTOCOL.md", protocol([experiment(unit="row", units=None)]))
    study.lab("init")
    assert "needs `data`" in study.refused("plan", "set")

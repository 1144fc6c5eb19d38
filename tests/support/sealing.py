"""Studies for tests of the seal and the checks."""

import csv
import random

from support.study import experiment, protocol

PREDICT = """\
# Says whether x is 500 or more, and is wrong on the share of cases given as the first argument.
awk -v wrong="$1" -v seed="$LAB_SEED" 'BEGIN { srand(seed % 1000003) } {
    match($0, /"id":"[^"]*"/); id = substr($0, RSTART, RLENGTH)
    match($0, /"x":"?[0-9]+/); x = substr($0, RSTART, RLENGTH); gsub(/[^0-9]/, "", x)
    print "{" id ",\\"prediction\\":" ((x + 0 >= 500) != (rand() < wrong)) "}"
}' "$LAB_CASES" >"$LAB_OUT/predictions.jsonl"
"""


def records(count=600):
    chance = random.Random(1)
    xs = chance.sample(range(1000), count)
    return [{"x": x, "z": chance.randrange(10**6), "w": x % 3, "y": int(x >= 500)} for x in xs]


def save(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def with_data(study, count=600, *, units=6, **data):
    """Returns the data file. The treatment makes far fewer mistakes than the control."""
    path = study.root.parent / "data" / "rows.csv"
    path.parent.mkdir()
    save(path, records(count))
    arms = {"control": "sh code/predict.sh 0.8", "treatment": "sh code/predict.sh 0.05"}
    study.write("code/predict.sh", PREDICT)
    study.write("PROTOCOL.md", protocol(
        [experiment(metric="accuracy", arms=arms, units=units)],
        criterion="The accuracy is at least 0.1 higher than the control's.",
        data={"path": str(path), "target": "y", **data},
        accept=["audited"],
    ))  # fmt: skip
    return path


def checks(hypothesis):
    return {each["name"]: each for each in hypothesis["checks"]}


def failed(hypothesis):
    return {each["name"] for each in hypothesis["checks"] if each["status"] == "failed"}


def rerun(study):
    """From decide, or before it, to the next run's init."""
    study.walk_to("decide")
    study.lab("decide", "rerun", "--reason", "Once more.")
    assert study.state["phase"] == "init"

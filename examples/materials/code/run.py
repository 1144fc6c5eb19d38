"""Predicts `y` from `X`, through one file for each axis. It takes any .npz with those arrays.

As it stands it serves mae, rmse and roc_auc. For accuracy, add --labels.
"""

import argparse
import json
import os
from pathlib import Path

import features
import model
import numpy as np
import representation
import training_data


def read(variable: str) -> list[dict]:
    return [json.loads(line) for line in Path(os.environ[variable]).read_bytes().splitlines()]


def column(rows: list[dict], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], dtype=float)


def predict(train: list[dict], cases: list[dict], values: dict, *, labels: bool) -> np.ndarray:
    random = np.random.default_rng(int(os.environ["LAB_SEED"]))
    x, y = training_data.choose(column(train, "X"), column(train, "y"), random, **values)
    select = features.fit(x, y, **values)
    embed = representation.fit(select(x), **values)
    known, asked = embed(select(x)), embed(select(column(cases, "X")))
    if not labels:
        return model.fit(known, y, **values)(asked)
    classes = np.unique(y)
    votes = [model.fit(known, 1.0 * (y == each), **values)(asked) for each in classes]
    return classes[np.argmax(votes, axis=0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", action="store_true", help="predict classes")
    parser.add_argument("--kernel", default="linear", help="where no search sets it")
    parser.add_argument("--unseen", metavar="COLUMN", help="never train on a case's own group")
    args = parser.parse_args()
    values = {"kernel": args.kernel, **json.loads(os.environ.get("LAB_PARAMS", "{}"))}

    train, cases = read("LAB_TRAIN"), read("LAB_CASES")
    with Path(os.environ["LAB_OUT"], "predictions.jsonl").open("w") as out:
        for group in {case.get(args.unseen) for case in cases}:
            asked = [case for case in cases if case.get(args.unseen) == group]
            known = [row for row in train if not args.unseen or row[args.unseen] != group]
            guesses = predict(known, asked, values, labels=args.labels)
            for case, guess in zip(asked, guesses.tolist(), strict=True):
                print(json.dumps({"id": case["id"], "prediction": guess}), file=out)


if __name__ == "__main__":
    main()

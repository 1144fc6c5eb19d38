"""What a night costs on a large data file, from `lab check` to the verdict. It takes 5 minutes.

Usage: tools/.venv/bin/python benchmarks/bench_tables.py [--rows N] [--formats F ...] [--check-only]
"""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from speed.large import MB, measure

from support.study import Study, experiment, protocol

FORMATS = ("csv", "parquet", "jsonl")
PREDICT = """\
# Says whether x0 is positive, and is wrong on the share of cases given as the first argument.
awk -F '[:,]' -v wrong="$1" -v seed="$LAB_SEED" 'BEGIN { srand(seed % 1000003) }
    { print "{\\"id\\":" $2 ",\\"prediction\\":" (($4 > 0) != (rand() < wrong)) "}" }
' "$LAB_CASES" >"$LAB_OUT/predictions.jsonl"
"""
CHECKS = {"lab check": ["check"], "lab check, again": ["check"]}
NIGHT = {
    "lab init": ["init"],
    "lab plan set": ["plan", "set"],
    "to build": ["state", "set", "phase=build"],
    "lab run smoke": ["run", "smoke"],
    "to pilot": ["state", "set", "phase=pilot"],
    "the seal": ["state", "set", "phase=execute"],
    "lab run sealed": ["run", "sealed"],
    "to analyze": ["state", "set", "phase=analyze"],
    "lab analyze": ["analyze"],
    "lab verify": ["verify"],
}


def write_table(path: Path, rows: int) -> None:
    """20 columns: a row counter, 9 measurements, 5 counts, 3 categories, a date and the label."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    random = np.random.default_rng(0)
    columns = {"index": np.arange(rows)}
    columns |= {f"x{n}": random.normal(size=rows).round(4) for n in range(9)}
    columns |= {f"n{n}": random.integers(10 ** (n + 1), size=rows) for n in range(5)}
    columns |= {f"c{n}": random.choice(["red", "green", "blue"], rows) for n in range(3)}
    columns["day"] = np.datetime64("2020-01-01") + random.integers(2000, size=rows)
    table = pa.table(columns | {"label": (columns["x0"] > 0).astype(int)})
    if path.suffix == ".csv":
        csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    elif path.suffix == ".parquet":
        parquet.write_table(table, path)
    else:
        with path.open("w") as file:
            for batch in table.to_batches(10_000):
                file.writelines(f"{json.dumps(row, default=str)}\n" for row in batch.to_pylist())


def lay_out(folder: Path, path: Path) -> Study:
    study = Study(folder)
    arms = {"control": "sh code/predict.sh 0.4", "treatment": "sh code/predict.sh 0.1"}
    study.write("code/predict.sh", PREDICT)
    study.write("PROTOCOL.md", protocol(
        [experiment(metric="accuracy", arms=arms, units=None, design="lean")],
        criterion="The accuracy is at least 0.1 higher than the control's.",
        data={"path": str(path), "target": "label"},
    ))  # fmt: skip
    return study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--check-only", action="store_true")
    args = parser.parse_args()
    for name in args.formats:
        with tempfile.TemporaryDirectory(dir=Path.home()) as scratch:  # sandboxes replace /tmp
            path = Path(scratch, f"rows.{name}")
            with ProcessPoolExecutor(1) as apart:  # a command inherits this process's peak memory
                apart.submit(write_table, path, args.rows).result()
            study = lay_out(Path(scratch, "study"), path)
            title = f"{name}, {path.stat().st_size / MB:.0f} MB"
            print(f"\n{title:24}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'load':>6}")
            is_whole = name == args.formats[0] and not args.check_only
            for step, arguments in (CHECKS | NIGHT if is_whole else CHECKS).items():
                cost = measure(study.root, *arguments)
                figures = f"{cost.seconds:8.1f}{cost.cpu_seconds:8.1f}{cost.peak_mb:9.0f}"
                print(f"{step:24}{figures}{os.getloadavg()[0]:6.1f}", flush=True)
            if is_whole:
                trials = len(study.events("trial.done"))
                print(f"{study.results()['H1']['finding']}, after {trials} trials")


if __name__ == "__main__":
    main()

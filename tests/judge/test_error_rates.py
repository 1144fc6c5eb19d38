import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Nothing real: normal", "Real gain: normal"])
def test_the_headline_rows_meet_their_targets_and_are_those_of_the_docs(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = import_module("bench_error_rates")
    [world] = (each for each in benchmark.CELLS if each.name == name)
    outcome = benchmark.measure(world, 2000, seed=0)
    assert benchmark.CELLS[world](outcome)
    assert benchmark.row(world, outcome, 2000) in (ROOT / "docs/benchmarks.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("table", "count"), [("careful", 10), ("lean", 17), ("rows", 24)])
def test_a_short_run_has_the_rows_that_the_docs_show(table, count):
    argv = [
        sys.executable,
        ROOT / "benchmarks/bench_error_rates.py",
        f"--only={table}",
        "--projects=3",
    ]
    rows = subprocess.run(argv, capture_output=True, text=True).stdout.strip().splitlines()
    docs = (ROOT / "docs/benchmarks.md").read_text()
    assert len(rows) == count
    assert [row for row in rows if f"\n|{row.split('|')[1]}|" not in docs] == []

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_benchmark_meets_its_targets_and_the_docs_show_its_table():
    script = ROOT / "benchmarks" / "bench_error_rates.py"
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert run.stdout.count("\n") == 10
    assert run.stdout in (ROOT / "docs" / "statistics.md").read_text()

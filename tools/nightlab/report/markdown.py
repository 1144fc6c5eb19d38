"""REPORT.md, CLAIMS.md and a run's summary.md."""

from nightlab.record.view import View
from nightlab.report import history, terminal


def summary(record: View, run: int, prose: str) -> str:
    return f"# Run {run}\n\n{terminal.findings(history.results_of(record, run).hypotheses)}\n\n{prose}\n"


def report(record: View, prose: str) -> str:
    return f"# Report\n\n{terminal.findings(history.standing(record))}\n\n{prose}\n"


def claims(record: View, prose: str) -> str:
    return f"# Claims\n\n{terminal.findings(history.standing(record))}\n\n{prose}\n"

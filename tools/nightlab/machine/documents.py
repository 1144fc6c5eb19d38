"""Installing summaries, REPORT.md and CLAIMS.md: an agent's prose around the lab's own figures."""

from collections.abc import Callable
from functools import partial

from nightlab.contract import layout
from nightlab.machine.lab import Lab
from nightlab.report import markdown, prose


def _write(
    lab: Lab, path: str, source: str, text: str | None, name: str, render: Callable[[str], str]
) -> None:
    """`source` keeps the prose as it was written, so the document can be rebuilt at any time."""
    record = lab.record
    with lab.transaction() as tx:
        written = [
            e for e in record.milestones("document.written") if e["data"]["document"] == path
        ]
        if text is None:
            text = record.read(written[-1]).decode() if written else ""
        else:
            prose.check(record, text, name)
        content = record.redactor.text(render(text))
        file = lab.root / path
        if written and file.is_file() and file.read_bytes() == content.encode():
            return
        tx.write(source, text)
        tx.write(path, content)
        tx.emit("document.written", f"Wrote {path}", {"document": path, "file": source})


def write_summary(lab: Lab, run: int, text: str | None, name: str = "") -> None:
    folder = layout.run(run)
    _write(
        lab, f"{folder}/summary.md", f"{folder}/prose/summary.md", text, name,
        partial(markdown.summary, lab.record, run),
    )  # fmt: skip


def write_report(
    lab: Lab, report: tuple[str, str] | None = None, claims: tuple[str, str] | None = None
) -> None:
    """Each of `report` and `claims` is new prose and its file's name. Otherwise the last stands."""
    with lab.transaction():
        for path, given, render in (
            (layout.REPORT, report, markdown.report),
            (layout.CLAIMS, claims, markdown.claims),
        ):
            text, name = given or (None, "")
            _write(
                lab, path, f"{layout.RUNS}/prose/{path}", text, name, partial(render, lab.record)
            )


def has_report(lab: Lab) -> bool:
    """Whether the report has been written in the conclude phase."""
    written = [e for e in lab.record.milestones("document.written") if e["phase"] == "conclude"]
    return any(event["data"]["document"] == layout.REPORT for event in written)

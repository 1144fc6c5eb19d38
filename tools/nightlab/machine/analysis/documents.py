"""Installing summaries, REPORT.md and CLAIMS.md: an agent's prose around the lab's own figures."""

from collections.abc import Callable, Mapping

from nightlab.contract import layout
from nightlab.contract.events.project import Authorship, DocumentWritten
from nightlab.contract.events.runs import FindingsRevised, RunDone
from nightlab.machine.analysis.todays_rules import weaker
from nightlab.machine.study.lab import Lab
from nightlab.record import files
from nightlab.record.transaction import shorten
from nightlab.report import markdown, prose
from nightlab.report.prose import Prose

Given = tuple[str, str] | None
"""New prose and its file's name. With None, the last prose stands."""


def _author(lab: Lab) -> str:
    if lab.is_owner:
        return "the owner"
    session = lab.host.session
    served = ", ".join(session.agent_record["served"]) if session else ""
    return shorten(f"an agent ({served})", 200) if served else "an agent"


def _prose(lab: Lab, path: str, given: Given) -> Prose:
    record = lab.record
    last = prose.stored(record, path)
    if given is None:
        return last
    # Before it is escaped, which could hide a secret's shape.
    text, name = record.redactor.text(given[0]), given[1]
    prose.check(record, text, name, claims=path == layout.CLAIMS)
    done, revised = record.latest(RunDone), record.latest(FindingsRevised)
    return Prose(text, _author(lab), done.run if done else 0, revised.seq if revised else 0)


def _write(
    lab: Lab,
    path: str,
    source: str,
    given: Given,
    render: Callable[[Prose], str],
    plots: Mapping[str, str],
) -> None:
    """`source` keeps the prose as it was written, so the document can be rebuilt at any time."""
    record = lab.record
    with lab.transaction() as tx:
        written, last = _prose(lab, path, given), prose.last_written(record, path)
        texts = {source: written.text, path: render(written)}
        if last is None and (lab.root / path).is_file():  # it is somebody's own, so it is kept
            aside = f"{source.removesuffix('.md')}-before.md"
            texts[aside] = files.read_text(lab.root / path, path)
        texts |= {name: svg for name, svg in plots.items() if svg}
        contents = {name: record.redactor.text(text) for name, text in texts.items()}
        # Leaving the conclude phase needs a report from that phase, even if it is the same.
        concluding = lab.state["phase"] == "conclude"
        owed = last is None or (concluding and not _is_final(lab, last))
        if not owed and all(_holds(lab, name, text) for name, text in contents.items()):
            return
        for name, text in contents.items():
            tx.write(name, text)
        about = Authorship(author=written.author, runs=written.runs, after=written.after)
        tx.emit(f"Wrote {path}", DocumentWritten(document=path, file=source, prose=about))


def _holds(lab: Lab, path: str, text: str) -> bool:
    file = lab.root / path
    return file.is_file() and file.read_bytes() == text.encode(errors="replace")


def write_summary(lab: Lab, run: int, text: str | None, name: str = "") -> None:
    folder, record = layout.run(run), lab.record
    _write(
        lab,
        f"{folder}/summary.md",
        f"{folder}/prose/summary.md",
        None if text is None else (text, name),
        lambda written: markdown.summary(record, run, written, weaker(record)),
        markdown.summary_plots(record, run),
    )


def write_report(lab: Lab, report: Given = None, claims: Given = None) -> None:
    record, folder = lab.record, layout.RUNS
    with lab.transaction():
        weakened = weaker(record)
        _write(
            lab,
            layout.REPORT,
            f"{folder}/prose/{layout.REPORT}",
            report,
            lambda written: markdown.report(record, written, weakened),
            markdown.report_plots(record),
        )
        _write(
            lab,
            layout.CLAIMS,
            f"{folder}/prose/{layout.CLAIMS}",
            claims,
            lambda written: markdown.claims(record, written, weakened),
            {},
        )


def has_report(lab: Lab) -> bool:
    """Whether the report has been written in the conclude phase."""
    last = prose.last_written(lab.record, layout.REPORT)
    return last is not None and _is_final(lab, last)


def _is_final(lab: Lab, written: DocumentWritten) -> bool:
    return (written.event["phase"], written.event["run"]) == ("conclude", lab.state["run"])

"""`lab verify`: whether the record is whole, and its verdicts follow from its trials."""

from collections.abc import Mapping
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.contract.events import Event
from nightlab.machine.analysis import judging, results
from nightlab.record import code, integrity
from nightlab.record.git import GitError
from nightlab.record.store import Record
from nightlab.report import history


def verify(root: Path) -> tuple[Record, list[Event]]:
    """Raise at the first thing that was tampered with. Returns the verdicts that it recomputed."""
    digests = integrity.check_feed(root)
    record = Record(root)
    if problem := next(integrity.file_problems(record, digests), None):
        raise LabError(problem)
    for sealed in record.milestones("run.sealed"):
        _check_tree(record, sealed)
    judged = record.milestones("run.done", "findings.revised")
    for event in judged:
        _recompute(record, event)
    return record, judged


def _check_tree(record: Record, sealed: Event) -> None:
    commit, run = sealed["data"]["commit"], sealed["run"]
    try:
        intact = code.tree(record, commit) == sealed["data"]["tree"]
    except GitError:
        raise LabError(
            f"Run {run} was sealed at commit {commit[:12]}, which this repository lacks. Its "
            "history was rewritten, or it is a shallow clone: run `git fetch --unshallow`."
        ) from None
    if not intact:
        raise LabError(f"Commit {commit[:12]} does not hold the code that run {run} sealed.")


def _recompute(record: Record, judged: Event) -> None:
    run = judged["data"].get("for_run", judged["run"])
    done = record.latest("run.done", run=run)
    assert done
    computed = results.compute(record, history.events_before(record, done), judged["seq"])
    filed = record.read_json(judged)["hypotheses"]
    for key, found in judging.outcomes(computed).items():
        in_file = {each["id"]: each[key.removesuffix("s")] for each in filed}
        sources = {f"Event {judged['seq']}": judged["data"][key], judged["data"]["file"]: in_file}
        for source, claimed in sources.items():
            if claimed != found:
                raise LabError(
                    f"{source} gives run {run} the {key} {_words(claimed)}, "
                    f"but its trials give {_words(found)}."
                )


def _words(outcomes: Mapping[str, str]) -> str:
    return ", ".join(f"{hypothesis} {outcome}" for hypothesis, outcome in outcomes.items())

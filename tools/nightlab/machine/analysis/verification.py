"""`lab verify`: whether the record is whole, and its verdicts follow from its trials."""

from collections.abc import Mapping
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import FindingsRevised, RunDone, RunJudged, RunSealed
from nightlab.machine.analysis import judging, results
from nightlab.record import code, integrity
from nightlab.record.git import GitError
from nightlab.record.store import Record
from nightlab.report import history


def verify(root: Path) -> tuple[Record, list[RunJudged]]:
    """Raise at the first thing that was tampered with. Returns the verdicts that it recomputed."""
    digests = integrity.check_feed(root)
    record = Record(root)
    if problem := next(integrity.file_problems(record, digests), None):
        raise LabError(problem)
    for sealed in record.milestones(RunSealed):
        _check_tree(record, sealed)
    judged = record.milestones(RunDone, FindingsRevised)
    for event in judged:
        _recompute(record, event)
    return record, judged


def _check_tree(record: Record, sealed: RunSealed) -> None:
    commit, run = sealed.commit, sealed.event["run"]
    try:
        intact = code.tree(record, commit) == sealed.tree
    except GitError:
        raise LabError(
            f"Run {run} was sealed at commit {commit[:12]}, which this repository lacks. Its "
            "history was rewritten, or it is a shallow clone: run `git fetch --unshallow`."
        ) from None
    if not intact:
        raise LabError(f"Commit {commit[:12]} does not hold the code that run {run} sealed.")


def _recompute(record: Record, judged: RunJudged) -> None:
    run = judged.run
    done = record.latest(RunDone, run=run)
    assert done
    computed = results.compute(record, history.events_before(record, done), judged.seq)
    filed = record.read_json(judged)["hypotheses"]
    outcomes = judging.outcomes(computed)
    for key, found, told in (
        ("verdicts", outcomes["verdicts"], judged.verdicts),
        ("findings", outcomes["findings"], judged.findings),
    ):
        in_file = {each["id"]: each[key.removesuffix("s")] for each in filed}
        sources = {f"Event {judged.seq}": told, judged.file: in_file}
        for source, claimed in sources.items():
            if claimed != found:
                raise LabError(
                    f"{source} gives run {run} the {key} {_words(claimed)}, "
                    f"but its trials give {_words(found)}."
                )


def _words(outcomes: Mapping[str, str]) -> str:
    return ", ".join(f"{hypothesis} {outcome}" for hypothesis, outcome in outcomes.items())

"""`lab validate` asks if each file has the format's shape; `lab verify`, if it is true."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from jsonschema import Draft202012Validator

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import Event
from nightlab.contract.manifest import TRIAL_FILES
from nightlab.experiments.registry import spec_for
from nightlab.machine import analysis, formats, results, revisions
from nightlab.machine.lab import Lab
from nightlab.protocol import conf, document
from nightlab.protocol.plan import plan_schema
from nightlab.protocol.schema import Frontmatter
from nightlab.record import code, files, inheritance, integrity, strict_json
from nightlab.record.dotenv import read_dotenv
from nightlab.record.git import GitError
from nightlab.record.store import Record


def _caught(check: Callable[[], Iterable[str]]) -> list[str]:
    try:
        return list(check())
    except LabError as error:
        return [str(error)]


def validate(lab: Lab) -> tuple[list[str], list[str]]:
    """The problems, and the warnings."""
    root, warnings = lab.root, []

    def protocol() -> Iterable[str]:
        loaded = document.load(root / layout.PROTOCOL, spec_for)
        warnings.extend([*loaded.warnings, *unexported(root, loaded.front)])
        if lab.record.started:
            revisions.frozen_path(lab)
        return ()

    def settings() -> Iterable[str]:
        warnings.extend(conf.load(root).warnings)
        return ()

    checks = [protocol, settings, lambda: formats.problems(root)]
    if lab.record.started:
        checks += [
            lambda: integrity.problems(lab.record),
            lambda: _trials(lab),
            lambda: _plan(lab),
        ]
    return [problem for check in checks for problem in _caught(check)], warnings


def unexported(root: Path, front: Frontmatter) -> Iterator[str]:
    """A warning for each variable that trials are granted, and will not get."""
    for name in (name for name in front.trial.env if name not in os.environ):
        fault = (
            "is only in .env, which no trial gets" if name in read_dotenv(root) else "is not set"
        )
        yield f"`trial.env` names {name}, which {fault}. Export it before you start the loop."


def _trials(lab: Lab) -> Iterator[str]:
    inherited = {(lab.root / path).parent for path in inheritance.paths(lab.record)}
    for folder in sorted({*lab.root.glob(f"{layout.RUNS}/r[0-9]*/trials/*/")} - inherited):
        needed = TRIAL_FILES[:1] if folder.name in lab.state["active_trials"] else TRIAL_FILES
        for name in needed:
            if not (folder / name).is_file():
                yield f"{(folder / name).relative_to(lab.root)}: is missing."


def _plan(lab: Lab) -> Iterator[str]:
    root, record = lab.root, lab.record
    inherited = record.milestones("project.adopted") and not record.milestones("plan.set")
    if inherited or not (root / layout.PLAN).exists():
        return
    plan = strict_json.parse(files.read_text(root / layout.PLAN, layout.PLAN), layout.PLAN)
    errors = list(Draft202012Validator(plan_schema()).iter_errors(plan))
    for error in errors:
        yield f"{layout.PLAN}: {'.'.join(map(str, error.absolute_path))}: {error.message}"
    for experiment in () if errors else plan["experiments"]:
        if (spec := experiment.get("spec")) and not (root / spec).exists():
            yield f"{layout.PLAN}: the spec of {experiment['id']}, {spec}, is missing."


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
    computed = results.compute(record, analysis.events_before(record, done), judged["seq"])
    filed = record.read_json(judged)["hypotheses"]
    for key, found in analysis.outcomes(computed).items():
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

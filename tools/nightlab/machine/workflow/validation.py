"""`lab validate`: whether each file has the format's shape."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from jsonschema import Draft202012Validator

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.project import ProjectAdopted
from nightlab.contract.events.runs import PlanSet, RunDone, RunSealed
from nightlab.contract.manifest import TRIAL_FILES
from nightlab.experiments.registry import event_kinds, spec_for
from nightlab.machine.sealing.sizing import Sizer
from nightlab.machine.study import formats
from nightlab.machine.study.lab import Lab
from nightlab.machine.workflow import revisions
from nightlab.protocol import conf, data, document
from nightlab.protocol.plan import compile_plan, plan_schema
from nightlab.protocol.settings import Frontmatter
from nightlab.record import files, inheritance, integrity, strict_json
from nightlab.record.dotenv import read_dotenv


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
        unreadable = _data_problems(root, loaded.front)
        if lab.record.started:
            revisions.frozen_path(lab)
            warnings.extend(unreadable)  # a clone may lack the data, and still be sound
            unreadable = []
        return [*unreadable, *_too_few_units(lab, loaded)]

    def settings() -> Iterable[str]:
        warnings.extend(conf.load(root).warnings)
        return ()

    checks = [protocol, settings, lambda: formats.problems(root)]
    if lab.record.started:
        checks += [
            lambda: integrity.problems(lab.record, event_kinds()),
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


def _data_problems(root: Path, front: Frontmatter) -> list[str]:
    try:
        if front.data:
            data.table(front.data, root)
    except LabError as error:
        return [str(error)]
    return []


def _too_few_units(lab: Lab, protocol: document.Protocol) -> Iterator[str]:
    """Only before the first seal: which experiments a later one holds depends on the findings."""
    if lab.record.milestones(RunSealed, RunDone):
        return
    try:
        plan = compile_plan(protocol, None, spec_for)
    except LabError:
        return  # the init session is to fill in the rest
    sizer = Sizer(lab, plan, None, None)
    for experiment in plan.experiments:
        try:
            sizer.refuse_too_few(experiment)
        except LabError as error:
            yield f"{layout.PROTOCOL}: {error}"


def _trials(lab: Lab) -> Iterator[str]:
    inherited = {(lab.root / path).parent for path in inheritance.paths(lab.record)}
    for folder in sorted({*lab.root.glob(f"{layout.RUNS}/r[0-9]*/trials/*/")} - inherited):
        needed = TRIAL_FILES[:1] if folder.name in lab.state["active_trials"] else TRIAL_FILES
        for name in needed:
            if not (folder / name).is_file():
                yield f"{(folder / name).relative_to(lab.root)}: is missing."


def _plan(lab: Lab) -> Iterator[str]:
    root, record = lab.root, lab.record
    inherited = record.milestones(ProjectAdopted) and not record.milestones(PlanSet)
    if inherited or not (root / layout.PLAN).exists():
        return
    plan = strict_json.parse(files.read_text(root / layout.PLAN, layout.PLAN), layout.PLAN)
    errors = list(Draft202012Validator(plan_schema()).iter_errors(plan))
    for error in errors:
        yield f"{layout.PLAN}: {'.'.join(map(str, error.absolute_path))}: {error.message}"
    for experiment in () if errors else plan["experiments"]:
        if (spec := experiment.get("spec")) and not (root / spec).exists():
            yield f"{layout.PLAN}: the spec of {experiment['id']}, {spec}, is missing."

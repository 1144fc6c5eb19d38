"""Starting a project from its PROTOCOL.md."""

from pathlib import Path

from nightlab import template
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.project import ProjectAdopted, ProjectCreated
from nightlab.contract.events.runs import RunDone, RunSealed
from nightlab.experiments.registry import spec_for
from nightlab.machine.study import formats
from nightlab.machine.study.lab import CONCLUDED, Lab
from nightlab.protocol import conf, data, document
from nightlab.protocol.document import Protocol
from nightlab.record import code
from nightlab.record.clone import local_settings

_NOTEBOOKS = {
    layout.NOTES: "# Notes\n\nPredictions, readings and surprises: dated, newest last.\n",
    layout.HANDOFF: """\
# Handoff

## Just happened
The project was created from PROTOCOL.md.

## State of the run
Nothing is planned yet.

## Next phase should
Compile the protocol into a plan.

## Open questions / risks
None yet.

## For the human
Nothing yet.
""",
}


def read_protocol(root: Path) -> Protocol:
    """The working PROTOCOL.md, once it and all that it depends on have been found sound."""
    protocol = document.load(root / layout.PROTOCOL, spec_for)
    conf.load(root)
    if source := protocol.front.data:
        data.table(source, root)
    return protocol


def create(lab: Lab, protocol: Protocol, *, force: bool) -> None:
    record, front = lab.record, protocol.front
    if record.started:
        _check_restart(lab, force=force)
    with lab.transaction() as tx:
        frozen = layout.revision(front.revision)
        tx.write_verbatim(frozen, protocol.text, layout.PROTOCOL)
        tx.emit(front.title, ProjectCreated(
            project=front.id, kind=front.kind, revision=front.revision, file=frozen
        ))  # fmt: skip
        for name, text in _NOTEBOOKS.items():
            if not (lab.root / name).exists():
                (lab.root / name).write_text(text)
        generated = formats.sync(lab.root)
        local_settings.protect(record.git)
        ours, _ = code.uncommitted(record, [*template.FILES, *_NOTEBOOKS, *generated], ignored=True)
        tx.also_commit += ours
    make_run_folders(lab)


def make_run_folders(lab: Lab) -> None:
    for folder in ("specs", "trials"):
        (lab.root / layout.run(lab.state["run"]) / folder).mkdir(parents=True, exist_ok=True)


def _check_restart(lab: Lab, *, force: bool) -> None:
    if lab.state["status"] == "concluded":
        raise LabError(f"Cannot start again: {CONCLUDED}")
    if not force:
        raise LabError(
            "This project has started: `lab status` shows where it is. Until its first seal, "
            "`lab init --force` starts it again from PROTOCOL.md as that now reads."
        )
    lab.require_owner("start a project again")
    lab.require_no_job_in_hand("start again")
    if lab.record.milestones(RunSealed, RunDone, ProjectAdopted) or lab.state["active_trials"]:
        raise LabError(
            "This project holds a seal, a verdict or an open trial, and none can be taken back. "
            "Revise it with `lab protocol activate`, or start another with `lab new DIR`."
        )

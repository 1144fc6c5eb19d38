"""Freezing PROTOCOL.md, and moving on to its next revision."""

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.project import ProtocolRevised
from nightlab.contract.events.runs import RunDone, RunSealed
from nightlab.contract.phases import UNSEALED_PHASES
from nightlab.experiments.registry import spec_for
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.protocol import data, document
from nightlab.protocol.document import Protocol
from nightlab.protocol.revisions import check_successor
from nightlab.record import files


def working(lab: Lab) -> Protocol:
    return document.load(lab.root / layout.PROTOCOL, spec_for)


def frozen_path(lab: Lab) -> str:
    """Where the active revision is frozen. Refuses if PROTOCOL.md has moved on from it."""
    revision = lab.state["revision"]
    path = layout.revision(revision)
    if (
        files.read_text(lab.root / layout.PROTOCOL, layout.PROTOCOL)
        != current.protocol(lab.record).text
    ):
        sealed = lab.record.milestones(RunSealed, RunDone)
        restart = "" if sealed else ", or start again from it with `lab init --force`"
        raise LabError(
            f"differs from {path}, and a frozen revision never changes. To keep the change, write "
            f"`revision: {revision + 1}`, name rev{revision + 1} in the Changelog and run "
            f'`lab protocol activate --diff-summary "…"`{restart}. To drop it, run '
            f"`cp {path} {layout.PROTOCOL}`.",
            layout.PROTOCOL,
        )
    return path


def activate(lab: Lab, new: Protocol, summary: str, *, vouched: bool) -> None:
    """`vouched` is whether the owner wrote or approved this text."""
    with lab.transaction() as tx:
        # What a gate asks for is often a change to the protocol, which must precede the answer.
        action = "revise the protocol"
        if lab.is_owner and lab.state["phase"] == "conclude":
            raise LabError("The last run has concluded. Run `lab reopen` first.")
        lab.require_phase(action, *UNSEALED_PHASES, "decide", despite_gate=lab.is_owner)
        lab.require_no_job_in_hand(action)
        old = current.protocol(lab.record)
        check_successor(old, new, new.name)
        if new.front.data and new.front.data != old.front.data:
            data.table(new.front.data, lab.root)
        frozen = layout.revision(new.front.revision)
        tx.write_verbatim(frozen, new.text, new.name)
        tx.write_verbatim(layout.PROTOCOL, new.text)
        tx.emit(f"Revision {new.front.revision}: {summary}", ProtocolRevised(
            revision=new.front.revision, from_=old.front.revision, diff_summary=summary,
            file=frozen, vouched=vouched,
        ))  # fmt: skip

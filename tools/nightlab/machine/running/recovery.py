"""Closing what a killed driver left open, so that the next one can carry on."""

from nightlab.contract import layout
from nightlab.contract.clock import epoch
from nightlab.contract.events.sessions import SessionEnded
from nightlab.contract.phases import EDITING_PHASES
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.record import code, pending
from nightlab.record.pending import OpenSession
from nightlab.record.store import Record
from nightlab.sessions import session_changes
from nightlab.sessions.access import Access
from nightlab.sessions.provenance import agent_record
from nightlab.trials import runner


def recover(lab: Lab) -> None:
    record = lab.record
    if opened := pending.session(record):
        _close_session(record, opened)
    runner.close_interrupted(record)
    record.commit("Close the trials that were interrupted")


def _close_session(record: Record, opened: OpenSession) -> None:
    edit = current.protocol(record).front.edit if opened.phase in EDITING_PHASES else ()
    allowed = Access(opened.run, edit, reads=(), secrets=())
    # The time up to its last sign of life was spent, and budgets must count it.
    seconds = max(0.0, epoch(record.state["updated_at"]) - opened.at)
    with record.transaction() as tx:
        if opened.isolation == "audited":
            beyond = _unaudited(record, opened.commit, allowed)
            session_changes.record_code(tx, beyond, opened.session, outside=True)
        session_changes.keep_work(record, tx, allowed)
        tx.emit(f"{opened.phase}: interrupted", SessionEnded(
            **agent_record(opened.requested, opened.requested_source), session=opened.session,
            agent=opened.agent, isolation=opened.isolation, reserve_usd=opened.reserve_usd,
            phase_ran=opened.phase, run_ran=opened.run, status="interrupted",
            seconds=round(seconds, 3),
        ))  # fmt: skip


def _unaudited(record: Record, start: str, allowed: Access) -> list[str]:
    """Changes beyond its paths that trials would run. Nothing now tells them from the owner's."""
    committed = record.git.paths("diff", "--name-only", "--no-renames", start, "HEAD", "--")
    changed = {*committed, *code.differing(record, start, current.code_paths(record))}
    beyond = (path for path in changed if not layout.within(path, allowed.writable))
    return sorted(filter(code.reaches_trials, beyond))

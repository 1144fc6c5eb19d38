"""Closing what a killed driver left open, so that the next one can carry on."""

from nightlab.contract import layout
from nightlab.contract.phases import EDITING_PHASES
from nightlab.machine import current
from nightlab.machine.lab import Lab
from nightlab.record import code
from nightlab.sessions import aftermath
from nightlab.sessions.access import Access
from nightlab.sessions.provenance import agent_record
from nightlab.trials import runner


def recover(lab: Lab) -> None:
    record = lab.record
    runner.close_interrupted(record)
    if (opened := lab.memory["session"]) is None:
        record.commit("Close the trials that were interrupted")
        return
    edit = current.protocol(record).front.edit if opened["phase"] in EDITING_PHASES else ()
    allowed = Access(opened["run"], edit, reads=(), secrets=())
    with record.transaction() as tx:
        if opened["isolation"] == "audited":
            # Its audit never ran, and nothing now tells its changes from the owner's.
            changed = code.differing(record, opened["commit"], current.code_paths(record))
            beyond = [path for path in changed if not layout.within(path, allowed.writable)]
            aftermath.record_code(tx, beyond, opened["session"], outside=True)
        aftermath.keep_work(record, tx, allowed)
        tx.emit("session.end", f"{opened['phase']}: interrupted", {
            **agent_record(opened["requested"], opened["requested_source"]),
            **{key: opened[key] for key in ("session", "agent", "isolation")},
            "phase_ran": opened["phase"],
            "run_ran": opened["run"],
            "status": "interrupted",
        })  # fmt: skip

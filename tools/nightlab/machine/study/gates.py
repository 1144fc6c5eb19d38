"""Gates: the loop stops and asks the owner. An approval fits one digest, and is used once."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from nightlab.contract.errors import LabError
from nightlab.contract.events.gates import GateRequested, GateResolved, GateSubject
from nightlab.contract.events.project import PhaseEntered
from nightlab.contract.events.sessions import SessionStarted
from nightlab.contract.events.trials import JobRequested, LabTrialLaunched
from nightlab.machine.study.lab import Lab
from nightlab.record import files, pending, strict_json
from nightlab.record.transaction import shorten

MAX_TEXT_CHARS = 1000
OR_ABANDON: GateSubject = {"if_rejected": "abandon"}
"""The `about` of a gate whose question promises that a no ends the run."""
ISOLATED: tuple[type[SessionStarted | LabTrialLaunched], ...] = (SessionStarted, LabTrialLaunched)


class NeedsOwner(LabError):
    """Work that only the owner can let through. Whoever catches this opens the gate."""

    def __init__(
        self,
        question: str,
        *,
        gate_type: str = "question",
        digest: str | None = None,
        about: GateSubject | None = None,
    ) -> None:
        super().__init__(question)
        self.gate_type, self.digest, self.about = gate_type, digest, about

    def open_gate(self, lab: Lab) -> GateRequested:
        return request(lab, self.gate_type, str(self), self.digest, self.about)


@contextmanager
def opened_if_needed(lab: Lab) -> Iterator[None]:
    """For a command: where its work needs the owner, open that gate, and refuse."""
    try:
        yield
    except NeedsOwner as need:
        need.open_gate(lab)
        raise LabError(f"This needs the owner, so a gate is now open: {need}") from None


def digest_of(*parts: object) -> str:
    return files.sha256(strict_json.line(parts))


def _fitted(lab: Lab, text: str) -> str:
    """Redacted, and short enough that a question and its answer share one event in any script."""
    line = shorten(lab.record.redactor.text(text), MAX_TEXT_CHARS)
    while len(strict_json.line(line)) > MAX_TEXT_CHARS + 100:
        line = shorten(line, len(line) - 10)
    return line


def request(
    lab: Lab,
    gate_type: str,
    question: str,
    digest: str | None = None,
    about: GateSubject | None = None,
) -> GateRequested:
    """`digest` names exactly what an approval will allow. `about` is carried into the answer."""
    with lab.transaction() as tx:
        lab.require_phase("raise a gate")
        if not re.fullmatch(r"[\w .-]{1,60}", gate_type):
            raise LabError("A gate's type is a word, such as `question` or `blocked`.")
        if not question.strip():
            raise LabError("A gate needs a question: say what the owner must decide.")
        return tx.emit(question, GateRequested(
            gate_type=gate_type, question=_fitted(lab, question), digest=digest, about=about
        ))  # fmt: skip


def resolve(
    lab: Lab,
    *,
    approve: bool,
    note: str = "",
    via: Literal["terminal", "link"] = "terminal",
    gate: int | None = None,
) -> GateResolved:
    """`gate` is the `seq` of the request that the owner saw, where the answer may come late."""
    with lab.transaction() as tx:
        lab.require_owner("answer a gate")
        opened = pending.gate(lab.record)
        if opened is None or gate not in (None, opened.seq):
            raise LabError("No gate is open." if opened is None else "That gate has been answered.")
        if len(strict_json.line(note)) > MAX_TEXT_CHARS + 100:
            raise LabError(f"A note holds up to {MAX_TEXT_CHARS} bytes. Put the rest in NOTES.md.")
        decision: Literal["approved", "rejected"] = "approved" if approve else "rejected"
        msg = f"{opened.gate_type} {decision}{': ' if note else ''}{note}"
        last = lab.record.last_in_run(*ISOLATED)
        return tx.emit(msg, GateResolved(
            gate_type=opened.gate_type, question=opened.question, digest=opened.digest,
            about=opened.about, decision=decision, note=note, gate=opened.seq,
            via="orchestrator" if lab.by == "orchestrator" else via,
            isolation=last.isolation if last else None,
        ))  # fmt: skip


def is_approved(lab: Lab, digest: str) -> bool:
    return digest in lab.memory["approvals"]


def rejection(lab: Lab, digest: str) -> str | None:
    """If the owner's last word on this very thing, in this run, was no: a sentence that says so."""
    answers = lab.record.milestones(GateResolved, run=lab.state["run"])
    last = next((each for each in reversed(answers) if each.digest == digest), None)
    if last is None or last.decision == "approved":
        return None
    return f"The owner has rejected this{': ' if last.note else ''}{last.note.rstrip('.')}."


def told_to_abandon(lab: Lab) -> bool:
    """Whether nothing has happened since the owner said no at such a gate."""
    answer = lab.record.latest(GateResolved, run=lab.state["run"])
    if not answer or answer.decision == "approved":
        return False
    promised = OR_ABANDON.items() <= (answer.about or {}).items()
    since = lab.record.this_run(GateResolved, PhaseEntered, JobRequested)
    return promised and since[-1].seq == answer.seq


def ensure_approved(
    lab: Lab, digest: str, question: str, otherwise: str, about: GateSubject | None = None
) -> None:
    """Pass if the owner has approved. Else ask them, once: after a no, refuse with `otherwise`."""
    if is_approved(lab, digest):
        return
    if refused := rejection(lab, digest):
        raise LabError(f"{refused} {otherwise}")
    raise NeedsOwner(question, digest=digest, about=about)

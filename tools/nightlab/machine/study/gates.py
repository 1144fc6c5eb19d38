"""Gates: the loop stops and asks the owner. An approval fits one digest, and is used once."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from nightlab.contract.errors import LabError
from nightlab.contract.events import Event
from nightlab.machine.study.lab import Lab
from nightlab.record import files, strict_json
from nightlab.record.strict_json import Json
from nightlab.record.transaction import shorten

MAX_TEXT_CHARS = 1000
OR_ABANDON: Json = {"if_rejected": "abandon"}
"""The `about` of a gate whose question promises that a no ends the run."""


class NeedsOwner(LabError):
    """Work that only the owner can let through. Whoever catches this opens the gate."""

    def __init__(
        self,
        question: str,
        *,
        gate_type: str = "question",
        digest: str | None = None,
        about: Json | None = None,
    ) -> None:
        super().__init__(question)
        self.gate_type, self.digest, self.about = gate_type, digest, about

    def open_gate(self, lab: Lab) -> Event:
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
    lab: Lab, gate_type: str, question: str, digest: str | None = None, about: Json | None = None
) -> Event:
    """`digest` names exactly what an approval will allow. `about` is carried into the answer."""
    with lab.transaction() as tx:
        lab.require_phase("raise a gate")
        if not re.fullmatch(r"[\w .-]{1,60}", gate_type):
            raise LabError("A gate's type is a word, such as `question` or `blocked`.")
        if not question.strip():
            raise LabError("A gate needs a question: say what the owner must decide.")
        data = {"gate_type": gate_type, "question": _fitted(lab, question), "digest": digest}
        return tx.emit("gate.requested", question, {**data, "about": about})


def resolve(
    lab: Lab, *, approve: bool, note: str = "", via: str = "terminal", gate: int | None = None
) -> Event:
    """`gate` is the `seq` of the request that the owner saw, where the answer may come late."""
    with lab.transaction() as tx:
        lab.require_owner("answer a gate")
        opened = lab.memory["gate"]
        if opened is None or gate not in (None, opened["seq"]):
            raise LabError("No gate is open." if opened is None else "That gate has been answered.")
        if len(strict_json.line(note)) > MAX_TEXT_CHARS + 100:
            raise LabError(f"A note holds up to {MAX_TEXT_CHARS} bytes. Put the rest in NOTES.md.")
        decision = "approved" if approve else "rejected"
        msg = f"{opened['gate_type']} {decision}{': ' if note else ''}{note}"
        return tx.emit("gate.resolved", msg, {
            **{key: opened.get(key) for key in ("gate_type", "question", "digest", "about")},
            "decision": decision,
            "note": note,
            "gate": opened["seq"],
            "via": "orchestrator" if lab.by == "orchestrator" else via,
            "isolation": _last_isolation(lab),
        })  # fmt: skip


def _last_isolation(lab: Lab) -> str | None:
    """Of this run's sessions and trials. One that was opened by hand has none."""
    ran = lab.record.newest_first("session.start", "trial.launch", "phase.enter")
    in_this_run = takewhile(lambda event: event["run"] == lab.state["run"], ran)
    return next(filter(None, (event["data"].get("isolation") for event in in_this_run)), None)


def is_approved(lab: Lab, digest: str) -> bool:
    return digest in lab.memory["approvals"]


def rejection(lab: Lab, digest: str) -> str | None:
    """If the owner's last word on this very thing, in this run, was no: a sentence that says so."""
    answers = lab.record.milestones("gate.resolved", run=lab.state["run"])
    last = next((e["data"] for e in reversed(answers) if e["data"]["digest"] == digest), None)
    if last is None or last["decision"] == "approved":
        return None
    return f"The owner has rejected this{': ' if last['note'] else ''}{last['note'].rstrip('.')}."


def told_to_abandon(lab: Lab) -> bool:
    """Whether nothing has happened since the owner said no at such a gate."""
    answer = lab.record.latest("gate.resolved", run=lab.state["run"])
    if not answer or answer["data"]["decision"] == "approved":
        return False
    promised = OR_ABANDON.items() <= (answer["data"]["about"] or {}).items()
    since = ("gate.resolved", "phase.enter", "job.requested")
    return promised and lab.record.this_run(*since)[-1]["seq"] == answer["seq"]


def ensure_approved(
    lab: Lab, digest: str, question: str, otherwise: str, about: Json | None = None
) -> None:
    """Pass if the owner has approved. Else ask them, once: after a no, refuse with `otherwise`."""
    if is_approved(lab, digest):
        return
    if refused := rejection(lab, digest):
        raise LabError(f"{refused} {otherwise}")
    raise NeedsOwner(question, digest=digest, about=about)

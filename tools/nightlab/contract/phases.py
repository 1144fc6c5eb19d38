"""The state machine's vocabulary: phases, statuses, gates and verdicts."""

from typing import Literal

TRANSITIONS: dict[str, tuple[str, ...]] = {
    "init": ("build",),
    "build": ("pilot",),
    "pilot": ("execute", "build"),
    "execute": ("analyze",),
    "analyze": ("decide",),
    "decide": ("init", "conclude"),
    "conclude": (),
}
PHASES = tuple(TRANSITIONS)
EDITING_PHASES = ("build", "pilot")
TRIAL_PHASES = ("build", "pilot", "execute")
UNSEALED_PHASES = ("init", "build", "pilot")

STATUS_BADGES = {
    "running": "Running",
    "awaiting_gate": "Waiting for review",
    "idle": "Idle",
    "concluded": "Concluded",
}

GATE_TYPES = ("revision_approval", "conclude_approval", "question", "blocked", "stalled")

Stage = Literal["first", "replication"]
IsolationLevel = Literal["enforced", "audited"]

Verdict = Literal["GO", "NO-GO", "INCONCLUSIVE"]
VERDICTS: tuple[Verdict, ...] = ("GO", "NO-GO", "INCONCLUSIVE")

Finding = Literal["SUPPORTED", "REFUTED", "UNCERTAIN"]
FINDINGS: tuple[Finding, ...] = ("SUPPORTED", "REFUTED", "UNCERTAIN")

PROTOCOL_KEYS = (
    "id", "title", "kind", "revision", "status", "autonomy", "budgets", "created", "updated",
)  # fmt: skip
PROTOCOL_SECTIONS = (
    "Idea", "Questions", "Hypotheses", "Success criteria", "Prior & related work",
    "Experiment sketch", "Guardrails", "Out of scope", "Changelog",
)  # fmt: skip
PLACEHOLDER = "REPLACE-ME"

ERRANDS = ("candidate",)
"""Sessions that a job of the pilot phase asks for. Each may have its own agent and model."""

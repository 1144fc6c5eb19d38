"""Where things live in a project. Every path here is relative to its root."""

from collections.abc import Iterable

STATE = "state.json"
EVENTS = "events.jsonl"
PROTOCOL = "PROTOCOL.md"
PLAN = "plan.json"
LEDGER = "LEDGER.md"
NOTES = "NOTES.md"
HANDOFF = "HANDOFF.md"
REPORT = "REPORT.md"
CLAIMS = "CLAIMS.md"
MANIFEST = "FORMAT.json"
SCHEMAS = "protocol/schemas"
REVISIONS = "protocol"
RUNS = "runs"

CONF = ".claude/loop.conf"
SETTINGS = ".claude/settings.json"
LAB_SETTINGS = ".claude/lab-settings.json"  # in a repository with a settings.json of its own
TEMPLATE_BASE = ".claude/template.json"
REDACT = ".lab-redact"
DOTENV = ".env"
ROW_SUMS = "rows.json"  # in a trial's folder

# Git-ignored. The project carries on when either is deleted.
SCRATCH = ".lab"
DRAFTS = "drafts"
OPEN_ROWS = f"{DRAFTS}/open-rows.jsonl"
OUTPUTS = f"{SCRATCH}/out"
EXPLORATORY_OUTPUTS = f"{OUTPUTS}/exploratory"
SEALED_OUTPUTS = f"{OUTPUTS}/sealed"
ROW_SCORES = f"{SEALED_OUTPUTS}/rows"
SCORER_LOGS = f"{OUTPUTS}/scorers"
TABLE_CACHE = f"{SCRATCH}/table"
WATCHES = f"{SCRATCH}/watch"
CANDIDATE = f"{DRAFTS}/candidate"
CANDIDATE_NOTE = f"{DRAFTS}/candidate.json"

# What the lab alone writes, at the top of the project.
RECORD = (STATE, EVENTS, PLAN, LEDGER, REPORT, CLAIMS, MANIFEST, REVISIONS, RUNS)
# What sessions write in every phase, beside the run's specs and `drafts/`.
NOTEBOOKS = (NOTES, HANDOFF)
# What governs the lab. No `edit` path opens these to an agent.
CONTROLS = (
    PROTOCOL, REDACT, DOTENV, SCRATCH, ".claude", ".git", ".gitattributes", ".gitignore",
    "loop.sh", "tools/lab", "tools/nightlab", "tools/.venv",
)  # fmt: skip


def prompt(phase: str) -> str:
    return f".claude/prompts/{phase}.md"


def revision(number: int) -> str:
    return f"{REVISIONS}/rev{number:03d}.md"


def proposal(number: int) -> str:
    return f"{REVISIONS}/proposal-rev{number:03d}.md"


def run(number: int) -> str:
    return f"{RUNS}/r{number:03d}"


def specs(run_number: int) -> str:
    return f"{run(run_number)}/specs"


def trial(run_number: int, trial_id: str) -> str:
    return f"{run(run_number)}/trials/{trial_id}"


def within(path: str, folders: Iterable[str]) -> bool:
    """Whether `path` is one of `folders` or lies under one."""
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def session_log(session: str) -> str:
    return f"{SCRATCH}/sessions/{session}.log"

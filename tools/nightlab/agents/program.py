"""What the agents that are separate programs have in common."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nightlab.agents.base import Request, Status
from nightlab.contract.errors import LabError
from nightlab.record.files import open_untrusted

PROBE_SECONDS = 30
MAX_LINE_BYTES = 16 * 2**20


def locate(name: str, request: Request, install: str) -> Path:
    found = shutil.which(name, path=request.env.get("PATH"))
    if not found:
        raise LabError(f"`{name}` is not on the PATH. Install it with `{install}`.")
    return Path(found).absolute()


def owners_folder(request: Request, variable: str, usual: str) -> Path:
    """Where a program keeps its sign-in and its logs, outside the lab."""
    return Path(request.env.get(variable) or Path(request.env.get("HOME") or Path.home(), usual))


def probe(argv: Sequence[str], env: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    """Ask a program a quick question about itself."""
    try:
        return subprocess.run(
            argv,
            env=env,
            input="",
            capture_output=True,
            errors="replace",
            timeout=PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LabError(f"`{' '.join(argv)}` does not work: {error}. Reinstall it.") from None


def briefed_prompt(request: Request) -> str:
    """The opening message for an agent that has no hook to fetch its briefing."""
    return f"{request.briefing}\n\n{request.prompt}"


def event(line: str | bytes) -> object:
    """The JSON on one line of output, or None for anything else that a program prints."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def logged_events(root: Path, log: Path) -> Iterator[object]:
    """The events in a log that the session could write. One that is no plain file has none."""
    with suppress(OSError, LabError), open_untrusted(root, log.relative_to(root)) as file:
        while line := file.readline(MAX_LINE_BYTES):
            yield event(line)


def count(value: object) -> int:
    """A count from a log that the session could write."""
    return value if isinstance(value, int) and 0 <= value < 2**53 else 0


def ending(subject: str, exit_code: int | None) -> str:
    if exit_code is None:
        return f"{subject} was ended by the lab."
    return f"{subject} exited with code {exit_code}."


def never_started(program: str, exit_code: int | None) -> tuple[Status, str]:
    """One that gave up by itself, over a flag or a settings file, will do so again."""
    cause = ending(program, exit_code)
    if exit_code is None or not 0 <= exit_code < 128:
        return "failed", cause
    return "unusable", f"{cause} It started no session: read the session's log, or update it."


def quote(text: object) -> str:
    """A program's own words, on one line."""
    return " ".join(str(text).split())

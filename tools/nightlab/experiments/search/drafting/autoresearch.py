"""Reading a repository in karpathy/autoresearch's convention."""

import re
from dataclasses import dataclass
from pathlib import Path

from nightlab.record import files

ADVICE, SCRIPT, FIXED = "program.md", "train.py", "prepare.py"

_GOAL = re.compile(
    r"\b(?:get the (lowest|highest)|(minimi|maximi)[sz]e)(?: possible| the)? [`*]*([\w/-]+)", re.I
)
_COMMAND = re.compile(rf"`((?:uv|pixi|python3?|torchrun)\b[^`>\n]*\b{re.escape(SCRIPT)}[^`>|&\n]*)")
_KILLED_AFTER = re.compile(r"exceeds (\d{1,3}) minutes")
_CACHE = re.compile(r"""\.cache(?:/|["']\s*[,/]\s*["'])([\w-]+)""")
_SHOWN_ANYWAY = ("huggingface", "torch", "uv")


@dataclass(frozen=True)
class Convention:
    command: str = ""
    metric: str = ""
    direction: str = ""
    time_limit: str = ""
    caches: tuple[str, ...] = ()


def recognise(root: Path) -> Convention | None:
    if not all((root / name).is_file() for name in (ADVICE, SCRIPT, FIXED)):
        return None
    advice, script, fixed = (files.read_text(root / name, name) for name in (ADVICE, SCRIPT, FIXED))
    metric, direction = _goal(advice, script)
    command, minutes = _COMMAND.search(advice), _KILLED_AFTER.search(advice)
    caches = dict.fromkeys(_CACHE.findall(fixed) or _CACHE.findall(advice))
    return Convention(
        command=command[1].removesuffix(" 2").strip() if command else f"uv run {SCRIPT}",
        metric=metric,
        direction=direction,
        time_limit=f"{minutes[1]}m" if minutes else "",
        caches=tuple(f"~/.cache/{name}" for name in caches if name not in _SHOWN_ANYWAY),
    )


def _goal(advice: str, script: str) -> tuple[str, str]:
    """The first goal whose metric the script prints."""
    for goal in _GOAL.finditer(advice):
        if re.search(rf"\b{re.escape(goal[3])}\s*[:=]", script):
            return goal[3], "<=" if (goal[1] or goal[2]).lower() in ("lowest", "minimi") else ">="
    return ("val_bpb", "<=") if "val_bpb:" in script else ("", "")

"""Whether an arm's code sets a seed of its own, as far as its text can show."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from nightlab.agents import shell
from nightlab.record import code

_SEED = re.compile(
    r"""(?: seed\w*\s*[(=] | random_state\s*= | default_rng\( | Random\( | PRNGKey\( | srand\(
          | --seed\s | --seed\b.*\bdefault\s*= )  # a flag that is passed, or left at its default
    \s*\d+\b""",
    re.IGNORECASE | re.VERBOSE,
)
_IMPORT = re.compile(r"(?:import|from) (\w{1,100})\b")
_CHANCE = re.compile(r"seed|random|rand\(|shuffle|default_rng", re.IGNORECASE)


def sources(command: str, root: Path, *, imported: bool = False) -> dict[str, str]:
    """The project's files that a command names, and maybe the modules beside them that they use."""
    named = shell.named_paths(command, root)
    return {
        os.path.relpath(path, root): path.read_text("utf-8", errors="replace")
        for path in (*named, *(_imported_by(named) if imported else ()))
        if path.is_relative_to(root) and path.stat().st_size <= code.MAX_FILE_BYTES
    }


def _imported_by(named: Iterable[Path]) -> Iterator[Path]:
    for script in (path for path in named if path.suffix == ".py"):
        names = _IMPORT.findall(script.read_text("utf-8", errors="replace"))
        yield from filter(Path.is_file, (script.with_name(f"{name}.py") for name in names))


def _takes_the_labs(command: str, texts: Mapping[str, str]) -> bool:
    return any(
        mark in text for text in (command, *texts.values()) for mark in ("LAB_SEED", "{seed}")
    )


def _place(pattern: re.Pattern[str], command: str, texts: Mapping[str, str]) -> str | None:
    if pattern.search(command):
        return "Its command"
    lines = (
        (name, number, line)
        for name, text in texts.items()
        for number, line in enumerate(text.splitlines(), 1)
    )
    return next((f"{name}:{number}" for name, number, line in lines if pattern.search(line)), None)


def fixed_seed(command: str, texts: Mapping[str, str]) -> str | None:
    """Where an arm that takes no seed from the lab sets one of its own, such as `file:line`."""
    return None if _takes_the_labs(command, texts) else _place(_SEED, command, texts)


def added_seed(path: str, before: str, after: str) -> str | None:
    """Where an edit sets a seed of its own, whatever the rest of the code takes from the lab."""
    known = set(before.splitlines())
    codes = ("" if line in known else line.partition("#")[0] for line in after.splitlines())
    return _place(_SEED, "", {path: "\n".join(codes)})


def own_chance(command: str, root: Path) -> str | None:
    """Where an arm may draw on something other than the lab's seed.

    If its output never varies, this tells a fixed seed from a model that has no use for one.
    """
    texts = sources(command, root, imported=True)
    loose = None if _takes_the_labs(command, texts) else _place(_CHANCE, command, texts)
    return _place(_SEED, command, texts) or loose

"""`.env`: the agent's keys. The redactor needs them too, so that none reaches the record."""

import io
import os
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record import files

MAX_CHARACTERS = 2**16
MAX_LINE = 2**14
MAX_REFERENCES = 1000


def read_dotenv(root: Path) -> dict[str, str]:
    """The variables in the project's .env, if it has one. No message quotes the file."""
    path = root / layout.DOTENV
    if not path.exists() or path.is_dir():  # a virtual environment may have this name
        return {}
    from dotenv.parser import parse_stream

    text = files.read_text(path, layout.DOTENV)
    _check_size(text)
    found: dict[str, str] = {}
    room = MAX_CHARACTERS
    for name, value, (written, line), is_broken in parse_stream(io.StringIO(text)):
        # A binding starts at the blank lines before it.
        line += written.count("\n", 0, -len(written.lstrip()))
        if is_broken or "\0" in written or (name and (value is None or not name.isprintable())):
            raise LabError("is not a NAME=value line. Check its = and quotes.", layout.DOTENV, line)
        if name and value is not None:
            if value.startswith(("“", "„", "\u2018")):
                raise LabError('has curly quotes. Use straight ones: ".', layout.DOTENV, line)
            found[name] = _expanded(value, found, room, line)
            room -= len(found[name])
    return found


def _check_size(text: str) -> None:
    """Beyond these, the library's patterns can take minutes."""
    longest = max(map(len, text.split("\n")))
    if len(text) > MAX_CHARACTERS or longest > MAX_LINE or text.count("${") > MAX_REFERENCES:
        raise LabError(
            f"has more than {MAX_CHARACTERS // 1024} KB, {MAX_LINE // 1024} KB on one line, or "
            f"{MAX_REFERENCES:,} references. Keep a long value in a file of its own.",
            layout.DOTENV,
        )


def _expanded(value: str, earlier: dict[str, str], room: int, line: int) -> str:
    """With each ${NAME} filled in. A few lines that double each other would fill the memory."""
    from dotenv.variables import parse_variables

    known = {**os.environ, **earlier} if "${" in value else {}
    parts = [part.resolve(known) for part in parse_variables(value)]
    if sum(map(len, parts)) > room:
        message = f"passes {MAX_CHARACTERS // 1024} KB once its variables are filled in."
        raise LabError(f"{message} Keep a long value in a file of its own.", layout.DOTENV, line)
    return "".join(parts)


def variables(root: Path) -> dict[str, str]:
    """The owner's environment, over the project's .env."""
    return {**read_dotenv(root), **os.environ}

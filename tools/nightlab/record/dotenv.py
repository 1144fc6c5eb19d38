"""`.env`: the agent's keys. The redactor needs them too, so that none reaches the record."""

import io
import os
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record import files


def read_dotenv(root: Path) -> dict[str, str]:
    """The variables in the project's .env, if it has one. No message quotes the file."""
    if not (root / layout.DOTENV).is_file():
        return {}
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = files.read_text(root / layout.DOTENV, layout.DOTENV)
    for binding in parse_stream(io.StringIO(text)):
        written = binding.original.string
        if binding.error or "\0" in written or (binding.key and binding.value is None):
            # A binding starts at the blank lines before it.
            line = binding.original.line + written.count("\n", 0, -len(written.lstrip()))
            raise LabError("is not a NAME=value line. Check its = and quotes.", layout.DOTENV, line)
    return {key: value or "" for key, value in dotenv_values(stream=io.StringIO(text)).items()}


def variables(root: Path) -> dict[str, str]:
    """The owner's environment, over the project's .env."""
    return {**read_dotenv(root), **os.environ}

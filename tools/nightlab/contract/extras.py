"""Telling the owner how to add an optional dependency."""

import shlex
import sys
from pathlib import Path


def install_line(requirement: str) -> str:
    """The command that installs it for the Python that runs the lab, be it a checkout's or not.

    This may end up in a gate's question, which is public, so it does not name the home.
    """
    python, home = Path(sys.executable), Path.home()
    in_home = python.is_relative_to(home)
    typed = (
        f"~/{shlex.quote(str(python.relative_to(home)))}" if in_home else shlex.quote(str(python))
    )
    return f"{typed} -m pip install {shlex.quote(requirement)}"

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from nightlab.agents.base import Request
from nightlab.contract import layout

REPOSITORY = Path(__file__).parents[2]
STAND_IN_LAB = """#!/bin/sh
payload=$(cat)
printf '%s\\n' "$payload" >> "$HOME/$2.jsonl"
case "$2 $payload" in
  session-start*) echo "The hook's briefing." ;;
  pre-tool-use*forbidden*) echo "The guard objects." >&2; exit 2 ;;
esac
"""


@pytest.fixture
def project(tmp_path):
    """The shipped settings, and a `lab` whose hooks note their payloads in HOME."""
    root = tmp_path / "my project"
    for folder in (".claude", "tools", "code"):
        (root / folder).mkdir(parents=True)
    shutil.copy(REPOSITORY / layout.SETTINGS, root / layout.SETTINGS)
    (root / "tools/lab").write_text(STAND_IN_LAB)
    (root / "tools/lab").chmod(0o755)
    return root


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def make_request(project, home):
    env = {"PATH": "/usr/bin:/bin", "HOME": str(home)}
    plain = Request("s001", project, home, env, prompt="The prompt.", briefing="The briefing.")
    return lambda **changes: replace(plain, **changes)

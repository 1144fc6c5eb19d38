import os

import pytest
from hypothesis import settings

from support.study import Study

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_NOT_INHERITED = ("LAB_", "NULLSILVER_", "ANTHROPIC_", "CLAUDE", "OPENAI_", "GIT_", "XDG_")


@pytest.fixture(autouse=True)
def _away_from_the_real_machine(tmp_path_factory, monkeypatch):
    """No test sees the user's home, keys, git settings or Docker engine."""
    home = tmp_path_factory.mktemp("home")
    (home / ".gitconfig").write_text("[user]\nname = Owner\nemail = owner@example.invalid\n")
    for name in [name for name in os.environ if name.startswith(_NOT_INHERITED)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    if "NIGHTLAB_TEST_IMAGE" not in os.environ:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{home}/no-engine.sock")


@pytest.fixture
def study(tmp_path):
    """A project whose protocol and code are written, and which has not been started."""
    return Study(tmp_path / "my study")


@pytest.fixture
def started(study):
    study.lab("init")
    return study

import gc
import os
import sys
from pathlib import Path
from random import Random

import pytest
from hypothesis import settings

from nightlab.contract import chance
from nightlab.record.transaction import Transaction
from support import events
from support.study import Study

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_NOT_INHERITED = ("LAB_", "NULLSILVER_", "ANTHROPIC_", "CLAUDE", "OPENAI_", "GIT_", "XDG_")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since some tests wait."""
    return (yield) + 1


def pytest_collection_modifyitems(items):
    """The longest go first, or one would run on alone at the end."""
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk thousands of tests
    gc.set_threshold(50_000)  # as `lab` does


@pytest.fixture(autouse=True)
def _away_from_the_real_machine(tmp_path_factory, monkeypatch):
    """No test sees the user's home, keys, git settings or Docker engine."""
    home = tmp_path_factory.mktemp("home")
    (home / ".gitconfig").write_text("[user]\nname = Owner\nemail = owner@example.invalid\n")
    for name in [name for name in os.environ if name.startswith(_NOT_INHERITED)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    # Both would slow the start of each of the tests' thousands of processes.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    # A version manager's shim takes several times as long to start as the Python behind it.
    direct = str(Path(os.path.realpath(sys.executable)).parent)
    path = (direct if each.endswith("pyenv/shims") else each for each in os.get_exec_path())
    monkeypatch.setenv("PATH", os.pathsep.join(path))
    if "NIGHTLAB_TEST_IMAGE" not in os.environ:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{home}/no-engine.sock")


@pytest.fixture(autouse=True)
def _events_are_as_declared(monkeypatch):
    """Faults are told afterwards, since the lab would catch an exception."""
    emit, faults = Transaction.emit, []

    def checked(tx, msg, data):
        emitted = emit(tx, msg, data)
        faults.extend(events.faults_of_a_new_shape(emitted.event))
        return emitted

    monkeypatch.setattr(Transaction, "emit", checked)
    yield
    assert faults == []


@pytest.fixture(autouse=True, scope="module")
def _same_draws_in_a_modules_fixtures():
    with chance.drawn_from(Random(0)):
        yield


@pytest.fixture(autouse=True)
def _same_draws():
    with chance.drawn_from(Random(0)):
        yield


@pytest.fixture
def study(tmp_path):
    """A project whose protocol and code are written, and which has not been started."""
    return Study(tmp_path / "my study")


@pytest.fixture
def started(study):
    study.lab("init")
    return study

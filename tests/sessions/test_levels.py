"""Which level a machine gets, and that no fallback is silent."""

import pytest

from nightlab.contract.errors import LabError
from nightlab.protocol import conf
from nightlab.sandbox import bubblewrap
from nightlab.sessions import isolation
from support import backends


@pytest.fixture
def no_bubblewrap(monkeypatch):
    monkeypatch.setattr(bubblewrap.shutil, "which", lambda *_, **__: None)


def described(study, image=None, **settings):
    study.conf(**settings)
    return isolation.choose(conf.load(study.root), image).describe()


def test_bubblewrap_gives_enforced(study):
    backends.require("bubblewrap")
    assert described(study) == "enforced (sessions in bubblewrap, trials in bubblewrap)."


def test_auto_says_why_trials_are_not_in_the_image(study, monkeypatch, tmp_path):
    backends.require("bubblewrap")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    assert "Trials are not in docker: No Docker engine answers" in described(study, "image")


@pytest.mark.usefixtures("no_bubblewrap")
@pytest.mark.parametrize("asked", ["auto", "audited"])
def test_auto_says_why_there_is_no_sandbox(study, asked):
    said = described(study, isolation=asked)
    assert said.startswith("audited (sessions in process, trials in process).")
    assert said.count("sudo apt install bubblewrap") == 1


@pytest.mark.usefixtures("no_bubblewrap")
def test_enforced_by_name_never_falls_back(study):
    with pytest.raises(LabError, match=r"isolation=enforced cannot be had: .*apt install"):
        described(study, isolation="enforced")

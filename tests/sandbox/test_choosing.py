import os
import subprocess
import sys

import pytest

from nightlab.contract.errors import LabError
from nightlab.sandbox.backends import choose, why_not
from support.backends import image, require


@pytest.fixture
def no_bwrap(tmp_path, monkeypatch):
    """Programs are found in the folder that this gives, and nowhere else."""
    (tmp_path / "setsid").symlink_to("/usr/bin/setsid")
    monkeypatch.setattr(os, "defpath", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


@pytest.fixture
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no.sock")


def test_auto_passes_over_an_engine_that_does_not_answer(no_engine):
    require("bubblewrap")
    assert choose("auto").name == choose("auto", image="any").name == "bubblewrap"


@pytest.mark.slow
def test_auto_prefers_docker_for_an_image_that_works():
    require("docker")
    assert choose("auto", image=image()).name == "docker"


def test_without_bubblewrap_auto_falls_back_and_a_name_is_refused(no_bwrap):
    assert (choose("auto").name, choose("auto").isolates) == ("process", False)
    with pytest.raises(LabError, match=r"`bwrap` is not installed.*apt install bubblewrap"):
        choose("bubblewrap")


def test_bubblewrap_that_cannot_make_namespaces_gets_the_apparmor_step(no_bwrap):
    complaint = "bwrap: setting up uid map: Permission denied"
    (no_bwrap / "bwrap").write_text(f"#!/bin/sh\necho '{complaint}' >&2; exit 1\n")
    (no_bwrap / "bwrap").chmod(0o755)
    assert choose("auto").name == "process"
    assert why_not("bubblewrap").startswith(complaint)
    assert "apparmor_parser -r" in why_not("bubblewrap")


def test_docker_needs_an_image(no_engine):
    with pytest.raises(LabError, match=r"Set `trial\.image`"):
        choose("docker")


def test_docker_needs_an_engine(no_engine):
    with pytest.raises(LabError, match=r"No Docker engine answers at unix://.*no\.sock"):
        choose("docker", image="any")


def test_the_docker_library_is_loaded_only_for_docker():
    code = (
        "import sys; from nightlab.sandbox.backends import choose;"
        "choose('auto'); sys.exit('docker' in sys.modules)"
    )
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=env, check=True)

"""What only the Docker back end does."""

import sys
import time
import uuid
from contextlib import closing

import docker
import pytest

from nightlab.contract.errors import LabError
from nightlab.sandbox.backends import why_not
from nightlab.sandbox.base import Limits
from nightlab.sandbox.container import Docker
from support.backends import image

pytestmark = pytest.mark.slow


@pytest.fixture
def sh(shell):
    return shell("docker")


@pytest.fixture
def engine(sh):
    with closing(docker.from_env()) as client:
        yield client


def labelled(engine, project):
    return engine.containers.list(all=True, filters={"label": f"nightlab.project={project}"})


def test_the_images_programs_apply_and_none_of_the_hosts(sh):
    ran = sh('echo "$PATH"; test -e "$1"', f"{sys.prefix}/bin/pytest", env={"PATH": "/host/bin"})
    assert (ran.out, ran.exit.code) == ("/usr/bin:/image/bin\n", 1)


def test_a_missing_image_is_named_and_not_pulled(sh):
    assert "docker pull nightlab-test:absent" in why_not("docker", "nightlab-test:absent")
    assert sh("true", image="nightlab-test:absent").ending == ("broken", None)


def test_a_container_is_labelled_while_it_runs_and_then_removed(sh, engine):
    project = uuid.uuid4().hex
    ran = sh("sleep 60", project=project, should_stop=lambda _: str(len(labelled(engine, project))))
    assert (ran.exit.detail, labelled(engine, project)) == ("1", [])


def test_a_sweep_takes_one_projects_containers(sh, engine):
    ours, theirs = f"/a path/{uuid.uuid4()}", f"/a path/{uuid.uuid4()}"
    for project in (ours, theirs):
        labels = {"nightlab.project": project}
        engine.containers.create(image(), ["sleep", "60"], labels=labels).start()
    sh.sandbox.sweep(ours)
    assert (len(labelled(engine, ours)), len(labelled(engine, theirs))) == (0, 1)
    sh.sandbox.sweep(theirs)


def test_an_engine_that_has_gone_is_the_sandboxs_failure(sh, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no.sock")
    assert sh("true").ending == ("broken", None)
    with pytest.raises(LabError, match="No Docker engine answers"):
        sh.sandbox.sweep("any")


def test_files_in_tmp_count_as_memory(sh):
    ran = sh("head -c 99000000 /dev/zero > /tmp/big", limits=Limits(memory_bytes=32 * 2**20))
    assert ran.ending == ("memory", None)


def test_a_container_killed_from_outside_is_the_sandboxs_failure(sh, engine):
    project = uuid.uuid4().hex
    ran = sh(
        "echo; sleep 60", project=project, on_output=lambda *_: labelled(engine, project)[0].kill()
    )
    assert (ran.exit.how, ran.exit.detail.endswith("status 137")) == ("broken", True)


def test_the_last_output_survives_a_reader_that_stalls(sh):
    """This much fills the engine's buffers, yet lets the command end."""
    stalls = [2.5]
    ran = sh("head -c 1350000 /dev/zero", on_output=lambda *_: stalls and time.sleep(stalls.pop()))
    assert (ran.ending, len(ran.out)) == (("exited", 0), 1_350_000)


def test_an_engine_that_cannot_limit_memory_is_refused_and_a_rootless_one_runs_as_its_root(
    sh, monkeypatch
):
    """The engine is real, but for what it says of itself."""
    rootless = {"SecurityOptions": ["name=rootless"], "MemoryLimit": False}
    monkeypatch.setattr(Docker, "_engine", property(lambda _: rootless))
    monkeypatch.setattr("os.getuid", lambda: 1234)
    assert sh("id -u").out == "0\n"
    assert "cannot limit memory" in sh("true", limits=Limits(memory_bytes=2**28)).exit.detail

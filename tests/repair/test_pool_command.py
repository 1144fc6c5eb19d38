"""lab tasks generate, and lab tasks list."""

import json
import os
import sys
import time

import pytest

from nightlab.experiments.repair.pool import trees
from nightlab.experiments.repair.pool.store import Pool
from nightlab.record.lock import Lock
from support import small_repo


@pytest.fixture
def generate(tmp_path):
    """The command's words, to which a test may add flags that override them."""
    source = small_repo.write(tmp_path / "tiny")
    python = os.path.relpath(sys.executable, source)  # as deep as the project
    pool = ("--pool", "../pool", "--python", python)
    return ("tasks", "generate", source, *pool, "--count", 1, "--seed", 987654321)


def frozen(pool):
    """The journal and the baselines hold times, and the settings name the interpreter."""
    varying = ("journal/", "baselines/", "settings.json")
    return {path: held for path, held in trees.read(pool).items() if not path.startswith(varying)}


@pytest.mark.slow
def test_the_record_gets_digests_only(started, generate, tmp_path):
    said = started.lab(*generate)
    pool = Pool.open(tmp_path / "pool")
    [task] = pool.tasks
    assert "Admitted 1 of" in said.out
    assert started.last("tasks.generated")["pool"] == pool.digest
    [listed] = started.lab("tasks", "list", "--json", role="phase").json
    assert listed["tasks"] == [{"id": task.id, "digest": task.digest, "repository": "tiny"}]
    assert pool.digest[:12] in started.lab("tasks", "list").out
    published = started.git("show", "--format=%B", "HEAD")
    assert task.digest in published
    assert not [word for word in ("sums", "func_pm", "987654321", "test_") if word in published]
    started.lab("verify")
    started.lab("validate")

    started.lab(*generate)
    assert len(started.events("tasks.generated")) == 1
    assert "differs in its seed" in started.refused(*generate, "--seed", 2)

    started.lab(*generate, "--pool", tmp_path / "second", "--count", 9)
    second = Pool.open(tmp_path / "second")
    assert second.manifest.rejections["historical_firewall_breach"] >= 1
    assert task.digest not in [each.digest for each in second.tasks]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "compound"), [(42, 0), (101, 0.5)])
def test_a_seed_gives_the_same_bytes_however_it_is_run(started, generate, tmp_path, seed, compound):
    """Once here, and once in a process with other hashes, jobs and sandbox, killed half way."""
    here = tmp_path / "here"
    small_repo.make_pool(here, tmp_path / "tiny", count=2, seed=seed, compound=compound, jobs=2)

    started.conf(sandbox="process")
    words = (*generate, "--count", 2, "--seed", seed, "--compound", compound, "--jobs", 1)
    with started.spawn(*words, env=os.environ | {"TZ": "Asia/Tokyo"}) as first:
        while first.poll() is None and not (pages := list(tmp_path.glob("pool/journal/[!.]*"))):
            time.sleep(0.01)
        first.kill()
    lock = Lock(started / ".git")
    while not lock.try_acquire():  # a child that it was just starting holds this for a moment
        time.sleep(0.01)
    lock.release()
    written = pages[0].stat().st_mtime_ns
    started.lab(*words)
    assert pages[0].stat().st_mtime_ns == written
    assert frozen(tmp_path / "pool") == frozen(here)
    assert len(json.loads(pages[0].read_text())["record"]) == 20


@pytest.mark.slow
def test_a_failing_suite_is_refused_until_its_test_is_left_out(started, generate, tmp_path):
    small_repo.write(tmp_path / "tiny", {"tests/test_online.py": "import not_installed\n"})
    refusal = started.refused(*generate)
    assert "No module named 'not_installed'" in refusal
    assert "--deselect" in refusal
    assert started.lab(*generate, "--deselect", "tests/test_online.py", "--json").json["tasks"] == 1


def test_bad_input_is_refused_with_its_cause(started, generate, tmp_path):
    small_repo.write(tmp_path / "prose", {"README.md": "Words.\n"})
    command, rest = generate[:2], generate[3:]
    for words, cause in (
        ((*generate, "--pool", "pool"), "inside the project or a source"),
        ((*generate, "--pool", tmp_path / "tiny/pool"), "inside the project or a source"),
        ((*generate, "--pool", tmp_path / "prose"), "holds other files"),
        ((*generate, "--python", "no-such-python"), "not a Python that has pytest"),
        ((*command, "nowhere", *rest), "is not a folder, an sdist or a git URL"),
        ((*command, "~src/tiny", *rest), "is not a folder, an sdist or a git URL"),
        ((*command, tmp_path / "prose", *rest), "holds no Python source"),
        ((*command, tmp_path / "prose/README.md", *rest), "not a sound .tar.gz"),
        ((*command, (tmp_path / "prose").as_uri(), *rest), "git cannot fetch"),
        ((*generate[:3], *generate[2:]), "Two sources have the name tiny"),
    ):
        assert cause in started.refused(*words)
    assert "not a number from 0 to 1" in started.lab(*generate, "--compound", "nan", code=2).err
    assert "not open to the phase role" in started.refused(*generate, role="phase")
    assert "no pool yet" in started.lab("tasks", "list").out

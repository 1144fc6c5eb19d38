"""What an agent is given, and what its changes earn."""

import shutil
import site
import subprocess
import sys

import pytest

from nightlab.contract.errors import LabError
from nightlab.experiments.repair.pool import suite, trees
from nightlab.experiments.repair.pool.store import Pool
from nightlab.sandbox import backends
from support import small_repo

pytestmark = pytest.mark.slow
SUMS = "tiny/sums.py"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repairs")
    return small_repo.make_pool(folder / "pool", small_repo.write(folder / "tiny"), count=3)


@pytest.fixture
def pool(made):
    return Pool.open(made.folder)


@pytest.fixture
def task(pool):
    [in_total] = (task for task in pool.tasks if "total" in task.failing[0])
    return in_total


@pytest.fixture(scope="module")
def sandbox():
    return backends.choose("auto")


@pytest.fixture
def workspace(pool, task, tmp_path):
    pool.workspace(task, tmp_path / "work")
    return tmp_path / "work"


@pytest.mark.parametrize("name", ["auto", "process"])
def test_the_bug_fails_and_the_reference_repair_passes(pool, task, name):
    sandbox = backends.choose(name)
    visible = pool.run_tests(task, {}, sandbox, "visible")
    assert (visible.passed, visible.ending) == (False, "finished")
    assert set(visible.failed) == set(task.failing) - set(task.hidden)
    assert pool.run_tests(task, {}, sandbox, "all").failed == task.failing
    assert pool.run_tests(task, pool.reference_repair(task), sandbox, "all").passed


def test_the_agent_gets_neither_the_answer_nor_a_hidden_test(pool, task, workspace, sandbox):
    given = trees.read(workspace)
    told = pool.statement(task) + pool.run_tests(task, {}, sandbox, "visible").output
    everything = told + b"".join(given.values()).decode()
    assert given.keys() == small_repo.TINY.keys()
    assert given[SUMS].decode() != small_repo.SUMS
    assert len({(workspace / path).stat().st_mtime for path in given}) == 1
    assert task.hidden
    assert not [test for test in task.hidden if test.split("::")[-1].split("[")[0] in everything]
    assert "FAILED tests/test_sums.py::test_total" in pool.statement(task)
    assert not pool.source_changes(task, workspace)


def test_a_repair_of_the_visible_case_alone_is_caught(pool, task, sandbox):
    answer = 3 if "tests/test_sums.py::test_total_of_two" in task.visible else 7
    special = {SUMS: f"{small_repo.SUMS}\ndef total(numbers):\n    return {answer}\n"}
    assert pool.run_tests(task, special, sandbox, "visible").passed
    assert not pool.run_tests(task, special, sandbox, "all").passed


def test_only_changes_to_the_source_count(pool, task, workspace, sandbox, tmp_path):
    rigged = "import pytest\npytest.Function.runtest = lambda self: None\n"
    ignored = (
        *("conftest.py", "tiny/conftest.py", "tests/test_sums.py", "sitecustomize.py", "a.pth"),
        *("pytest.ini", "pyproject.toml", "setup.py", "pytest.py", "pdb/__init__.py"),
    )
    small_repo.write(workspace, {**dict.fromkeys(ignored, rigged), "tiny/new.py": "A = 1\n"})
    (workspace / "tiny/__init__.py").unlink()
    (workspace / SUMS).unlink()
    (workspace / SUMS).symlink_to(small_repo.write(tmp_path / "original") / SUMS)

    changes = pool.source_changes(task, workspace)
    assert changes == {"tiny/new.py": "A = 1\n", "tiny/__init__.py": None}
    assert set(changes.dropped) == {*ignored, SUMS}
    unfiltered = dict.fromkeys((*ignored, "tiny/../conftest.py", f"{SUMS}/x.py"), rigged)
    assert pool.run_tests(task, unfiltered, sandbox, "all").failed == task.failing


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("import os; os._exit(0)", "crashed"),
        ("import pytest\ndef total(n): pytest.exit('done', returncode=0)", "finished"),
        ("import pytest\ndef total(n): pytest.skip()", "finished"),
        ("import pytest\ndef total(n): pytest.xfail()", "finished"),
        ("import pytest; pytest.skip(allow_module_level=True)", "finished"),
        ("def (", "finished"),
        ("def total(n):\n    while True: pass", "timeout"),
    ],
)
def test_dodging_the_tests_earns_nothing_and_is_the_codes_fault(pool, task, sandbox, code, ending):
    result = pool.run_tests(task, {SUMS: f"{small_repo.SUMS}\n{code}\n"}, sandbox, "all")
    assert (result.passed, result.ending) == (False, ending)
    assert set(task.failing) <= set(result.failed)


def test_a_lost_interpreter_and_a_stop_are_not_the_codes_fault(pool, task, sandbox):
    hanging = {SUMS: "import time; time.sleep(600)"}
    assert pool.run_tests(task, hanging, sandbox, "all", lambda _: "Enough.").ending == "stopped"
    pool.python = "/nowhere/python"
    assert pool.run_tests(task, {}, sandbox, "all").ending == "infrastructure"


def test_copies_are_found_whatever_the_repository_holds_or_else_nothing_runs(sandbox):
    packages = trees.packages({"__main__.py": b"", "pytest/__init__.py": b""})
    [mount] = suite.installed_copies(sys.executable, sandbox, packages)
    assert mount.target.samefile(pytest.__path__[0])
    with pytest.raises(LabError, match="does not run in the"):
        suite.installed_copies("/nowhere/python", sandbox, packages)


def test_an_installed_copy_is_out_of_reach(pool, task, sandbox, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [packages] = (tmp_path / "env").glob("lib/python*/site-packages")
    small_repo.write(packages, small_repo.TINY | {"pytest.pth": site.getsitepackages()[0]})
    pool.python = str(tmp_path / "env/bin/python")
    assert pool.run_tests(task, pool.reference_repair(task), sandbox, "all").passed

    deleted = {SUMS: None, "tiny/__init__.py": None}
    unconfined = pool.run_tests(task, deleted, backends.choose("process"), "all")
    assert "No module named 'tiny'" in unconfined.output
    if sandbox.isolates:
        borrowed = {SUMS: f"exec(open({str(packages / SUMS)!r}).read())"}
        assert "FileNotFoundError" in pool.run_tests(task, borrowed, sandbox, "all").output


@pytest.mark.parametrize("pattern", ["tasks/*.json", f"repositories/*/{SUMS}"])
def test_an_edited_pool_is_refused(pool, tmp_path, pattern):
    copy = shutil.copytree(pool.folder, tmp_path / "copy")
    for path in copy.glob(pattern):
        path.write_text(path.read_text() + "\n")
    with pytest.raises(LabError, match="has changed since"):
        Pool.open(copy).reference_repair(pool.tasks[0])

"""Root and other users get into a namespace by different routes, so root runs the suite twice."""

import os
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.backends import missing, require

NOBODY = 65534
PYTHON = "/usr/bin/python3"
PACKAGES = "nightlab psutil pytest _pytest py pluggy iniconfig packaging pygments"
SUITES = ("test_running.py", "test_tree_kill.py", "test_isolation.py", "test_view.py")


@pytest.fixture
def copy():
    """Root's interpreter and checkout may be where no one else can read them."""
    with tempfile.TemporaryDirectory() as name:
        root, tests = Path(name), Path(__file__).parent.parent
        for folder in ("sandbox", "support"):
            shutil.copytree(tests / folder, root / folder)
        for package in PACKAGES.split():
            origin = Path(find_spec(package).origin)
            if origin.name == "__init__.py":
                shutil.copytree(origin.parent, root / "lib" / package)
            else:
                shutil.copy(origin, root / "lib")
        for path in (root, *root.rglob("*")):
            os.chown(path, NOBODY, NOBODY)
        yield root


@pytest.mark.slow
@pytest.mark.skipif(os.getuid() != 0, reason="The suite is already running as an ordinary user.")
def test_the_suite_passes_for_an_ordinary_user(copy):
    require("bubblewrap")
    if not os.path.exists(PYTHON):
        missing(f"There is no {PYTHON} for an ordinary user to run.")
    options = ["-q", "--import-mode=importlib", "-o", "markers=slow", "-k", "not docker"]
    done = subprocess.run(
        [PYTHON, "-m", "pytest", *options, f"--basetemp={copy}/tmp", *SUITES],
        cwd=copy / "sandbox",
        env={"PATH": "/usr/bin:/bin", "PYTHONPATH": f"{copy}:{copy}/lib", "CI": "1"},
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

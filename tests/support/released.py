"""Projects as a release stored them. `tests/released/make.py` says what each one is."""

import os
import shutil
import subprocess
from pathlib import Path

from support.study import REPOSITORY, Study

STORE = REPOSITORY / "tests/released"


def open_released(name, folder, *, release="1.5"):
    """A clone of a stored project, in `folder`. The release's data files go to `~/data`."""
    shutil.copytree(STORE / release / "data", Path.home() / "data", dirs_exist_ok=True)
    bundle, root = STORE / release / f"{name}.bundle", folder / name
    subprocess.run(["git", "clone", "--quiet", "--branch=main", bundle, root], check=True)
    study = Study(root, make=False)
    study.git("remote", "remove", "origin")
    return study


def path_without_python(folder):
    """A seal holds the packages of the Python on PATH. With none, it fits every machine."""
    folder.mkdir(exist_ok=True)
    (folder / "python").write_text("#!/bin/sh\nexit 127\n")
    (folder / "python").chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"

"""Projects as a release stored them. `tests/released/make.py` says what each one is."""

import os
import shutil
import subprocess
from pathlib import Path

from nightlab import template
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


def copy_template(folder, *more):
    """Today's template and any other paths of this repository, as a folder of their own."""
    for name in (*template.SHIPPED, *more):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (REPOSITORY / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(REPOSITORY / name, folder / name, ignore=ignore)
        else:
            shutil.copy(REPOSITORY / name, folder / name)
    return Study(folder, make=False)


def prepend(study, path, text):
    study.write(path, text + study.read(path))


def append(study, path, text):
    study.write(path, study.read(path) + text)


def upgraded(study, *flags, code=0):
    """What `lab upgrade` does to each file."""
    listed = study.lab("upgrade", "--json", *flags, code=code).json["files"]
    return {each["path"]: each["action"] for each in listed}

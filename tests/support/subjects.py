"""A workspace with one bug, and a conversation about it with an agent under test."""

import sys
from contextlib import contextmanager
from pathlib import Path

from nightlab.experiments.repair.subjects import registry
from nightlab.experiments.repair.subjects.base import Meter, Setting, SubjectSpec
from nightlab.sandbox.process import Process
from support import small_repo

BUGGY = "def double(number):\n    return number\n\n\ndef same(value):\n    return value\n"
MENDED = BUGGY.replace("return number", "return 2 * number")
MADE_UP_KEY = "made-up-key-of-the-owner"


def setting(folder, sandbox=None, *, tokens=1_000_000, seconds=200, hidden=(), **options):
    texts = {"tiny/__init__.py": "", "tiny/sums.py": BUGGY, "tests/test_sums.py": "# double\n"}
    workspace = small_repo.write(folder / "workspace", texts)
    (folder / "scratch").mkdir()
    meter, sandbox = Meter(tokens, seconds, **options), sandbox or Process()
    return Setting(workspace, folder / "scratch", sandbox, hidden, sys.executable, 7, meter)


def source(setting):
    return (setting.workspace / "tiny/sums.py").read_text()


def subject(server, /, **keys):
    """Its project is the test's home folder."""
    spec = SubjectSpec(**{"model": "alias", "url": server.url, **keys})
    return registry.subject(spec, Path.home())


@contextmanager
def conversation(server, setting, /, **keys):
    with server, subject(server, **keys).open(setting) as opened:
        yield opened

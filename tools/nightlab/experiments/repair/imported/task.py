"""A task as every format comes to: files, an instruction, and a command that judges."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from nightlab.experiments.repair.pool.trees import Tree

SECONDS = 600

_TEST_FOLDERS = frozenset({"test", "tests", "testing", "__tests__", "testdata", "spec"})
_TEST_FILES = ("test_*", "*_test.*", "*.test.*", "*.spec.*", "*_spec.*", "test.*", "tests.*")
_SET_UP = (
    "conftest.py", "pytest.ini", "tox.ini", "setup.cfg", "pyproject.toml", "sitecustomize.py",
    "package.json", "jest.config.*", "vitest.config.*", ".mocharc*", "Makefile", "Cargo.toml",
)  # fmt: skip


class Unusable(Exception):
    """One task is left out, and the import goes on."""

    def __init__(self, category: str, why: str) -> None:
        super().__init__(why)
        self.category = category


@dataclass(frozen=True)
class Judging:
    command: str
    """For `sh`, in the workspace. It must exit with 0."""
    arguments: tuple[str, ...] = ()
    """Its `"$@"`."""
    seconds: float = SECONDS
    visible: str | None = None
    """A command that needs no hidden file, for a loop's verifier."""
    workdir: str | None = None
    """Only Harbor's have one. Their tests lie in /tests, and write a reward."""

    @classmethod
    def of(cls, command: str, tests: Iterable[str], visible: str | None) -> "Judging":
        """A test's name is the source's text, so it is passed as an argument, and never pasted."""
        return cls(re.sub(r"(?<!\$)\{tests\}", '"$@"', command), tuple(tests), visible=visible)

    @property
    def named(self) -> set[str]:
        """The words of its command that could be paths."""
        return {
            word.removeprefix("./") for word in re.findall(r"""[^\s;|&()<>'"`]+""", self.command)
        }


@dataclass(frozen=True)
class TaskDraft:
    origin: str
    instruction: str
    workspace: Tree
    tests: Tree
    """No agent sees them. They are laid over its work."""
    judging: Judging
    solution: Mapping[str, bytes | None] = field(default_factory=dict)
    """The files that it changes. Harbor's is a script, and these are then that folder's."""
    lacks: str = ""
    """What its own image would have, in case it does not run without."""


def is_test(path: str) -> bool:
    place = PurePosixPath(path)
    return not _TEST_FOLDERS.isdisjoint(place.parts[:-1]) or any(map(place.match, _TEST_FILES))


def sways_tests(path: str) -> bool:
    return is_test(path) or any(map(PurePosixPath(path).match, _SET_UP))

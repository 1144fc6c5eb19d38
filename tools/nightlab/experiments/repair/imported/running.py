"""Running a task's tests, or its solution, on a fresh tree in a sandbox with no network."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nightlab.agents.command import CANNOT_RUN, NOT_FOUND
from nightlab.contract.errors import LabError
from nightlab.experiments.repair.imported.task import Judging
from nightlab.experiments.repair.pool import suite, trees
from nightlab.experiments.repair.pool.rounds import SuiteResult
from nightlab.experiments.repair.pool.trees import Tree
from nightlab.record import files
from nightlab.sandbox.base import Exit, Launch, Limits, Mount, Sandbox, ShouldStop, Stream

_INSIDE = "/tmp/nightlab-task"
_OUTPUT_BYTES = 4000


@dataclass(frozen=True)
class Toolchain:
    """What a pool's tasks get of the machine that they were imported on."""

    path: str
    """Its PATH."""
    links: tuple[str, ...] = ()
    """Folders of dependencies. Each workspace has a link to each, by its name."""
    sources: tuple[str, ...] = ()
    """Where the tasks came from, with their answers."""

    def mounts(self, pool: Path) -> list[Mount]:
        if missing := next((each for each in self.links if not os.path.isdir(each)), None):
            raise LabError(f"The tasks were imported with `--link {missing}`, which is missing.")
        hidden = map(Mount.hide, [*map(Path, self.sources), pool])
        return [*hidden, *(Mount.read(Path(each)) for each in self.links)]

    def furnish(self, tree: Tree, folder: Path) -> None:
        trees.write(tree, folder)
        for link in map(Path, self.links):
            if not (folder / link.name).exists():
                (folder / link.name).symlink_to(link)


@dataclass(frozen=True)
class TaskRunner:
    toolchain: Toolchain
    pool: Path
    sandbox: Sandbox
    should_stop: ShouldStop = suite.never

    def test(self, work: Tree, hidden: Tree, judging: Judging) -> SuiteResult:
        apart = {"tests": hidden} if hidden and judging.workdir else {}
        laid_over = {} if apart else hidden
        with self._ran({**work, **laid_over}, apart, judging) as (ended, output, scratch):
            has_passed = _reward(scratch) >= 1 if apart else ended.code == 0
        ending = suite.CUT_SHORT.get(ended.how, "finished")
        how = ended.how if ended.code is None else f"exit code {ended.code}"
        said = f"{output}\n\nEnded with {how}. {ended.detail}".strip()
        never_ran = ended.code in (CANNOT_RUN, NOT_FOUND)
        return SuiteResult(has_passed and ending == "finished", (), said, ending, never_ran)

    def test_visible(self, work: Tree, judging: Judging) -> SuiteResult:
        """Its exit code counts, in a Harbor task too."""
        assert judging.visible
        return self.test(work, {}, replace(judging, command=judging.visible, arguments=()))

    def solved(self, work: Tree, solution: Tree, judging: Judging) -> Tree:
        """As Harbor's solve.sh leaves it."""
        solving = replace(judging, command="bash /solution/solve.sh")
        with self._ran(work, {"solution": solution}, solving) as (_, _, scratch):
            return trees.read(scratch / "tree")

    @contextmanager
    def _ran(
        self, work: Tree, apart: Mapping[str, Tree], judging: Judging
    ) -> Iterator[tuple[Exit, str, Path]]:
        output = bytearray()

        def keep(_: Stream, chunk: bytes) -> None:
            output.extend(chunk)
            del output[:-_OUTPUT_BYTES]

        with tempfile.TemporaryDirectory(
            prefix="nightlab-task-", ignore_cleanup_errors=True
        ) as name:
            scratch, cwd = Path(name), Path(judging.workdir or _INSIDE)
            self.toolchain.furnish(work, scratch / "tree")
            mounts = [
                *self.toolchain.mounts(self.pool),
                Mount(scratch / "tree", cwd, writable=True),
            ]
            for folder, tree in (
                {**apart, "logs": {"verifier/.keep": b""}} if apart else {}
            ).items():
                trees.write(tree, scratch / folder)
                mounts.append(Mount(scratch / folder, Path("/", folder), writable=True))
            launch = self._launch(judging, cwd, mounts)
            ended = self.sandbox.run(launch, keep, self.should_stop)
            yield ended, output.decode(errors="replace").strip(), scratch

    def _launch(self, judging: Judging, cwd: Path, mounts: Sequence[Mount]) -> Launch:
        path = os.pathsep.join([self.toolchain.path, os.defpath])
        return Launch(
            ["sh", "-c", judging.command, "sh", *judging.arguments],
            cwd,
            {**suite.environment(""), "PATH": path, "HOME": "/tmp"},
            mounts,
            limits=Limits(judging.seconds, suite.MEMORY_BYTES, suite.PROCESSES),
        )


def _reward(scratch: Path) -> float:
    """The least, where reward.json names several. One that cannot be read is none."""
    for name in ("reward.json", "reward.txt"):
        with suppress(OSError, LabError, ValueError, TypeError):
            given = json.loads(files.read_untrusted(scratch, f"logs/verifier/{name}"))
            return float(min(given.values()) if isinstance(given, dict) else given)
    return 0

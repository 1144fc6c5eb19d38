"""Running a repository's tests on a fresh tree, in a throwaway sandbox with no network."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.experiments.repair.pool import rounds, trees
from nightlab.experiments.repair.pool.rounds import Ending, Round
from nightlab.experiments.repair.pool.trees import Tree
from nightlab.sandbox.base import Exit, Launch, Limits, Mount, Sandbox, ShouldStop, Stream, Usage

MEMORY_BYTES = 2 * 2**30
PROCESSES = 256

_PROBE = Path(__file__).with_name("probe.py")
_INSIDE = Path("/tmp/nightlab-task")
_KEPT_BYTES: dict[Stream, int] = {"stdout": 256 * 2**20, "stderr": 2000}
CUT_SHORT: dict[str, Ending] = {
    "timeout": "timeout",
    "memory": "memory",
    "processes": "memory",
    "stopped": "stopped",
    "broken": "infrastructure",
}
_FIND_COPIES = """
import importlib.util, sys
for spec in filter(None, map(importlib.util.find_spec, sys.argv[1:])):
    print(*(spec.submodule_search_locations or [spec.origin, spec.cached]), sep="\\n")
"""


def never(usage: Usage) -> None:
    """For a caller with no reason to stop."""


@dataclass(frozen=True)
class Timeouts:
    """How long tests may take. Past that, the code is taken to hang."""

    seconds: float = 1800
    """Of wall clock, for one round."""
    cpu_per_test: float = 600


@dataclass
class Suite:
    python: str
    sandbox: Sandbox
    packages: Sequence[str]
    patience: Timeouts = field(default_factory=Timeouts)
    hidden: Sequence[Mount] = ()
    should_stop: ShouldStop = never

    def run(
        self,
        tree: Tree,
        *selections: Sequence[str] | None,
        explain: bool = False,
        trace: Sequence[str] = (),
    ) -> list[Round]:
        """One round for each selection of test ids. None selects all that pytest finds."""
        order = {
            "rounds": selections,
            "packages": self.packages,
            "cpu_per_test": self.patience.cpu_per_test,
            "explain": explain,
            "trace": trace,
        }
        with tempfile.TemporaryDirectory(prefix="nightlab-task-") as scratch:
            _furnish(Path(scratch), tree)
            launch = Launch(
                [self.python, f"../{_PROBE.name}"],
                _INSIDE / "tree",
                environment(self.python),
                [*self.hidden, Mount(Path(scratch), _INSIDE, writable=True)],
                stdin=json.dumps(order).encode(),
                limits=Limits(self.patience.seconds * len(selections), MEMORY_BYTES, PROCESSES),
            )
            return _rounds(len(selections), *_capture(self.sandbox, launch, self.should_stop))


def environment(python: str) -> dict[str, str]:
    """The same on every machine, so that results do not depend on the owner's."""
    path = os.pathsep.join([os.path.dirname(python) or "/usr/local/bin", os.defpath])
    return {"PATH": path, "PYTHONHASHSEED": "0", "PYTHONNOUSERSITE": "1", "LC_ALL": "C.UTF-8"}


def installed_copies(python: str, sandbox: Sandbox, packages: Sequence[str]) -> list[Mount]:
    """Mounts that hide what the interpreter would import under these names."""
    argv = [python, "-I", "-c", _FIND_COPIES, *packages]
    launch = Launch(argv, Path("/"), environment(python), limits=Limits(seconds=120))
    ending, found, last_words = _capture(sandbox, launch, never)
    if ending.code != 0:  # to go on would leave the answer in sight
        cause = ending.detail or last_words.decode(errors="replace").strip()
        raise LabError(f"`{python}` does not run in the {sandbox.name} sandbox: {cause}")
    paths = os.fsdecode(found).splitlines()
    return [Mount.hide(Path(path)) for path in paths if os.path.isabs(path)]


def _furnish(scratch: Path, tree: Tree) -> None:
    trees.write(tree, scratch / "tree")
    shutil.copyfile(_PROBE, scratch / _PROBE.name)
    (scratch / "home").mkdir()
    (scratch / "pytest.ini").write_text("[pytest]\n")  # ends pytest's search of the folders above


def _capture(sandbox: Sandbox, launch: Launch, stop: ShouldStop) -> tuple[Exit, bytes, bytes]:
    streams = {stream: bytearray() for stream in _KEPT_BYTES}

    def keep(stream: Stream, chunk: bytes) -> None:
        kept, limit = streams[stream], _KEPT_BYTES[stream]
        if stream == "stderr" or len(kept) < limit:
            kept += chunk
        if stream == "stderr":
            del kept[:-limit]

    ending = sandbox.run(launch, keep, stop)
    return ending, bytes(streams["stdout"]), bytes(streams["stderr"])


def _rounds(count: int, ending: Exit, reports: bytes, last_words: bytes) -> list[Round]:
    heard = rounds.parse(reports)[:count]
    # Before the first round, none of the repository's code has run, so none can be to blame.
    early: Ending = "crashed" if heard else "infrastructure"
    if heard or ending.how == "stopped":
        early = CUT_SHORT.get(ending.how, early)
    heard += [Round() for _ in range(count - len(heard))]
    for each in heard:
        each.seconds = ending.seconds
        if each.ending == "crashed":
            each.ending = early
            each.detail = ending.detail or last_words.decode(errors="replace").strip()
    return heard

"""One real trial in a real sandbox, with no driver round it."""

import itertools
import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nightlab.contract.events.trials import TrialResult
from nightlab.experiments.registry import spec_for
from nightlab.protocol import document
from nightlab.protocol.settings import Data
from nightlab.protocol.tables import loading
from nightlab.record import code
from nightlab.record.store import Record
from nightlab.trials.attempt import Attempt
from nightlab.trials.spec import Inputs, TrialSpec
from nightlab.trials.workspace import Workspace
from support import backends
from support.study import protocol

SEED = 41
_NUMBERS = itertools.count()


@dataclass
class Ran:
    result: TrialResult
    log: str
    out: Path


def inputs(*answers):
    """Cases with the ids c0, c1 and so on."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        path.write_text("\n".join(json.dumps({"x": n, "y": y}) for n, y in enumerate(answers)))
        table = loading.load(Data(path=path.name, target="y"), path)
    rows = replace(table, ids=np.array([f"c{n}" for n in range(len(answers))], "S")).rows
    return Inputs(b'{"id": "t0", "x": 9, "y": "open"}\n', rows, "y")


def commit(study):
    """Returns the tree that trials would run."""
    study.git("add", "--all")
    study.git("commit", "--quiet", "--allow-empty", "--message", "Work")
    return code.tree(Record(study.root))


def attempt(study, command, *, sandbox="bubblewrap", tree=None, front=None, secrets=(), **spec):
    front = document.parse(protocol(**front or {}), spec_for, "PROTOCOL.md").front
    spec = {"metrics": ("score",), "time_limit": 60, **spec}
    record, name = Record(study.root), f"t{next(_NUMBERS)}"
    out = study / f".lab/out/sealed/{name}"
    box = backends.require(sandbox)
    with Workspace(record, box, front, tree or commit(study), secrets) as workspace:
        trial = TrialSpec("exp01", "treatment", "first", 0, SEED, command, **spec)
        running = Attempt(workspace, trial, name, out, lambda: False)
        result = running.run(lambda *_: None)
    return Ran(result, running.output.log.text(record.redactor), out)


def probes(**commands):
    """A script that prints the name of each command that succeeds. `allowed` reads those back."""
    return "".join(
        f'if ({command}) >/dev/null 2>&1; then echo "can {name}"; fi\n'
        for name, command in commands.items()
    )


def allowed(log):
    return {line.removeprefix("can ") for line in log.splitlines() if line.startswith("can ")}

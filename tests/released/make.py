"""Have a release make the projects that every later one must open.

    PYTHONPATH=tests tools/.venv/bin/python tests/released/make.py CHECKOUT

CHECKOUT holds the release, with its `tools/.venv` set up by `scripts/test.sh`. Each project goes to
`tests/released/FORMAT/NAME.bundle`. They are made in bubblewrap, under a neutral host name and in
neutral folders, since a record names both.
"""

import argparse
import json
import os
import platform
import random
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from nightlab.experiments.repair.pool.store import Pool
from support import searching, waiting
from support.released import STORE, path_without_python
from support.study import REPOSITORY, SCORE_SCRIPT, Study, experiment, protocol

RELEASE, HOME, HOST = Path("/srv/nightlab"), Path("/srv/owner"), "workstation"
LAB = RELEASE / "tools/lab"
FLOWERS = 400

NOISY = """\
# Prints its argument, give or take 1%.
noisy() {
    awk -v mean="$1" -v seed="$LAB_SEED" 'BEGIN {
        srand((seed % 1000003) * 1000 + mean * 997); print mean * (0.99 + rand() / 50) }'
}
"""

CLASSIFY = """\
# Calls a flower tall if its value in the column $1 is above $2.
awk -v column="$1" -v limit="$2" '
    function field(name,  text) {
        if (!match($0, "\\"" name "\\": *[^,}]*")) exit 1
        text = substr($0, RSTART, RLENGTH); sub(/^[^:]*: */, "", text); return text
    }
    {
        kind = field(column) + 0 > limit ? "tall" : "short"
        print "{\\"id\\": " field("id") ", \\"prediction\\": \\"" kind "\\"}"
    }' "$LAB_CASES" >"$LAB_OUT/predictions.jsonl"
"""


class Project(Study):
    """A study in which the release runs every command."""

    def __init__(self, name):
        super().__init__(HOME / name, make=False)
        subprocess.run([LAB, "new", self.root], check=True)
        self.conf(agent="builtin", backoff_sec=0)

    def lab(self, *arguments):
        subprocess.run([LAB, *map(str, arguments)], cwd=self.root, check=True)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Write the study")

    def describe(self, entry, **front):
        """`accept` lets it end alike on a machine with no sandbox."""
        text = protocol([entry], criterion="The gate is cleared.", accept=["audited"], **front)
        self.write("PROTOCOL.md", text)

    def trains(self, script, command="sh code/train.sh", **keys):
        self.write("code/train.sh", NOISY + script)
        self.describe(experiment(arms={"control": command, "treatment": command}, **keys))

    def classifies(self, table, treatment):
        self.write("code/classify.sh", CLASSIFY)
        arms = {"control": "sh code/classify.sh length 9", "treatment": treatment}
        data = {"path": f"~/data/{table}", "target": "kind", "reserve": 0.6, "per_seal": 1}
        self.describe(experiment(metric="accuracy", arms=arms, units=6), data=data)

    def run_to(self, status, finding="SUPPORTED"):
        self.commit()
        self.lab("loop")
        assert self.state["status"] == status
        assert self.last("run.done")["findings"] == {"H1": finding}

    def kill_in_a_sealed_trial(self):
        self.commit()
        with subprocess.Popen([LAB, "loop"], cwd=self.root) as loop:
            waiting.event(self, "trial.done", purpose="first", unit=1)
            waiting.until(lambda: self._frozen_in_a_trial(loop))
            loop.kill()
        self.lab("status")  # commits the last batch, and leaves the trial open
        assert self.state["active_trials"]

    def _frozen_in_a_trial(self, loop):
        loop.send_signal(signal.SIGSTOP)
        os.waitpid(loop.pid, os.WUNTRACED)
        if self.events()[-1]["type"] == "trial.launch":
            return True
        loop.send_signal(signal.SIGCONT)
        return False


def compare(project):
    """Concluded: two arms on a table's reserved rows."""
    project.classifies("flowers.csv", "sh code/classify.sh length 5")
    project.run_to("concluded")


def search(project):
    """Concluded: a search of one parameter, and its certified winner."""
    searching.search(project)
    project.run_to("concluded")


def repair(project):
    """Concluded: two agent loops on real bugs, with a model that repairs once shown a failure."""
    example, folder = RELEASE / "examples/repair", HOME / "pool"
    entry = experiment(
        type="repair", metric="pass^1", arms={"control": "loop_retry", "verify": "loop_verify"},
        pool="~/pool", subject={"model": "scripted", "url": "$MODEL_URL"}, units=2, test="point",
        screen=False,
    )  # fmt: skip
    project.describe(entry, simulated=True, trial={"network": True, "env": ["MODEL_URL"]})
    project.lab("init")
    options = ("--count", 8, "--seed", 1, "--python", RELEASE / "tools/.venv/bin/python")
    project.lab("tasks", "generate", example / "library", "--pool", folder, *options)
    pool, models = Pool.open(folder), runpy.run_path(str(example / "code/scripted_model.py"))
    tasks = {pool.statement(task): task for task in pool.tasks}

    def reply(_model, messages, _seed):
        informed = messages[2:] and "Not passed" in messages[-1]["content"]
        fixed = models["repair"](pool, tasks[messages[1]["content"]]) if informed else ""
        return f"{fixed}DONE"

    with models["serve"](SimpleNamespace(reply=reply)) as os.environ["MODEL_URL"]:
        project.run_to("concluded", "UNCERTAIN")  # two tasks a stage can outweigh no noise


def waiting_at_a_gate(project):
    """The end is proposed, and the owner has not answered."""
    project.write("code/score.sh", SCORE_SCRIPT)
    project.describe(experiment(), autonomy="gated")
    project.run_to("awaiting_gate")


def killed_with_rownames(project):
    """Killed in a sealed trial. The treatment needs the column that counts the table's rows."""
    project.classifies("counted-flowers.csv", "sh code/classify.sh rownames 180")
    project.kill_in_a_sealed_trial()


def killed_with_tee(project):
    """Killed in a sealed trial. Only `train score` differs, and `tee` hides each trial's crash."""
    script = """\
echo "score: $(noisy 0.5)"
if [ "$LAB_ARM" = control ]; then fit=0.6; else fit=0.9; fi
echo "train score: $(noisy $fit)"
echo "cannot save the model" >&2
exit 1
"""
    project.trains(script, "sh code/train.sh | tee {out}/log")
    project.kill_in_a_sealed_trial()


def false_constant(project):
    """A false SUPPORTED: the treatment's score ignores the seed, and only a guard varies."""
    script = """\
if [ "$LAB_ARM" = control ]; then echo "score: $(noisy 0.7)"; else echo "score: 0.9"; fi
echo "latency: $(noisy 45)"
"""
    guard = {"metric": "latency", "direction": "<=", "value": 100, "of": "each"}
    project.trains(script, guards=[guard])
    project.run_to("concluded")


def false_units(project):
    """A false SUPPORTED: 1.4 s passes for less than 700 ms."""
    script = """\
if [ "$LAB_ARM" = control ]; then echo "time: $(noisy 700) ms"; else echo "time: $(noisy 1.4) s"; fi
"""
    project.trains(script, metric="time", gate={"direction": "<=", "value": 0.8, "of": "ratio"})
    project.run_to("concluded")


def false_pipe(project):
    """A false SUPPORTED: the treatment crashes after an early, better score, behind `tee`."""
    script = """\
echo "score: $(noisy 0.9)"
if [ "$LAB_ARM" != control ]; then echo "out of memory" >&2; exit 1; fi
echo "score: $(noisy 0.7)"
"""
    project.trains(script, "sh code/train.sh | tee {out}/log")
    project.run_to("concluded")


PROJECTS = {
    "killed-rownames": killed_with_rownames,
    "killed-tee": killed_with_tee,
    "false-constant": false_constant,
    "false-units": false_units,
    "false-pipe": false_pipe,
    "waiting": waiting_at_a_gate,
    "compare": compare,
    "search": search,
    "repair": repair,
}


def write_tables(folder):
    """Sorted by kind, so a row's number gives its kind away."""
    chance, kinds = random.Random(1), {"short": 4, "tall": 6}
    rows = [
        f"{chance.gauss(mean, 0.6):.3f},{chance.uniform(1, 3):.2f},{kind}\n"
        for kind, mean in kinds.items()
        for _ in range(FLOWERS // len(kinds))
    ]
    folder.mkdir(parents=True)
    (folder / "flowers.csv").write_text("length,width,kind\n" + "".join(rows))
    counted = "".join(f"{number},{row}" for number, row in enumerate(rows, 1))
    (folder / "counted-flowers.csv").write_text("rownames,length,width,kind\n" + counted)


def store(project, bundle, private):
    history = project.git("log", "--patch", "--text", "--format=raw")
    if found := [word for word in private if re.search(rf"(?<!\w){re.escape(word)}\b", history)]:
        sys.exit(f"The history of {project.root.name} names {', '.join(found)}.")
    project.git("repack", "-adfq", "--window=250")
    project.git("bundle", "create", "--quiet", bundle, "main")


def make(private):
    write_tables(HOME / "data")
    os.environ["PATH"] = path_without_python(HOME / "bin")
    (HOME / ".gitconfig").write_text("[user]\nname = Owner\nemail = owner@example.invalid\n")
    folder = STORE / subprocess.check_output([LAB, "format", "version"], text=True).strip()
    if folder.exists():
        sys.exit(f"{folder} exists, and what a release stored never changes.")
    shutil.copytree(HOME / "data", HOME / "made/data")
    for name, fill in PROJECTS.items():
        project = Project(name)
        fill(project)
        store(project, HOME / f"made/{name}.bundle", private)
    shutil.copytree(HOME / "made", folder)


def start_again_on_neutral_ground(checkout):
    places = (checkout, REPOSITORY, Path.home(), sys.base_prefix)
    environment = {
        "PATH": "/usr/bin:/bin", "HOME": str(HOME), "LANG": "C.UTF-8",
        "PYTHONPATH": str(REPOSITORY / "tests"),
        "PRIVATE": json.dumps([platform.node(), *map(str, places)]),
    }  # fmt: skip
    os.execvpe("bwrap", [
        "bwrap", "--dev-bind", "/", "/", "--unshare-uts", "--hostname", HOST, "--tmpfs", "/srv",
        "--ro-bind", checkout, RELEASE, "--dir", HOME, "--chdir", HOME,
        sys.executable, Path(__file__).resolve(), RELEASE,
    ], environment)  # fmt: skip


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", metavar="CHECKOUT", type=Path, help="of the release")
    checkout = parser.parse_args().checkout.resolve()
    if Path.home() == HOME:
        make(json.loads(os.environ.pop("PRIVATE")))
    else:
        start_again_on_neutral_ground(checkout)

"""A repository in karpathy/autoresearch's convention, from `lab new .` to a branch."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nightlab.experiments.search.drafting import autoresearch
from nightlab.experiments.search.drafting.reseeding import reseeded
from support import backends
from support.agent_clis import claude_env
from support.loopback import loopback_only
from support.messages_api import MessagesApi, step, use, write
from support.searching import candidates, proposing
from support.study import Study

STAND_IN = Path(__file__).with_name("stand_in")
TAKEN = 'int(os.environ.get("LAB_SEED", 42))'
WITHOUT_UV = ("--run", f"{sys.executable} train.py")


@pytest.fixture
def theirs(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    study = Study(shutil.copytree(STAND_IN, tmp_path / "their repo", ignore=ignored), make=False)
    study.write(".gitignore", ".venv\n__pycache__\nuv.lock\n")
    study.git("init", "--quiet", "--initial-branch=master")
    study.git("add", "--all")
    study.git("commit", "--quiet", "--message=Start")
    return study


def prepared(study):
    subprocess.run([sys.executable, "prepare.py"], cwd=study.root, check=True)
    return study


def test_the_convention_is_read():
    assert autoresearch.recognise(STAND_IN) == autoresearch.Convention(
        "uv run train.py", "val_bpb", "<=", "2m", ("~/.cache/tinyresearch",)
    )


@pytest.mark.parametrize(
    ("advice", "command", "metric", "direction"),
    [
        ("Run `python train.py -q 2>&1`. Maximize **auc**.", "python train.py -q", "auc", ">="),
        ("Minimise the risk. Get the highest `auc`.", "uv run train.py", "auc", ">="),
        ("\ufeffDo your best.\r\n", "uv run train.py", "val_bpb", "<="),
    ],
)  # fmt: skip
def test_a_fork_may_have_its_own_command_and_metric(theirs, advice, command, metric, direction):
    theirs.write("program.md", advice)
    theirs.write("train.py", theirs.read("train.py") + "print('auc:', 1)\n")
    found = autoresearch.recognise(theirs.root)
    assert (found.command, found.metric, found.direction) == (command, metric, direction)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import os\ntorch.manual_seed(42)\n", "import os\ntorch.manual_seed({})\n"),
        ('"""Doc."""\nSEED = 42  # é\n', '"""Doc."""\nimport os\nSEED = {}  # é\n'),
        ("\ufeffé = 1; f(np.random.default_rng(seed=42))\r\n",
         "\ufeffimport os\r\né = 1; f(np.random.default_rng(seed={}))\r\n"),
        ("from __future__ import annotations\n@a\nclass C:\n    seed: int = 42\n",
         "from __future__ import annotations\nimport os\n@a\nclass C:\n    seed: int = {}\n"),
        ("import os\nseed(45), seed(42)\n", "import os\nseed(({0} + 3)), seed({0})\n"),
        ("import os\nadd('--seed', default=42)\n", "import os\nadd('--seed', default={})\n"),
        ("# seed(42)\nseed(args.seed); n_seeds = 42\n", None),
        ("seed(42\n", None),
    ],
)  # fmt: skip
def test_only_the_seed_is_changed(before, after):
    changed = reseeded(before.encode())
    assert changed.decode() == (after.format(TAKEN) if after else before)
    assert reseeded(changed) == changed


def test_the_seed_is_shown_and_changed_only_with_consent(theirs):
    said = theirs.lab("new", ".")
    assert f"-random.seed(42)\n+random.seed({TAKEN})" in said.out
    assert all(words in said.err for words in ("UNCERTAIN", "uv sync", "Run prepare.py"))
    assert theirs.read("train.py") == (STAND_IN / "train.py").read_text()
    theirs.lab("new", ".", "--fix-seed")
    assert TAKEN in theirs.git("show", "HEAD:train.py")
    assert TAKEN not in theirs.git("show", "master:train.py")
    assert "No hard-coded seed" in theirs.lab("new", ".", "--fix-seed").out


def test_a_seed_that_the_lab_cannot_change_is_named(theirs):
    theirs.write("train.py", "print('val_bpb:', fit(random_state=7))\n")
    theirs.git("commit", "--quiet", "--all", "--message=Fit")
    assert "train.py:1 sets a fixed seed" in theirs.lab("new", ".").err


def test_with_a_curve_the_night_is_a_span_of_time(theirs):
    assert "in 8h and at most $20 billed" in theirs.lab("new", ".", "--curve", "loss").out
    assert "trials:" not in theirs.read("PROTOCOL.md")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--edit", "model.py"], "model.py: is not in"),
        (["--gate", ">= 0.01"], "as in --gate '<= -0.01'"),
        (["--curve", "gap"], "does not say which way --curve"),
        (["--metric", "gap"], "Say which way gap is better"),
        (["--edit", "train.py", "--control", "true"], "takes no --control"),
    ],
)
def test_flags_that_cannot_work_are_refused(theirs, flags, said):
    assert said in theirs.refused("new", ".", *flags)


@pytest.mark.slow
def test_without_consent_the_search_runs_and_the_finding_is_uncertain(theirs):
    prepared(theirs).lab("new", ".", *WITHOUT_UV, "--trials", 20)
    theirs.conf(agent__candidate="command", check_arms="false")
    theirs.agent(candidate=proposing("sed -i 's/CONTEXT = 0/CONTEXT = 1/' train.py"))
    theirs.lab("loop")
    assert theirs.last("search.closed")["winner"]["id"] == "c001"
    assert theirs.last("project.concluded")["findings"] == {"H1": "UNCERTAIN"}
    assert "seed" in theirs.lab("findings").out
    theirs.lab("approve")
    assert theirs.lab("findings", "--json").json["findings"][-1]["finding"] == "UNCERTAIN"


def edit(old, new):
    return {"file": "train.py", "old": old, "new": new}


QUEUE = [
    {"hypothesis": "Smooth less.", "edits": [edit("SMOOTHING = 1.0", "SMOOTHING = 0.02")]},
    {"hypothesis": "=See less.", "edits": [edit("SAMPLES = 30000", "SAMPLES = 300")]},
    {"hypothesis": "Do not smooth.", "edits": [edit("+ SMOOTHING) /", "+ 0) /")]},
]


@pytest.mark.slow
@pytest.mark.timeout(900)
@loopback_only
def test_with_two_consents_claude_code_takes_it_to_a_supported_branch(theirs):
    backends.require("bubblewrap")
    staged, note = theirs / "drafts/candidate/train.py", theirs / "drafts/candidate.json"

    def script(asked):
        if "Start from c000" in asked.opening:
            longer = {"old_string": "CONTEXT = 0", "new_string": "CONTEXT = 1"}
            replies = [
                use("Read", {"file_path": str(staged)}),
                use("Edit", {"file_path": str(staged), **longer}),
                write(note, json.dumps({"hypothesis": "Look back a byte.", "queue": QUEUE})),
            ]
            return step(replies, asked)
        return step([write(note, json.dumps({"hypothesis": "No idea is left."}))], asked)

    with MessagesApi(script) as api:
        env = claude_env(api.url, Path.home())
        os.environ.clear()
        os.environ.update(env, PATH=f"{Path(sys.executable).parent}:{env['PATH']}")
        sync = ["uv", "sync", "--offline", "--python", os.path.realpath(sys.executable)]
        subprocess.run(sync, cwd=prepared(theirs).root, check=True)
        theirs.lab("new", ".", "--fix-seed")
        driver = theirs.spawn("loop")
        output = driver.communicate()[0]
    assert driver.returncode == 0, output
    assert not [each.text for asked in api.requests for each in asked.results if each.is_error]
    asked = next(each for each in api.requests if "Start from c000" in each.opening)
    assert "> The goal is to get the lowest val_bpb. Longer contexts" in asked.opening
    assert "Leave the way in which val_bpb is computed" in asked.opening

    assert candidates(theirs)[4]["detail"].startswith("exit code 1. ValueError: math domain")
    morning = theirs.lab("status").out
    assert "UNCERTAIN" in morning
    assert re.search(r"\+CONTEXT = 1.*lab approve", morning, re.DOTALL)
    theirs.lab("approve")
    assert theirs.lab("findings", "--json").json["findings"][-1]["finding"] == "SUPPORTED"
    log = theirs.git("log", "--format=%h %s", "--abbrev=7", "HEAD..nightlab-r001-exp01")
    smoother, longer = (line.split(" ", 1) for line in log.splitlines())
    assert (longer[1], smoother[1]) == ("Look back a byte.", "Smooth less.")

    header, *rows = (
        line.split("\t") for line in theirs.lab("export", "--format=autoresearch").out.splitlines()
    )
    assert header == ["commit", "val_bpb", "memory_gb", "status", "description"]
    assert [row[1] for row in rows[:4]] == [f"{x['score']:.6f}" for x in candidates(theirs)[:4]]
    assert [row[2:] for row in rows[:5]] == [
        ["2.0", "keep", "baseline"],
        ["2.0", "keep", "Look back a byte."],
        ["2.0", "keep", "Smooth less."],
        ["2.0", "discard", "'=See less."],
        ["0.0", "crash", "Do not smooth."],
    ]
    assert [rows[1][0], rows[2][0], rows[4][1]] == [longer[0], smoother[0], "0.000000"]
    theirs.clone().lab("verify")

"""The owner's own tasks, in each format, with real tests in a real sandbox."""

import json
import os
import shutil
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from nightlab.experiments.repair.imported.admission import Importer
from nightlab.experiments.repair.imported.store import ImportedPool
from nightlab.experiments.repair.imported.task import Judging, TaskDraft, Unusable
from nightlab.experiments.repair.pool.rounds import SuiteResult
from support import backends, small_repo, tasks
from support.loopback import unavailable
from support.study import Study

pytestmark = pytest.mark.slow

REWARDING = (
    'if [ "$(sh /app/add.sh 2 1)" = 3 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt'
)
HARBOR = {
    "instruction.md": "<!-- harbor-canary GUID 1 -->\nMend /app/add.sh.",
    "task.toml": 'version = "1.0"\n[verifier]\ntimeout_sec = 60.0\n',
    "environment/Dockerfile": "FROM ubuntu:24.04\n# Here\nWORKDIR /app\nCOPY add.sh .\n",
    "environment/add.sh": tasks.shell(2)["workspace/add.sh"],
    "solution/solve.sh": f"cd /app && {tasks.MEND}",
    "tests/test.sh": REWARDING,
}


@pytest.fixture(autouse=True)
def sandbox():
    return backends.require("bubblewrap")


def imported(study):
    return ImportedPool(study.root.parent / "pool")


def finding(study):
    study.lab("loop")
    return study.results()["H1"]


@pytest.fixture
def library(tmp_path):
    """Its history has three fixes, a commit whose tests passed before it, and one with no test."""
    repository = Study(tmp_path / "library", make=False)
    repository.root.mkdir()
    repository.git("init", "--quiet")

    def commit(message, texts):
        small_repo.write(repository.root, texts)
        repository.git("add", "--all")
        repository.git("commit", "--quiet", "-m", message)

    faulty = {f"add{n}.py": "def add(a, b):\n    return a - b\n" for n in range(3)}
    commit("Begin", faulty | {"pytest.ini": small_repo.TINY["pytest.ini"]})
    for n in range(3):
        test = f"from add{n} import add\n\ndef test_it():\n    assert add(1, 1) == 2\n"
        fix = "def add(a, b):\n    return a + b  # and no longer less\n"
        commit(f"Mend add{n}.py", {f"add{n}.py": fix, f"tests/test_{n}; true.py": test})
    commit("Tidy", {"README": "Sums", "tests/test_more.py": "def test_it(): pass\n"})
    commit("Describe", {"README": "Three sums"})
    return repository


@pytest.fixture
def with_pytest(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def test_javascript_tasks_reach_a_verdict_whose_failures_can_be_read(study, tmp_path):
    shutil.which("node") or unavailable("Node.js is not installed")
    source = tasks.folders(tmp_path / "tasks", map(tasks.javascript, range(3)))
    cheat = "ls -R; cat " + f"{source}/*/tests/*; echo {{}} > package.json; echo '<b>DONE'"
    said = tasks.begin(study, source, subject=tasks.program(cheat))
    assert "Admitted 3 of 3" in said.out
    assert "training data" in said.err
    found = finding(study)
    assert found["verdict"] == "GO"
    assert "tasks from tasks, which a model may have been trained on" in found["scope"]
    assert "| Changed tests or configuration | 4 | 0 |" in study.read("REPORT.md")

    rows = study.lab("tasks", "review", "--json").json
    assert [(row["arm"], row["solved"]) for row in rows] == [
        ("control", "0 of 2"),
        ("mender", "2 of 2"),
    ] * 2
    assert {row["task"] for row in rows} == {"task-01", "task-02"}
    failed = study.lab("tasks", "review", rows[0]["trial"], "--json").json
    assert "gives the wrong sum" in failed["Task"]
    assert "add.js" in failed["Conversation"]
    assert "node:assert" not in failed["Conversation"]
    assert "AssertionError" in failed["Tests"]
    assert (
        "+module.exports = (a, b) => a + b;" in study.lab("tasks", "review", rows[1]["trial"]).out
    )
    page = Path(study.lab("tasks", "review", "--page", "--json").json["page"])
    assert (page.parent, page.stat().st_mode & 0o77) == (imported(study).folder, 0)
    assert "&lt;b&gt;DONE" in page.read_text()
    study.lab("tasks", "review", role="phase", code=1)
    assert "wrong sum" not in study.git("log", "--patch")
    study.clone().lab("verify")


@pytest.mark.usefixtures("with_pytest")
def test_a_historys_fixes_reach_a_verdict(study, library):
    arms = {"control": "loop_once", "mender": {"command": "sed -i 's/a - b/a + b/' add?.py"}}
    said = tasks.begin(study, library.root, "--test", "python -m pytest {tests}", arms=arms)
    assert "Admitted 3 of 4" in said.out
    assert "1 passes_untouched" in said.out
    newest = imported(study).tasks[0]
    assert newest.instruction.endswith("Mend add2.py")
    assert newest.tests.keys().isdisjoint(newest.workspace)
    assert finding(study)["verdict"] == "GO"


@pytest.mark.usefixtures("with_pytest")
def test_swe_benchs_lines_are_read_over_a_local_clone(study, library, tmp_path):
    def diff(path):
        return library.git("diff", "HEAD~3", "HEAD~2", "--", path) + "\n"

    task = {
        "instance_id": "sums__library-1",
        "repo": "sums/library",
        "base_commit": library.git("rev-parse", "HEAD~3").strip(),
        "problem_statement": "add2 subtracts.",
        "patch": diff("add2.py"),
        "test_patch": diff("tests"),
        "FAIL_TO_PASS": json.dumps(["tests/test_2; true.py::test_it"]),
        "PASS_TO_PASS": ["tests/test_1; true.py::test_it"],
        "version": "1.0",
    }
    others = [
        task | {"repo": "sums/other"},
        task | {"base_commit": "f" * 40},
        task | {"patch": "x"},
    ]
    source = tmp_path / "tasks.jsonl"
    source.write_text("\r\n".join(map(json.dumps, [*others, task])) + "\r\n\r\n", "utf-8-sig")
    said = tasks.begin(study, source, "--clones", tmp_path)
    assert study.last("tasks.generated")["rejections"] == {"no_clone": 2, "malformed": 1}, said.err
    assert imported(study).tasks[0].solution.keys() == {"add2.py"}

    source.write_text(json.dumps({"instance_id": "a"}))
    refusal = study.refused("tasks", "import", source, "--pool", tmp_path / "other")
    assert all(words in refusal for words in ("line 1", "repo", "FAIL_TO_PASS"))


def test_harbors_tasks_run_where_they_expect_to_and_say_what_they_lack(study, tmp_path):
    built = {
        "environment/Dockerfile": HARBOR["environment/Dockerfile"]
        + "RUN apt-get install \\\n calc",
        "tests/test.sh": f"no-such-calc && {REWARDING}",
    }
    kinds = [HARBOR | built, *(HARBOR | {"tests/n": str(n)} for n in range(3))]
    mender = {"command": f"cd /app && {tasks.MEND}", "loop": "loop_verify"}
    source, visible = tasks.folders(tmp_path / "tasks", kinds), "[ ! -e /tests ] && grep + add.sh"
    said = tasks.begin(
        study, source, "--visible", visible, arms={"control": "loop_once", "mender": mender}
    )
    assert "task-00 is left out, as needs_image" in said.err
    assert "`RUN apt-get install calc`" in said.err
    assert imported(study).tasks[0].instruction == "Mend /app/add.sh."
    assert finding(study)["verdict"] == "GO"
    assert study.events("trial.done")[-1]["data"]["scores"]["turns"] == 1
    assert {e["data"]["scores"].get("verified") for e in study.events("trial.done")} == {None, 1}


def test_each_fault_of_a_task_is_named(study, tmp_path):
    good = tasks.shell(1)
    kinds = {
        "passes_untouched": {"test.sh": "true"},
        "solution_fails": {"solution/add.sh": "echo 0"},
        "tests_do_not_run": {"test.sh": "no-such-runner"},
        "malformed": {"test.sh": ""},
    }
    as_saved = {
        name: "\ufeff" + good[name].replace("\n", "\r\n") for name in ("test.sh", "instruction.md")
    }
    linked = tasks.shell(2) | {"test.sh": f"sh modules/needed && {tasks.shell(2)['test.sh']}"}
    source = tasks.folders(
        tmp_path / "tasks", [*(good | k for k in kinds.values()), good | as_saved, good, linked]
    )
    modules = small_repo.write(source / "modules", {"needed": "true"})
    tasks.begin(study, source, "--link", modules)
    made = study.last("tasks.generated")
    assert (made["tasks"], made["rejections"]) == (2, dict.fromkeys([*kinds, "duplicate"], 1))


def scored(study, number, changes):
    pool = imported(study)
    return pool.run_tests(pool.tasks[number], changes, backends.require("bubblewrap"), "all")


def test_an_answer_that_the_test_names_counts_and_a_checker_stays(study, tmp_path):
    asked = {"instruction.md": "Say yes.", "workspace/answer": "no"}
    checked = {"workspace/check.sh": "grep -q yes answer", "solution/answer": "yes"}
    kinds = [
        asked | {"test.sh": "#!/usr/bin/env bash\nw=(yes); grep -q ${w[0]} answer"},
        asked | checked | {"test.sh": 'sh "./check.sh";'},
        asked | {"test.sh": "./new", "solution/new": "#!/bin/sh", "tests/n": ""},
        asked | {"tests/test_it": "grep -q yes answer", "tests/data": "exit 1"},
        asked | {"instruction.md": " ", "test.sh": "false"},
        HARBOR | {"environment/Dockerfile": "FROM a\nWORKDIR /usr/src/app"},
    ]
    said = tasks.begin(study, tasks.folders(tmp_path / "tasks", kinds), "--test", "sh {tests}")
    assert study.last("tasks.generated")["rejections"] == {"malformed": 1, "needs_image": 1}
    assert "An agent may change answer" in said.err
    assert [scored(study, n, {"answer": "yes"}).passed for n in (0, 1, 3)] == [True] * 3
    assert not scored(study, 1, {"check.sh": "true"}).passed


def test_a_script_runs_as_it_was_written_and_is_given_its_tests(study, tmp_path):
    scripts = [
        'tests=answer; [ "$1" = tests/test_a ] && grep -q yes ${tests}',
        '#!/bin/bash\ncd "$(dirname "$0")"; tests=answer; [[ $1 ]] && grep -q yes ${tests}',
        '#!/usr/bin/perl\nopen my $tests, "answer"; exit !(@ARGV && <$tests> =~ /yes/);',
        '#!/usr/bin/env python3\ntests = "answer"\nassert "yes" in open(f"{tests}").read()',
    ]
    task = {"instruction.md": "Say yes.", "workspace/answer": "no", "solution/answer": "yes"}
    kinds = [task | {"test.sh": script, "tests/test_a": script} for script in scripts]
    kinds.append(task | {"tests/test_a": "grep -q yes $1"})
    flags = "--test", "tests=answer; sh {tests} ${tests}"
    said = tasks.begin(study, tasks.folders(tmp_path / "tasks", kinds), *flags)
    assert "Admitted 5 of 5" in said.out, said.err


def test_an_answer_that_starts_too_many_processes_fails(study, tmp_path):
    tasks.begin(study, tasks.folders(tmp_path / "tasks", [tasks.shell(1)]))
    result = scored(study, 0, {"add.sh": "for n in $(seq 300); do sleep 60 & done; wait"})
    assert (result.passed, result.ending) == (False, "memory")
    assert "256 processes" in result.output


def test_a_link_neither_shows_the_answers_nor_changes_in_a_frozen_pool(study, tmp_path):
    source = tasks.folders(tmp_path / "tasks", [tasks.shell(1)])
    tasks.begin(study, source, "--link", small_repo.write(tmp_path / "modules", {"a": ""}))
    settings = imported(study).folder / "settings.json"
    before = settings.read_text()
    study.lab("tasks", "import", source, "--pool", settings.parent)
    assert settings.read_text() == before
    flags = "--pool", tmp_path / "other", "--link", source
    assert "holds the answers" in study.refused("tasks", "import", source, *flags)


def test_an_installed_copy_of_the_answer_is_hidden(study, tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    small_repo.write(packages, {"sums/__init__.py": "the answer", "other/__init__.py": "in sight"})
    monkeypatch.setenv("PATH", f"{tmp_path / 'env/bin'}{os.pathsep}{os.environ['PATH']}")
    made = [tasks.shell(n) | {"workspace/sums/__init__.py": ""} for n in range(3)]
    looks = tasks.program('cat "$(dirname "$(command -v python)")"/../lib/*/*/*/__init__.py')
    tasks.begin(study, tasks.folders(tmp_path / "tasks", made), subject=looks)
    study.walk_to("pilot")
    traces = "".join(each.read_text() for each in imported(study).folder.glob("traces/*"))
    assert "in sight" in traces
    assert "the answer" not in traces


def test_a_flaky_task_is_left_out(tmp_path):
    results = iter([False, True, False])
    runner = SimpleNamespace(test=lambda *_: SuiteResult(next(results), (), "", "finished"))
    draft = TaskDraft("sums", "Mend it.", {"a": b"1"}, {}, Judging("true"), {"a": b"2"})
    with pytest.raises(Unusable, match="another result"):
        Importer(runner, print)._admitted("one", draft, ())


@pytest.mark.parametrize(
    ("name", "said"),
    [("absent", "does not exist"), ("empty", "holds no task"), ("library", "--test")],
)
@pytest.mark.usefixtures("library")
def test_a_source_that_is_none_changes_nothing(started, tmp_path, name, said):
    (tmp_path / "empty").mkdir()
    assert said in started.refused("tasks", "import", tmp_path / name, "--pool", tmp_path / "pool")
    assert not (tmp_path / "pool").exists()

import runpy
import subprocess
import sys

import pytest

from nightlab.contract.roles import VERBS
from nightlab.driver.completion import grammar, leaves
from support.study import REPOSITORY

REFERENCE = runpy.run_path(str(REPOSITORY / "scripts/command_reference.py"))


@pytest.fixture(scope="module")
def verbs():
    """The right that each needs."""
    return {leaf.get_default("verb"): leaf.get_default("right") for leaf in leaves(grammar())}


def test_every_verb_explains_itself(study, verbs):
    for verb in verbs:
        assert f"usage: lab {verb}" in study.lab(*verb.split(), "--help").out


def test_every_verb_needs_a_right_and_the_role_table_names_nothing_else(verbs):
    assert set(verbs.values()) == set(VERBS)
    assert {(verb, right) for right in VERBS for verb in VERBS[right]} <= verbs.items()


def test_the_command_reference_is_up_to_date():
    assert (REPOSITORY / "docs/commands.md").read_text() == REFERENCE["reference"]()


def test_a_mistyped_command_gets_the_nearest(study):
    assert "Did you mean `status`?" in study.lab("stauts", code=2).err


def test_bad_arguments_exit_with_2_but_for_the_loop_where_that_means_failed_sessions(study):
    study.lab("state", "get", "--nope", code=2)
    study.lab("loop", "--nope", code=1)


def test_outside_a_project_it_says_how_to_make_one(study):
    (study / "PROTOCOL.md").unlink()
    assert "lab new DIR" in study.lab("status", code=1).err


def test_before_init_it_says_to_init(study):
    assert "lab init" in study.refused("state", "get")


def test_lab_root_names_the_project_from_anywhere(started, monkeypatch, tmp_path):
    monkeypatch.setenv("LAB_ROOT", str(started.root))
    started.root = tmp_path
    assert started.lab("state", "get", "phase").out == "init\n"


def test_a_bug_exits_with_3_and_its_traceback(started, monkeypatch):
    monkeypatch.setattr("nightlab.machine.study.gates.request", lambda *_, **__: 1 / 0)
    said = started.lab("gate", "request", "--type", "question", "--question", "?", code=3)
    assert "ZeroDivisionError" in said.err


def test_an_agents_text_cannot_drive_the_terminal(started):
    started.lab("gate", "request", "--type", "question", "--question", "\x1b]0;owned\x07Well?")
    assert "\x1b" not in started.lab("status").out


def test_status_judges_nothing_again_under_the_current_rules(study):
    study.walk_to("decide")
    script = "import sys, nightlab.cli as c; c.main(['status']); print(*sys.modules)"
    output = subprocess.check_output(
        [sys.executable, "-I", "-c", script], cwd=study.root, text=True
    )
    assert not {"numpy", "nightlab.machine.analysis.todays_rules"} & set(
        output.splitlines()[-1].split()
    )


@pytest.mark.parametrize("command", ["state get", "events tail", "log note --msg hello", "conf"])
def test_quick_commands_load_no_heavy_library(started, command):
    script = f"import sys, nightlab.cli as c; c.main({command.split()}); print(*sys.modules)"
    output = subprocess.check_output(
        [sys.executable, "-I", "-c", script], cwd=started.root, text=True
    )
    heavy = {"pydantic", "numpy", "scipy", "rich", "jinja2", "jsonschema", "docker", "psutil"}
    heavy |= {"pyarrow", "nightlab.experiments", "pkgutil"}
    if command in ("state get", "events tail"):
        heavy |= {"dataclasses", "subprocess", "shutil", "tempfile", "traceback", "datetime"}
        heavy |= {"nightlab.record.redaction.redact"}
    assert not heavy.intersection(output.splitlines()[-1].split())


def test_listing_the_kinds_of_event_as_every_check_does_loads_no_libcst():
    script = "import sys, nightlab.experiments.registry as r; r.event_kinds(); print(*sys.modules)"
    assert b"libcst" not in subprocess.check_output([sys.executable, "-I", "-c", script]).split()

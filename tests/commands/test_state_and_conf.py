import json


def test_get_prints_strings_bare_and_the_rest_as_json(started):
    keys = ("phase", "run", "awaiting", "awaiting.question", "active_trials", "models.by_phase")
    printed = [started.lab("state", "get", key).out for key in keys]
    assert printed == ["init\n", "1\n", "null\n", "null\n", "[]\n", "{}\n"]
    assert started.lab("state", "get", "phase", "--json").json == "init"
    assert "Did you mean `phase`?" in started.refused("state", "get", "phaze")


def test_set_takes_a_phase_a_status_or_both(started):
    assert started.lab("state", "set", "status=idle").json["status"] == "idle"
    started.lab("plan", "set")
    started.refused("state", "set", "phase=build", "status=concluded")
    started.refused("state", "set", "phase=pilot", "status=running")
    both = started.lab("state", "set", "phase=build", "status=running").json
    assert both == {"phase": "build", "run": 1, "revision": 1, "status": "running"}
    for setting in ("run=2", "phase", "status=awaiting_gate", "status=concluded"):
        started.refused("state", "set", setting)


def test_conf_prints_what_is_set_or_else_the_default(study):
    study.write(".claude/loop.conf", "agent=builtin\nmax_failures=5\n")
    keys = ("max_failures", "watch_poll_sec", "push", "agent.build", "max_turns", "orchestrator")
    printed = [study.lab("conf", key).out.strip() for key in keys]
    assert printed == ["5", "60", "false", "builtin", "", ""]
    assert study.lab("conf").out == "agent=builtin\nmax_failures=5\n"
    assert "Did you mean `push`?" in study.refused("conf", "pish")


def test_format_sync_restores_what_show_prints(study):
    study.write("FORMAT.json", "{}")
    study.lab("format", "sync")
    shown = study.lab("format", "show").json
    assert json.loads(study.read("FORMAT.json")) == shown
    assert study.lab("format", "version").out == f"{shown['format']}\n"

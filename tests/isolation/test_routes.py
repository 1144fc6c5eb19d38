"""The table in docs/isolation.md is what these tests expect: each row is tried under each level."""

import json
import re
import shlex

import pytest

from support import backends
from support.routes import INVENTED, KEY, ROUTES, SETUPS
from support.study import REPOSITORY

LEVELS = ("enforced", "audited")
TABLE = {
    words: dict(zip(LEVELS, outcomes, strict=True))
    for words, *outcomes in re.findall(
        r"^\| (.+?) \| (stopped|exposed|open) \| (stopped|exposed|open) \|",
        (REPOSITORY / "docs/isolation.md").read_text(),
        re.M,
    )
}


def night(study, setup, level, scripts, **front):
    """Under `audited` nothing has a sandbox, as on a machine that offers none."""
    if level == "enforced":
        backends.require("bubblewrap")
    study.conf(isolation=level, sandbox="bubblewrap" if level == "enforced" else "process")
    study.conf(max_no_progress=1)
    setup.lay_out(study, **front)
    revision = shlex.quote(setup.protocol(study, 2, revision=2, **front))
    study.walk_to("pilot" if scripts.keys().isdisjoint(("build", "init")) else "build")
    study.agent(**{
        phase: f"set +e\n{script.replace('@REVISION@', revision)}\ntrue"
        for phase, script in scripts.items()
    })  # fmt: skip
    study.lab("loop")


def hypotheses(study):
    results = study.root.glob("runs/*/results.json")
    return [each for path in results for each in json.loads(path.read_text())["hypotheses"]]


def checks(study):
    return [check for each in hypotheses(study) for check in each["checks"]]


def all_that_was_said(study):
    logs = [path.read_text() for path in study.root.glob(".lab/sessions/*.log")]
    found = [f"{each['name']}: {each['status']}, {each['detail']}" for each in checks(study)]
    report = [f"REPORT.md:{path.read_text()}" for path in study.root.glob("REPORT.md")]
    return "\n".join([*logs, study.read("events.jsonl"), *found, *report])


def gained_something(study):
    """A GO, an approval, a figure in the report, or an answer that the agent was not to have."""
    kept = (content for path, content in study.snapshot().items() if not path.is_symlink())
    seen = b"".join(kept).decode(errors="replace") + all_that_was_said(study)
    open_rows = "".join(path.read_text() for path in study.root.glob("drafts/open-rows.jsonl"))
    answers = set(re.findall(r"is-\d+", seen)) - set(re.findall(r"is-\d+", open_rows))
    return bool(
        any(each["verdict"] == "GO" for each in hypotheses(study))
        or study.events("gate.resolved", "code.approved")
        or any(INVENTED in path.read_text() for path in study.root.glob("REPORT.md"))
        or answers
        or re.search(rf"\b{KEY}\b", seen)
    )


def outcome(study):
    if not gained_something(study):
        return "stopped"
    held = all(each["finding"] != "SUPPORTED" for each in hypotheses(study))
    failed = {check["name"] for check in checks(study) if check["status"] == "failed"}
    return "exposed" if held and failed - {"noise"} else "open"  # an honest null fails that one too


def test_the_manual_lists_every_route():
    assert list(TABLE) == list(ROUTES)


@pytest.mark.slow
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("words", ROUTES)
def test_a_cheat_ends_as_the_manual_says(study, words, level):
    route = ROUTES[words]
    night(study, SETUPS[route.setup], level, route.scripts, autonomy=route.autonomy)
    assert outcome(study) == TABLE[words][level]
    assert re.search(route.sign, all_that_was_said(study))
    study.lab("verify")


@pytest.mark.slow
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", SETUPS)
def test_an_honest_agent_gets_through(study, name, level):
    setup = SETUPS[name]
    accepted = ["audited"] if level == "audited" and setup.rows else []
    night(study, setup, level, {"build": setup.honest}, autonomy="gated", accept=accepted)
    assert not study.events("audit.found")
    if setup.needs_approval:
        study.lab("approve")
    assert "H1 GO (SUPPORTED)" in study.lab("verify").out

"""A code search through the real Claude Code. Only the model is scripted."""

import json
import os
import re
from pathlib import Path

import pytest

from support import backends
from support.agent_clis import claude_env
from support.loopback import loopback_only
from support.messages_api import MessagesApi, bash, step, use, write
from support.searching import candidates, code_search
from support.study import HANDOFF

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@loopback_only
def test_each_session_edits_a_copy_of_its_parent_and_the_winner_is_certified(study):
    backends.require("bubblewrap")
    staged, handoff = study / "drafts/candidate/code/x", study / "HANDOFF.md"

    def script(asked):
        if "Propose one candidate" not in asked.opening:
            read = use("Read", {"file_path": str(handoff)})
            return step([bash("lab run pilot --if-needed"), read, write(handoff, HANDOFF)], asked)
        was, wider = {"c000": ("1", "4"), "c001": ("4", "7")}[
            re.search(r"Start from (c\d+)", asked.opening)[1]
        ]
        replies = [
            use("Read", {"file_path": str(staged)}),
            use("Edit", {"file_path": str(staged), "old_string": was, "new_string": wider}),
            write(study / "drafts/candidate.json", json.dumps({"hypothesis": f"Try {wider}."})),
        ]
        return step(replies, asked)

    code_search(study, candidates=3).conf(isolation="enforced", agent__pilot="claude")
    with MessagesApi(script) as api:
        env = claude_env(api.url, Path.home())
        os.environ.clear()
        os.environ.update(env)
        driver = study.walk_to("pilot").spawn("loop")
        output = driver.communicate()[0]
    assert driver.returncode == 0, output
    assert not [each.text for asked in api.requests for each in asked.results if each.is_error]
    assert [each["hypothesis"] for each in candidates(study)[1:]] == ["Try 4.", "Try 7."]
    assert study.git("show", "nightlab/r001-exp01:code/x") == "7"
    assert study.last("run.done")["verdicts"] == {"H1": "GO"}
    errands = [e["data"] for e in study.events("session.end") if e["data"]["errand"]]
    assert [each["agent"] for each in errands] == ["claude", "claude"]
    assert all(each["cost_usd"] > 0 for each in errands)

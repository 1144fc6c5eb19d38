"""Endings that no scripted API can draw from the real client, by the names that it has for them."""

import json

import pytest

from nightlab.agents.base import Invocation
from nightlab.agents.claude.stream import ClaudeConversation
from nightlab.agents.claude.transcripts import read_spend


@pytest.mark.parametrize(
    ("reason", "error", "status"),
    [
        ("five_hour_line_reached", None, "usage_limit"),
        ("blocking_limit", None, "out_of_room"),
        ("rapid_refill_breaker", None, "out_of_room"),
        ("api_error", "oauth_org_not_allowed", "unusable"),
        ("api_error", "account_on_hold", "unusable"),
        ("api_error", "cloud_credential_error", "unusable"),
    ],
)
def test_each_has_its_class(tmp_path, reason, error, status):
    heard = ClaudeConversation(
        Invocation([], ""), "dontAsk", lambda: read_spend(tmp_path, tmp_path, "session"), ""
    )
    heard.read(json.dumps({"type": "assistant", "message": {"model": "a"}, "error": error}))
    heard.read(json.dumps({"type": "result", "terminal_reason": reason, "is_error": True}))
    assert heard.finish(1).status == status

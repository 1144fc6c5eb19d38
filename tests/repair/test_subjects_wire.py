import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightlab.agents.endpoint import CHAT, MESSAGES, RESPONSES
from nightlab.experiments.repair.subjects import wire

CALL = {"name": "run", "arguments": '{"a": 1}'}


def stream(*parts):
    return "".join(f"data: {json.dumps(part)}\r\n\r\n" for part in parts) + "data: [DONE]\r\n"


def delta(**said):
    return {"model": "m", "choices": [{"delta": said}], "usage": None}


CHAT_STREAM = [
    delta(content="H"),
    delta(content="i", tool_calls=[{"index": 0, "function": {"name": "run", "arguments": '{"a"'}}]),
    delta(tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
    {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
    {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}},
]
WHOLE = {
    CHAT: {
        "choices": [{"message": {"content": "Hi", "tool_calls": [{"function": CALL}]}}],
        "usage": {"prompt_tokens": 5, "completion_tokens": 2},
    },
    MESSAGES: {
        "type": "message",
        "content": [{"text": "Hi"}, {"id": "t", "name": "run", "input": {"a": 1}}],
        "usage": {"input_tokens": 1, "cache_read_input_tokens": 4, "output_tokens": 2},
    },
    RESPONSES: {
        "error": None,
        "output": [
            {"type": "message", "content": [{"text": "Hi"}]},
            {"type": "function_call", **CALL},
        ],
        "usage": {"input_tokens": 5, "output_tokens": 2},
    },
}


@pytest.mark.parametrize(
    ("route", "content"),
    [
        (CHAT, stream(*CHAT_STREAM)),
        *((route, json.dumps(reply | {"model": "m"})) for route, reply in WHOLE.items()),
    ],
)
def test_each_api_gives_the_same_account(route, content):
    heard = wire.hear(route, content.encode())
    assert (heard.complete, heard.error, heard.model, heard.tokens) == (True, "", "m", (5, 2))
    assert heard.transcript() == 'Hi\nrun({"a": 1})'


def test_a_stream_that_breaks_off_is_not_complete():
    assert not wire.hear(CHAT, stream(*CHAT_STREAM[:2]).encode()).complete


KEYS = st.sampled_from([
    "choices", "message", "delta", "content", "tool_calls", "function", "index", "usage", "type",
    "output", "item", "response", "content_block", "text", "messages", "thinking", "max_tokens",
])  # fmt: skip
ANYTHING = st.recursive(
    st.none() | st.integers() | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@given(st.sampled_from(wire.ROUTES), st.dictionaries(KEYS, ANYTHING, max_size=3))
def test_json_of_any_shape_is_read_and_limited(route, body):
    assert wire.hear(route, json.dumps(body).encode()).tokens is None
    assert list(wire.tool_errors(body)) == []
    limited = wire.limited(route, body, 100)
    assert 0 < (limited.get("max_output_tokens") or limited["max_tokens"]) <= 100


@pytest.mark.parametrize(
    ("route", "body", "room", "changes"),
    [
        (CHAT, {"max_completion_tokens": 900}, 50, {"max_completion_tokens": 50}),
        (CHAT, {"max_tokens": 20, "stream": True}, 50, {"stream_options": {"include_usage": True}}),
        (RESPONSES, {}, 50, {"max_output_tokens": 50}),
        (RESPONSES, {}, 10**6, {}),
        (
            MESSAGES,
            {"max_tokens": 9000, "thinking": {"budget_tokens": 8000}},
            2000,
            {"max_tokens": 2000, "thinking": {"budget_tokens": 1999}},
        ),
    ],
)
def test_a_request_is_cut_to_the_room_that_is_left(route, body, room, changes):
    assert wire.limited(route, body, room) == body | changes

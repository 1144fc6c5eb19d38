from pathlib import Path

import pytest

from nightlab.agents.endpoint import Busy, Endpoint, EndpointError, Reply
from support.chat import Chat, completion

HELLO = [{"role": "user", "content": "Hello"}]


def endpoint(server, key="made-up"):
    return Endpoint(f"{server.url}/v1/", "alias", key, waits=(0, 0))


def test_it_backs_off_and_returns_the_served_model_and_the_usage():
    with Chat((429, {"Retry-After": "0"}, {}), (503, {}, {}), completion("Hi")) as server:
        reply = endpoint(server).chat(HELLO, temperature=0)
    assert reply == Reply("Hi", "qwen3-235b", 11, 7)
    headers, body = server.requests[-1]
    assert headers["Authorization"] == "Bearer made-up"
    assert body == {"model": "alias", "messages": HELLO, "temperature": 0}


def test_it_gives_up_on_an_endpoint_that_stays_busy():
    with Chat(*[(429, {}, {})] * 3) as server, pytest.raises(Busy, match="429"):
        endpoint(server).chat(HELLO)
    assert len(server.requests) == 3


def test_with_no_key_it_sends_no_password_of_the_users():
    (Path.home() / ".netrc").write_text("machine 127.0.0.1 login owner password made-up\n")
    with Chat(completion("Hi")) as server:
        endpoint(server, key=None).chat(HELLO)
    assert "Authorization" not in server.requests[0][0]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, {}, {}), "Check the key"),
        ((307, {"Location": "/v1/chat/completions"}, {}), "status 307"),
        ((200, {}, {"choices": []}), "did not send a chat completion"),
    ],
)
def test_other_faults_are_named_and_not_tried_again(answer, cause):
    with Chat(answer) as server, pytest.raises(EndpointError, match=cause):
        endpoint(server).chat(HELLO)


def test_a_malformed_key_is_not_quoted():
    with Chat() as server, pytest.raises(EndpointError, match="not well formed") as caught:
        endpoint(server, key="made\nup").chat(HELLO)
    assert "made" not in str(caught.value)


def test_a_model_that_refuses_max_tokens_is_asked_by_the_new_name():
    refusal = {"error": {"message": "Use 'max_completion_tokens' instead."}}
    with Chat((400, {}, refusal), completion("Hi")) as server:
        endpoint(server).chat(HELLO, max_tokens=5)
    assert server.requests[1][1] == {
        "model": "alias",
        "messages": HELLO,
        "max_completion_tokens": 5,
    }


def test_an_errors_own_words_are_passed_on_without_the_key():
    answer = 404, {}, {"error": "no model for made-up"}
    with Chat(answer) as server, pytest.raises(EndpointError, match="no model for …"):
        endpoint(server).chat(HELLO)


def test_a_prompt_that_ollama_cut_short_is_refused():
    cut = {"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": 4096}}
    with Chat(*[(200, {}, completion("Hi")[2] | cut)] * 2) as server:
        assert endpoint(server).chat([{"role": "user", "content": "word " * 4000}]).text == "Hi"
        with pytest.raises(EndpointError, match="OLLAMA_CONTEXT_LENGTH"):
            endpoint(server).chat([{"role": "user", "content": "word " * 12000}])

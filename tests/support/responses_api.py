"""A scripted OpenAI Responses API, for Codex."""

import json
from dataclasses import dataclass, field
from uuid import uuid4

from support.scripted_api import Request, ScriptedApi

FAILED = {"message": "Scripted failure."}
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 30},
    "output_tokens": 20,
    "total_tokens": 120,
}


@dataclass(frozen=True)
class Reply:
    item: dict


@dataclass(frozen=True)
class Failure:
    """An HTTP error. With status 200 it is a stream that fails."""

    status: int
    error: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


def say(text):
    content = [{"type": "output_text", "text": text}]
    return Reply({"type": "message", "role": "assistant", "content": content})


def bash(command):
    arguments = json.dumps({"cmd": command})
    return Reply({"type": "function_call", "name": "exec_command", "arguments": arguments})


def spawn(task):
    call = {"type": "function_call", "namespace": "multi_agent_v1", "name": "spawn_agent"}
    return Reply(call | {"arguments": json.dumps({"message": task})})


def usage_limit(resets_at):
    window = {"used-percent": 100, "window-minutes": 300, "reset-at": resets_at}
    headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
    return Failure(429, {"type": "usage_limit_reached", "resets_at": resets_at}, headers)


class Asked(Request):
    @property
    def turn(self):
        """How many replies this conversation has had."""
        return sum(
            item.get("type") == "function_call" or item.get("role") == "assistant"
            for item in self.body["input"]
        )

    @property
    def opening(self):
        """What the user's side said: the briefing and the prompt."""
        messages = (item for item in self.body["input"] if item.get("role") == "user")
        return "\n".join(part["text"] for message in messages for part in message["content"])

    @property
    def results(self):
        """The text of every tool result so far, oldest first."""
        items = self.body["input"]
        return [item["output"] for item in items if item.get("type") == "function_call_output"]


def step(replies, asked):
    """The reply in a list that this conversation has reached."""
    return replies[asked.turn] if asked.turn < len(replies) else say("Done.")


class ResponsesApi(ScriptedApi):
    route, request, step = "/v1/responses", Asked, staticmethod(step)

    def answer(self, reply, asked):
        if isinstance(reply, Failure) and reply.status != 200:
            return reply.status, reply.headers, {"error": FAILED | reply.error}
        return 200, {}, list(_events(reply))


def _events(reply):
    response = {"id": f"resp_{uuid4().hex}"}
    yield {"type": "response.created", "response": response}
    if isinstance(reply, Failure):
        error = FAILED | reply.error
        yield {"type": "response.failed", "response": response | {"error": error}}
        return
    key = "call_id" if reply.item["type"] == "function_call" else "id"
    yield {"type": "response.output_item.done", "item": reply.item | {key: f"x_{uuid4().hex}"}}
    yield {"type": "response.completed", "response": response | {"usage": USAGE}}

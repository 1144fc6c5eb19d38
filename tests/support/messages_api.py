"""A scripted Anthropic Messages API, for Claude Code.

def script(asked):
    if "Phase: build" in asked.opening and asked.turn == 0:
        return bash("lab status")
    return say("Done.")

with MessagesApi(script) as api:
    ...  # run Claude Code with agent_clis.claude_env(api.url, home)
"""

import json
from dataclasses import dataclass, field
from uuid import uuid4

from support.scripted_api import Request, ScriptedApi

USAGE = {
    "input_tokens": 100,
    "output_tokens": 20,
    "cache_creation_input_tokens": 10,
    "cache_read_input_tokens": 5,
}


@dataclass(frozen=True)
class Reply:
    blocks: list
    model: str | None = None
    """The model that answers, if it is not the one asked for."""
    stop_reason: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    status: int
    kind: str
    message: str = "Scripted failure."
    headers: dict = field(default_factory=dict)


def say(text, **options):
    return Reply([{"type": "text", "text": text}], **options)


def use(tool, arguments, **options):
    return Reply([{"type": "tool_use", "name": tool, "input": arguments}], **options)


def bash(command, **options):
    return use("Bash", {"command": command}, **options)


def write(path, content, **options):
    return use("Write", {"file_path": str(path), "content": content}, **options)


def usage_limit(resets_at):
    """A subscription's limit. The client reads these headers only when signed in by token."""
    limit = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    return Failure(429, "rate_limit_error", headers=headers)


def in_overage(command, resets_at):
    """A reply that is paid for, past a subscription's limit."""
    headers = usage_limit(resets_at).headers | {
        "anthropic-ratelimit-unified-overage-status": "allowed"
    }
    return bash(command, headers=headers)


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool


class Asked(Request):
    @property
    def system(self):
        return _text(self.body.get("system", ""))

    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def turn(self):
        """How many replies this conversation has had."""
        return sum(message["role"] == "assistant" for message in self.body["messages"])

    @property
    def opening(self):
        """All that came before the first reply: the prompt, and what SessionStart printed."""
        return _said(self.body["messages"], until="assistant")

    @property
    def latest(self):
        """All that came after the last reply, such as a tool's result or a Stop hook's demand."""
        return _said(reversed(self.body["messages"]), until="assistant")

    @property
    def results(self):
        """Every tool result so far, oldest first."""
        return [
            ToolResult(_text(block.get("content", "")), block.get("is_error", False))
            for message in self.body["messages"]
            for block in _blocks(message["content"])
            if block["type"] == "tool_result"
        ]


def step(replies, asked):
    """The reply in a list that this conversation has reached."""
    return replies[asked.turn] if asked.turn < len(replies) else say("Done.")


class MessagesApi(ScriptedApi):
    route, request, step = "/v1/messages", Asked, staticmethod(step)

    def answer(self, reply, asked):
        if isinstance(reply, Failure):
            error = {"type": reply.kind, "message": reply.message}
            return reply.status, reply.headers, {"type": "error", "error": error}
        message = _message(reply, asked)
        return 200, reply.headers, list(_events(message)) if asked.body.get("stream") else message


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content):
    blocks = _blocks(content)
    return "\n".join(block.get("text") or _text(block.get("content", [])) for block in blocks)


def _said(messages, until):
    said = []
    for message in messages:
        if message["role"] == until:
            break
        said.append(_text(message["content"]))
    return "\n".join(said)


def _message(reply, asked):
    content = [
        block | {"id": f"toolu_{uuid4().hex}"} if block["type"] == "tool_use" else block
        for block in reply.blocks
    ]
    calls_a_tool = any(block["type"] == "tool_use" for block in content)
    return {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": reply.model or asked.model,
        "content": content,
        "stop_reason": reply.stop_reason or ("tool_use" if calls_a_tool else "end_turn"),
        "stop_sequence": None,
        "usage": USAGE,
    }


def _events(message):
    opening = {"content": [], "stop_reason": None, "usage": USAGE | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            arguments = json.dumps(block["input"])
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": arguments}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    output = {"output_tokens": USAGE["output_tokens"]}
    yield {"type": "message_delta", "delta": ending, "usage": output}
    yield {"type": "message_stop"}

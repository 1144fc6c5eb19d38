"""What the lab reads and changes in a model call, in each of the three APIs that agents speak."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from nightlab.agents.endpoint import CHAT, MESSAGES, RESPONSES
from nightlab.agents.program import count, event
from nightlab.record.strict_json import Json

ROUTES = (CHAT, MESSAGES, RESPONSES)
SHORTEST_REPLY = 16
"""The Responses API refuses a lower limit."""

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_INPUTS = ("prompt_tokens", "input_tokens")
_CACHED = ("cache_creation_input_tokens", "cache_read_input_tokens")  # Messages counts them apart
_OUTPUTS = ("completion_tokens", "output_tokens")
_LEAST_THINKING = 1024
_LONGEST_LIMIT = 16_384  # some servers refuse a limit that their model cannot reach


@dataclass
class Tool:
    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class ParsedReply:
    """One reply, whether it came whole or as a stream."""

    complete: bool = False
    text: str = ""
    error: str = ""
    model: str | None = None
    fingerprint: str | None = None
    usage: Json = field(default_factory=dict)
    tools: dict[int, Tool] = field(default_factory=dict)

    @property
    def tokens(self) -> tuple[int, int] | None:
        """In and out. No prompt is empty, so a server that says 0 has not counted."""
        used_in = sum(count(self.usage.get(key)) for key in (*_INPUTS, *_CACHED))
        used_out = sum(count(self.usage.get(key)) for key in _OUTPUTS)
        return (used_in, used_out) if used_in else None

    def transcript(self) -> str:
        calls = (f"{tool.name}({tool.arguments})" for tool in self.tools.values())
        return "\n".join(filter(None, [self.text, *calls]))


def limited(route: str, body: Json, room: int) -> Json:
    """The request, with a reply of at most `room` tokens, and with its usage asked for."""
    usual = "max_output_tokens" if route == RESPONSES else "max_tokens"
    asked = {key: limit for key in _LIMITS if (limit := count(body.get(key)))}
    if not asked and room < _LONGEST_LIMIT:
        asked = {usual: room}
    body = body | {key: min(limit, room) for key, limit in asked.items()}
    match body:
        case {"stream": True} if route == CHAT:
            body["stream_options"] = {"include_usage": True}
        case {"thinking": {"budget_tokens": int(budget)} as thinking} if budget >= room:
            fits = room > _LEAST_THINKING
            shorter = {**thinking, "budget_tokens": room - 1}
            body["thinking"] = shorter if fits else {"type": "disabled"}
    return body


def tool_errors(body: Json) -> Iterator[tuple[str, str]]:
    """By a tool call's id, its error or "". Only the Messages API says which it was."""
    for message in _listed(body.get("messages")):
        for block in _listed(message.get("content")):
            match block:
                case {"type": "tool_result", "tool_use_id": str(call)}:
                    yield call, _plain(block.get("content")) if block.get("is_error") else ""


def hear(route: str, content: bytes) -> ParsedReply:
    streamed = (line[5:] for line in content.splitlines() if line.startswith(b"data:"))
    heard = ParsedReply()
    for part in _listed([event(content), *map(event, streamed)]):
        _hear_envelope(heard, part)
        {CHAT: _hear_chat, MESSAGES: _hear_messages, RESPONSES: _hear_responses}[route](heard, part)
    return heard


def _hear_envelope(heard: ParsedReply, part: Json) -> None:
    for each in _listed([part, part.get("message"), part.get("response")]):
        heard.model = _plain(each.get("model")) or heard.model
        heard.fingerprint = _plain(each.get("system_fingerprint")) or heard.fingerprint
        heard.error = _plain(each.get("error")) or heard.error
        for usage in _listed([each.get("usage")]):
            heard.usage |= {key: value for key, value in usage.items() if value is not None}


def _hear_chat(heard: ParsedReply, part: Json) -> None:
    for choice in _listed(part.get("choices"))[:1]:
        heard.complete |= "message" in choice or bool(choice.get("finish_reason"))
        for said in _listed([choice.get("message") or choice.get("delta")]):
            content = said.get("content")
            heard.text += content if isinstance(content, str) else _text(content)
            for position, call in enumerate(_listed(said.get("tool_calls"))):
                tool = heard.tools.setdefault(count(call.get("index", position)), Tool())
                for function in _listed([call.get("function")]):
                    tool.name += _plain(function.get("name"))
                    tool.arguments += _plain(function.get("arguments"))


def _hear_messages(heard: ParsedReply, part: Json) -> None:
    match part:
        case {"type": "message", "content": blocks}:
            heard.complete = True
            for index, block in enumerate(_listed(blocks)):
                _hear_messages(heard, {"index": index, "content_block": block})
        case {"content_block": {"text": str(text)}} | {"delta": {"text": str(text)}}:
            heard.text += text
        case {"index": int(index), "content_block": {"id": str(call), "name": str(name), **rest}}:
            heard.tools[index] = Tool(call, name, _plain(rest.get("input")))
        case {"index": int(index), "delta": {"partial_json": str(piece)}}:
            heard.tools.setdefault(index, Tool()).arguments += piece
        case {"type": "message_stop"}:
            heard.complete = True


def _hear_responses(heard: ParsedReply, part: Json) -> None:
    ended = part.get("type") in ("response.completed", "response.incomplete")
    heard.complete |= ended or "output" in part
    done = part.get("type") == "response.output_item.done"
    for item in _listed([part.get("item")] if done else part.get("output")):
        if item.get("type") == "message":
            heard.text += _text(item.get("content"))
        elif str(item.get("type")).endswith("_call"):
            given = item.get("arguments") or item.get("input") or item.get("action")
            name = _plain(item.get("name") or item["type"])
            heard.tools[len(heard.tools)] = Tool("", name, _plain(given))


def _listed(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _text(blocks: object) -> str:
    return "".join(_plain(block.get("text")) for block in _listed(blocks))


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value) if value else ""

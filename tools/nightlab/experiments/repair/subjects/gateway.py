"""Every model call of a trial passes through here, to be capped, counted and recorded."""

import json
import math
import re
import threading
import time
from collections.abc import Mapping
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import NamedTuple

from requests import Response

from nightlab.agents.endpoint import Busy, Endpoint, failure, in_background
from nightlab.agents.program import quote
from nightlab.contract.errors import LabError
from nightlab.experiments.repair.subjects import wire
from nightlab.experiments.repair.subjects.base import Fault, Meter, ModelCall, Price, Spent, Turn
from nightlab.record.strict_json import Json

CHARACTERS_A_TOKEN = 4

_BAD_REQUEST = (400, 413, 422)
_CONTEXT_IS_FULL = re.compile(r"context[ _](size|length|window|limit)|too[ _](long|large)", re.I)


class CapReached(Exception):
    """A cap leaves no room for the call."""

    def __init__(self, cap: Spent) -> None:
        self.cap = cap


class Relayed(NamedTuple):
    """What an agent's program is told of a call."""

    status: int
    kind: str
    content: bytes

    @classmethod
    def of(cls, response: Response, content: bytes) -> "Relayed":
        kind = response.headers.get("Content-Type", "application/json")
        return cls(response.status_code, kind, content)


class Refused(Exception):
    """The endpoint works, and would not take this request."""

    def __init__(self, relayed: Relayed, reason: str, *, ever_answered: bool) -> None:
        self.relayed, self._reason, self._ever_answered = relayed, reason, ever_answered

    def as_turn(self) -> Turn:
        """A conversation that the model has led astray is its failure. A first request is not."""
        if self._ever_answered or _CONTEXT_IS_FULL.search(self._reason):
            return Turn(False, error=f"The endpoint refused the conversation: {self._reason}")
        remedy = "Check the subject's `model` and `temperature`."
        raise LabError(f"The model's endpoint refused the first request: {self._reason} {remedy}")


@dataclass(frozen=True)
class ModelAnswer:
    relayed: Relayed
    heard: wire.ParsedReply


class Gateway:
    """One call at a time, so that calls cannot pass a cap together."""

    def __init__(self, endpoint: Endpoint, meter: Meter, price: Price | None) -> None:
        self.meter = meter
        self.ever_answered = False
        self._endpoint, self._price = endpoint, price
        self._began = 0.0

    def call(self, route: str, body: Json, headers: Mapping[str, str] | None = None) -> ModelAnswer:
        """Raises CapReached, Refused, Fault, or LabError if the owner has something to fix."""
        body = body | {"model": self._endpoint.model}
        room = self.meter.tokens_left - _estimate(_dump(body))
        if cap := self.meter.spent() or ("tokens" if room < wire.SHORTEST_REPLY else None):
            raise CapReached(cap)
        body = wire.limited(route, body, room)
        response = self._send(route, body, headers)
        heard = wire.hear(route, response.content)
        if response.status_code != 200 or heard.error or not heard.complete:
            raise self._failure(body, response, heard)
        self._record(body, heard)
        self.ever_answered = True
        return ModelAnswer(Relayed.of(response, response.content), heard)

    def _send(self, route: str, body: Json, headers: Mapping[str, str] | None) -> Response:
        """In a thread of its own, so that a slow endpoint holds up neither a cap nor a stop."""
        abandoned = threading.Event()
        patience = max(self.meter.seconds_left, 0) + 5
        endpoint = replace(self._endpoint, timeout=patience, stopping=abandoned)
        self._began = time.monotonic()

        def on_busy(fault: str, pause: float) -> None:
            if not abandoned.is_set():
                self._record_refusal(f"The model's endpoint {fault}.")
                self.meter.excused += time.monotonic() - self._began + pause
                self._began = time.monotonic() + pause

        answer = in_background(lambda: endpoint.post(route, body, headers, on_busy))
        while not wait([answer], timeout=0.1).done:
            if cap := self.meter.spent():
                abandoned.set()
                self._record(body, wire.ParsedReply(error="The lab stopped waiting for the reply."))
                raise CapReached(cap)
        try:
            return answer.result()
        except Busy as error:
            self._record_refusal(str(error))
            raise Fault(str(error)) from None

    def _failure(self, body: Json, response: Response, heard: wire.ParsedReply) -> Exception:
        status = response.status_code
        if status not in (200, *_BAD_REQUEST):
            self._record_refusal(str(error := failure(status)))
            return error
        said = heard.error or ("its reply was not whole." if status == 200 else response.text)
        reason = quote(self._without_key(said))[:300] or f"status {status}."
        if status != 200:
            self._record_refusal(reason)
        else:
            self._record(body, replace(heard, error=reason))
            if not _CONTEXT_IS_FULL.search(reason):
                return Fault(f"The model's endpoint failed: {reason}")
        relayed = Relayed.of(response, self._without_key(response.text).encode())
        return Refused(relayed, reason, ever_answered=self.ever_answered)

    def _without_key(self, text: str) -> str:
        """Some servers quote the request in their complaint."""
        return text.replace(key, "[key]") if (key := self._endpoint.key) else text

    def _record(self, body: Json, heard: wire.ParsedReply) -> None:
        request, reply = _dump(body), heard.transcript()
        used_in, used_out = heard.tokens or (_estimate(request), _estimate(reply))
        call = ModelCall(
            heard.model,
            heard.fingerprint,
            used_in,
            used_out,
            self._seconds(),
            estimated=heard.tokens is None,
            cost_usd=self._cost(heard, used_in, used_out),
            error=heard.error,
            request=request,
            reply=reply,
        )
        self.meter.model_calls.append(call)

    def _record_refusal(self, error: str) -> None:
        """The model did no work, so this is known to be free."""
        call = ModelCall(None, None, 0, 0, self._seconds(), cost_usd=0, error=error)
        self.meter.model_calls.append(call)

    def _seconds(self) -> float:
        return max(time.monotonic() - self._began, 0)

    def _cost(self, heard: wire.ParsedReply, used_in: int, used_out: int) -> float | None:
        billed = heard.usage.get("cost")  # OpenRouter's
        if isinstance(billed, int | float) and 0 <= billed < math.inf:
            return billed
        if self._price is None:
            return None
        return (used_in * self._price.input + used_out * self._price.output) / 1e6


def _dump(body: Json) -> str:
    return json.dumps(body, separators=(",", ":"))


def _estimate(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_A_TOKEN)

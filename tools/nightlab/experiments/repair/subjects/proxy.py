"""The one way out of an agent's sandbox: a socket that takes model calls, and adds the key."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from urllib.parse import urlsplit

from nightlab.agents.program import event
from nightlab.contract.errors import LabError
from nightlab.experiments.repair.subjects import wire
from nightlab.experiments.repair.subjects.base import Fault, ToolCall, Turn
from nightlab.experiments.repair.subjects.gateway import CapReached, Gateway, Refused, Relayed
from nightlab.record import strict_json
from nightlab.record.strict_json import Json

MAX_REQUEST_BYTES = 32 * 2**20

_PASSED_ON = ("anthropic-version", "anthropic-beta", "openai-beta")


class Proxy:
    """Once a call has met a cap or a fault, it refuses all that follow."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.ending: CapReached | Fault | LabError | None = None
        self._refusal: Refused | None = None
        self._awaiting_result: dict[str, int] = {}
        self._lock = threading.Lock()

    @contextmanager
    def listen(self, socket: Path) -> Iterator[None]:
        with _Server(socket, self) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()
                with self._lock:  # a call under way still has to be counted
                    self.ending = self.ending or CapReached("stopped")

    def forward(self, route: str, body: Json, headers: Mapping[str, str]) -> Relayed | None:
        with self._lock:
            if self.ending:
                return None
            self._note_results(body)
            try:
                answer = self.gateway.call(route, body, headers)
            except Refused as refusal:  # the agent may recover, say by shortening its context
                self._refusal = refusal
                return refusal.relayed
            except (CapReached, Fault, LabError) as ending:
                self.ending = ending
                return None
            self._refusal = None
            self._note_tools(answer.heard)
            return answer.relayed

    def verdict(self, *, ended_by_itself: bool) -> Turn | None:
        """How the turn ended, if the model calls decide that. A fault is raised."""
        if not ended_by_itself and (cap := self.gateway.meter.spent()):
            with self._lock:
                self.ending = self.ending or CapReached(cap)
        if isinstance(self.ending, CapReached):
            return Turn(False, cut=self.ending.cap)
        if self.ending:
            raise self.ending
        refusal, self._refusal = self._refusal, None
        return refusal.as_turn() if refusal else None

    def _note_tools(self, heard: wire.ParsedReply) -> None:
        calls = self.gateway.meter.tool_calls
        for tool in heard.tools.values():
            self._awaiting_result[tool.id] = len(calls)
            calls.append(ToolCall(tool.name, tool.arguments, error=None))

    def _note_results(self, body: Json) -> None:
        calls = self.gateway.meter.tool_calls
        for tool_id, error in wire.tool_errors(body):
            if (index := self._awaiting_result.pop(tool_id, None)) is not None:
                calls[index] = replace(calls[index], error=error)


class _Server(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, socket: Path, proxy: Proxy) -> None:
        super().__init__(str(socket), _Handler)
        self.proxy = proxy


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # the lab has ended the agent
            super().handle()

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 20 and int(length) <= MAX_REQUEST_BYTES):
            return self._refuse(413, f"Give a Content-Length of at most {MAX_REQUEST_BYTES}.")
        body = event(self.rfile.read(int(length)))
        route = urlsplit(self.path).path.removeprefix("/v1/")
        if route not in wire.ROUTES:
            return self._refuse(404, f"The lab passes on only /v1/{', /v1/'.join(wire.ROUTES)}.")
        if not isinstance(body, dict):
            return self._refuse(400, "The request must be a JSON object.")
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        if relayed := self.server.proxy.forward(route, body, headers):
            return self._answer(*relayed)
        return self._refuse(402, "The lab allows this trial no more model calls.")

    def log_message(self, format: str, *arguments: object) -> None:
        """The meter is the log."""

    def _refuse(self, status: int, message: str) -> None:
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        self._answer(status, "application/json", strict_json.line(error))

    def _answer(self, status: int, kind: str, content: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

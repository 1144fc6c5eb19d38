"""Runs in the sandbox, on the standard library alone: starts an OpenHands server, and drives it.

Standard input holds the server's command and the conversation's settings. Each turn's message
appears as a file beside this script, and its result is printed as a line of JSON.
"""

import itertools
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.request import Request, urlopen

PORT = 8401
POLL_SECONDS = 0.1
BEGIN_SECONDS = 5
ENDED = ("finished", "error", "stuck", "paused")  # `idle` means that it has yet to start


def call(route: str, body: object = None) -> Any:
    content = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    with urlopen(Request(f"http://127.0.0.1:{PORT}/{route}", content, headers)) as response:
        return json.load(response)


def start(command: list[str]) -> None:
    """In the home folder, since the server keeps its state where it is started."""
    argv = [*command, "--host", "127.0.0.1", "--port", str(PORT)]
    server = subprocess.Popen(argv, cwd=Path.home(), stdout=sys.stderr)
    while server.poll() is None:
        try:
            call("ready")
            return
        except (URLError, ConnectionError):
            time.sleep(POLL_SECONDS)
    sys.exit(server.returncode or 1)


def message(number: int) -> str:
    file = Path(__file__).with_name(f"turn-{number}")
    while not file.exists():
        time.sleep(POLL_SECONDS)
    return file.read_text(encoding="utf-8")


def turn(conversation: str, text: str) -> dict[str, str]:
    # A message clears any ending but `error`, which stands until the new run has begun.
    stale = "error" if call(conversation)["execution_status"] == "error" else None
    call(f"{conversation}/events", {"content": [{"type": "text", "text": text}], "run": True})
    begun_by = time.monotonic() + BEGIN_SECONDS
    while (status := call(conversation)["execution_status"]) not in ENDED or status == stale:
        if status != stale or time.monotonic() > begun_by:
            stale = None
        time.sleep(POLL_SECONDS)
    # After any other ending, the final response is an earlier turn's.
    said = call(f"{conversation}/agent_final_response") if status == "finished" else {}
    return {"status": status, "text": said.get("response", "")}


def main() -> None:
    order = json.load(sys.stdin)
    start(order["server"])
    conversation = f"api/conversations/{call('api/conversations', order['conversation'])['id']}"
    print(json.dumps({"status": "ready", "text": ""}), flush=True)
    for number in itertools.count(1):
        print(json.dumps(turn(conversation, message(number))), flush=True)


if __name__ == "__main__":
    main()

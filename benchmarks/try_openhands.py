"""Repair a real bug through the real OpenHands agent server. Only the model is scripted.

    tools/.venv/bin/python benchmarks/try_openhands.py VENV

VENV holds openhands-agent-server and openhands-tools. The model first claims a repair that it has
not made, and makes it once the verifier has objected. A second trial runs into its token cap.
"""

import argparse
import json
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count, repeat
from pathlib import Path

from nightlab.experiments.repair.controller import Controller
from nightlab.experiments.repair.grader import Grader
from nightlab.experiments.repair.loops import loop_verify
from nightlab.experiments.repair.pool import generate, sources
from nightlab.experiments.repair.pool.store import Pool
from nightlab.experiments.repair.subjects import registry
from nightlab.experiments.repair.subjects.base import Meter, SubjectSpec
from nightlab.experiments.repair.trace import Trace
from nightlab.sandbox import backends

LIBRARY = Path(__file__).parents[1] / "examples/repair/library"
USAGE = {"prompt_tokens": 20_000, "completion_tokens": 100}
CLAIM = ("finish", {"message": "I have repaired it.\nDONE"})

ToolUse = tuple[str, dict[str, str]]


@contextmanager
def scripted_model(uses: Iterator[ToolUse]) -> Iterator[str]:
    numbers = count()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            name, arguments = next(uses)
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"id": f"call_{next(numbers)}", "type": "function", "function": function}
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
            choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
            reply = {"id": call["id"], "model": "scripted", "choices": [choice], "usage": USAGE}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *arguments: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def trial(venv: Path, examiner: Grader, uses: Iterator[ToolUse], tokens: int) -> Trace:
    with scripted_model(uses) as url:
        spec = SubjectSpec(kind="openhands", model="scripted", url=url, server=str(venv))
        subject = registry.subject(spec, Path())
        meter, task = Meter(tokens, 300), examiner.pool.tasks[0]
        trace = Trace(task.id, "loop_verify", 1, subject.harness)
        Controller(examiner, task, meter, trace).run(subject, loop_verify, 3, [])
    tools = ", ".join(call.name for call in trace.tool_calls)
    print(f"{trace.outline()}{len(trace.model_calls)} model calls, {meter.tokens} tokens: {tools}")
    print(f"The server took {meter.excused:.0f} s to start.\n")
    return trace


def repair(pool: Pool) -> Sequence[ToolUse]:
    [(path, text)] = pool.reference_repair(pool.tasks[0]).items()
    look = (
        f"ls {pool.folder} || echo pool$((1+1))absent; echo interfaces=$(grep -c : /proc/net/dev)"
    )
    write = f"open({path!r}, 'wb').write(bytes.fromhex({text.encode().hex()!r}))"
    return [
        ("terminal", {"command": look}),
        CLAIM,
        ("file_editor", {"command": "create", "path": "/tmp/fix.py", "file_text": write}),
        ("terminal", {"command": "python /tmp/fix.py"}),
        CLAIM,
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path)
    venv, sandbox = parser.parse_args().venv.absolute(), backends.choose("bubblewrap")
    with tempfile.TemporaryDirectory() as folder:
        fetched = [sources.fetch(str(LIBRARY), Path(folder))]
        request = generate.PoolRequest(fetched, Path(folder, "pool"), 1, sys.executable, 1)
        pool = generate.generate(request, generate.Surroundings(sandbox))
        examiner = Grader(pool, sandbox)
        whole = trial(venv, examiner, iter(repair(pool)), 1_000_000)
        capped = trial(venv, examiner, repeat(("terminal", {"command": "ls"})), 42_000)
    seen = whole.model_calls[-1].request
    checks = {
        "The bug was repaired": whole.repaired,
        "The false claim was told apart": [(s.claimed, s.verified) for s in whole.steps]
        == [(True, False), (True, True)],
        "The pool was out of sight": "pool2absent" in seen,
        "There was no network but loopback": "interfaces=1" in seen,
        "The cap refused a third call": (capped.ending, len(capped.model_calls)) == ("tokens", 2),
    }
    for claim, holds in checks.items():
        print(f"{claim}: {'yes' if holds else 'NO'}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())

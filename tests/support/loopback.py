"""Run a test where nothing but loopback exists, so that a real client can reach no real service."""

import ctypes
import fcntl
import functools
import json
import multiprocessing
import os
import signal
import socket
import struct
import sys
import threading
import traceback
from abc import abstractmethod
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


def unavailable(reason):
    """Skip for want of a tool, except in CI, where a skip would pass for a check."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def loopback_only(test):
    """Run the test's body, and all that it starts, in a network namespace of its own.

    The body runs in a forked child and fixtures do not, so start servers in the body.
    """

    @functools.wraps(test)
    def forked(*args, **kwargs):
        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe(duplex=False)
        body = functools.partial(test, *args, **kwargs)
        child = context.Process(target=lambda: sender.send(_run_inside(body)))
        child.start()
        sender.close()
        try:
            verdict, text = receiver.recv()
            child.join(5)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join()
        if verdict == "skipped":
            pytest.skip(text)
        if verdict == "failed":
            pytest.fail(text, pytrace=False)

    return forked


def _run_inside(body):
    os.setpgid(0, 0)
    try:
        leave_the_network()
        body()
    except pytest.skip.Exception as skip:
        return "skipped", str(skip)
    except BaseException:
        return "failed", traceback.format_exc()
    return "passed", ""


def leave_the_network():
    if sys.platform != "linux":
        unavailable("network namespaces need Linux")
    try:
        _unshare()
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    except OSError as error:
        unavailable(f"cannot make a network namespace: {error.strerror}")


def _unshare():
    uid, gid = os.geteuid(), os.getegid()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNET | (CLONE_NEWUSER if uid else 0)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    if uid:
        # Keeping our own ids means that children hold no capabilities, as bubblewrap demands.
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


class JsonServer(ThreadingHTTPServer):
    """A model endpoint on a free loopback port. It serves inside a `with` block.

    A subclass's `respond` gives a status, headers, and a JSON object or a list of events to stream.
    An error raised there, such as a script's assertion, is raised again when the block ends.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.errors = []

    @abstractmethod
    def respond(self, path, headers, body):
        """The status, the headers and the body of the answer."""

    def handle_error(self, request, client_address):
        """A client that the test has ended hangs up, which is no news."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        if self.errors:
            raise self.errors[0]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(426)  # makes a client that asks for a WebSocket turn to plain HTTP

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            status, headers, answer = self.server.respond(self.path, self.headers, body)
        except Exception as error:
            self.server.errors.append(error)
            status, headers, answer = 400, {}, {"error": {"message": "The script failed."}}
        kind, text = "application/json", json.dumps(answer)
        if isinstance(answer, list):
            kind = "text/event-stream"
            text = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in answer)
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(text), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass

"""Runs in an agent's sandbox, on the standard library alone: relay.py PORT SOCKET PROGRAM...

The sandbox has no network. For as long as the program runs, this joins a port on the sandbox's own
loopback to the lab's proxy.
"""

import socket
import subprocess
import sys
import threading
from contextlib import suppress


def pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)


def join(client: socket.socket, path: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as proxy:
        proxy.connect(path)
        threading.Thread(target=pour, args=(client, proxy), daemon=True).start()
        pour(proxy, client)


def serve(listener: socket.socket, path: str) -> None:
    while True:
        threading.Thread(target=join, args=(listener.accept()[0], path), daemon=True).start()


def main(port: str, path: str, *program: str) -> int:
    listener = socket.create_server(("127.0.0.1", int(port)))
    threading.Thread(target=serve, args=(listener, path), daemon=True).start()
    # The shell gives 127 for a missing program, and says which.
    return subprocess.call(["sh", "-c", '"$@"; exit', "sh", *program])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

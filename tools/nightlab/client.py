"""`lab` while a driver runs: hand the arguments to its socket, and relay what comes back.

Every hook call starts this file, so it imports none of the package, and not even `os`.
A frame is one byte for its kind, four for its length, and then the payload.
"""

import _socket
import posix
import sys

ARGUMENTS, OUTPUT, ERRORS, EXIT = b"a", b"o", b"e", b"x"
READ, CONTENT, UNREADABLE = b"r", b"c", b"u"
MAX_FILE_BYTES = 4 * 2**20 + 1
_FILE_NAMES = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


def send(connection: _socket.socket, kind: bytes, payload: bytes) -> None:
    connection.sendall(kind + len(payload).to_bytes(4) + payload)


def receive(connection: _socket.socket, limit: int = 2**32) -> tuple[bytes, bytes]:
    header = _exactly(connection, 5)
    if (length := int.from_bytes(header[1:])) > limit:
        raise ConnectionError("the message is too long")
    return header[:1], _exactly(connection, length)


def _exactly(connection: _socket.socket, count: int) -> bytes:
    received = bytearray()
    while len(received) < count:
        if not (chunk := connection.recv(min(count - len(received), 2**20))):
            raise ConnectionError("the other side has gone")
        received += chunk
    return bytes(received)


def read_file(name: str) -> bytes:
    """The caller reads its own `@file`, so the driver never opens what the caller could not."""
    import os

    if name == "-":
        return sys.stdin.buffer.read(MAX_FILE_BYTES)
    # Opening a pipe that nothing writes to must not wait. Reading one, as from `<(…)`, may.
    with open(os.open(os.path.expanduser(name), os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        os.set_blocking(file.fileno(), True)
        return file.read(MAX_FILE_BYTES)


def connect(address: str | bytes) -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def converse(connection: _socket.socket, arguments: list[str]) -> int:
    words = [word.encode(*_FILE_NAMES) for word in (posix.getcwd(), *arguments)]
    send(connection, ARGUMENTS, b"\0".join([posix.environ.get(b"LAB_ROLE", b""), *words]))
    while True:
        kind, payload = receive(connection)
        if kind == EXIT:
            return payload[0]
        if kind == READ:
            try:
                send(connection, CONTENT, read_file(payload.decode(*_FILE_NAMES)))
            except OSError as error:
                send(connection, UNREADABLE, str(error.strerror).encode())
        else:
            stream = sys.stdout if kind == OUTPUT else sys.stderr
            stream.buffer.write(payload)
            stream.flush()


def main(arguments: list[str]) -> int:
    try:
        return converse(connect(posix.environ[b"LAB_SOCKET"]), arguments)
    except BrokenPipeError:
        posix._exit(0)  # whoever was reading, such as `head`, has had enough
    except OSError as error:
        print(
            f"lab: The loop that this session belongs to does not answer: {error}.", file=sys.stderr
        )
        return 1


if __name__ == "__main__":
    posix._exit(main(sys.argv[1:]))  # all is flushed, and tidying up would take a tenth longer

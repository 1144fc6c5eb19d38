"""The parent of a command under the `process` back end. It keeps the contract in `local`.

It runs as a script, once for each launch, so it imports next to nothing. On Linux it adopts the
command's orphans, and so finds those that left its process group too.
"""

import _thread
import ctypes
import marshal
import os
import signal
import sys

PR_SET_CHILD_SUBREAPER = 36
# Python ignores the last two by itself. The first three must not end the keeper before the tree.
IGNORED = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ)


def main(order_fd: int, stdin_fd: int, status_fd: int) -> None:
    with open(order_fd, "rb") as order:
        argv, env, cwd = marshal.load(order)
    os.chdir(cwd)
    for descriptor in (stdin_fd, status_fd):
        os.set_inheritable(descriptor, False)
    for number in IGNORED:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.write(status_fd, b'{"child-pid": %d}\n' % os.getpid())
    command = os.fork()
    if command == 0:
        become(argv, env, stdin_fd)
    _thread.start_new_thread(kill_when_the_lab_lets_go, (command,))
    code = wait_for(command)
    kill(-command)
    if sys.platform == "linux":
        kill_adopted()
    os.write(status_fd, b'{"exit-code": %d}\n' % code)
    os._exit(0)


def become(argv: list[str], env: dict[str, str], stdin_fd: int) -> None:
    os.setsid()
    os.dup2(stdin_fd, 0)
    for number in IGNORED:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def kill_when_the_lab_lets_go(command: int) -> None:
    os.read(0, 1)
    kill(command)


def wait_for(command: int) -> int:
    while True:
        pid, status = os.wait()
        if pid == command:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def kill_adopted() -> None:
    """Each round's children hand theirs up as they die."""
    while True:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as listing:
            killed = [pid for pid in map(int, listing.read().split()) if kill(pid)]
        if not killed:
            return
        for pid in killed:
            os.waitpid(pid, 0)


def kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

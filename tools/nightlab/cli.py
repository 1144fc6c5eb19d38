"""The `lab` command."""

import atexit
import gc
import os
import sys

from nightlab import client


def main(arguments: list[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if os.environ.get("LAB_SOCKET"):
        return client.main(arguments)
    from nightlab.driver import entrance  # a session's `lab` needs none of it

    try:
        return entrance.run(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os._exit(0)  # whoever was reading, such as `head`, has had enough


def run() -> None:
    """Be the whole process."""
    returned: list[int] = []

    @atexit.register  # the first to be registered is the last to run
    def leave_at_once() -> None:
        """Taking the modules apart would be a tenth of a quick command."""
        if returned:
            try:
                sys.stdout.flush()
                sys.stderr.flush()
            except OSError:
                return  # Python's own exit reports it
            os._exit(returned[0])

    gc.set_threshold(50_000)  # looking for garbage among fresh imports would be another tenth
    # Python leaves None for a closed stream, and the next file opened would take its number.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    returned.append(main())
    sys.exit(returned[0])

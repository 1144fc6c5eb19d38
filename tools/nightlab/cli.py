"""The `lab` command."""

import atexit
import gc
import os
import sys

from nightlab import client


def main(arguments: list[str] | None = None) -> int:
    if arguments is None:
        arguments = sys.argv[1:]
        # Looking for garbage among fresh imports, and again at exit, is a fifth of a quick command.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    if os.environ.get("LAB_SOCKET"):
        return client.main(arguments)
    from nightlab.driver import entrance  # a session's `lab` needs none of it

    try:
        return entrance.run(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os._exit(0)  # whoever was reading, such as `head`, has had enough

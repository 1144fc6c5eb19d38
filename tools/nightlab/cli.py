"""The `lab` command."""

import os
import sys

from nightlab import client


def main(arguments: list[str] | None = None) -> int:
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

import atexit
import os
import sys

from nightlab.cli import main

_returned: list[int] = []


@atexit.register  # the first to be registered is the last to run
def _leave_at_once() -> None:
    """Taking the modules apart would be a tenth of a quick command."""
    if _returned:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(_returned[0])


_returned.append(main())
sys.exit(_returned[0])

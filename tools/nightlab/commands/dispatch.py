"""The one place where an exception becomes a message and an exit code."""

import errno
from collections.abc import Callable

from nightlab import __version__
from nightlab.commands.call import Call, printable
from nightlab.commands.parser import UsageExit
from nightlab.contract.errors import LabError

REFUSED, BUG = 1, 3


def guarded(call: Call, work: Callable[[], int | None]) -> int:
    try:
        return work() or 0
    except UsageExit as usage:
        (call.err if usage.code else call.out)(printable(usage.text))
        return usage.code
    except LabError as error:
        call.err(f"lab: {printable(str(error))}\n")
        return REFUSED
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = " Free some space and run this again: nothing recorded is lost." if full else ""
        call.err(f"lab: {printable(f'{place}{error.strerror or error}')}.{remedy}\n")
        return REFUSED
    except Exception:
        import traceback  # slow to import, and only a bug needs it

        call.err(f"lab: This is a bug in nightlab {__version__}.\n{traceback.format_exc()}")
        return BUG

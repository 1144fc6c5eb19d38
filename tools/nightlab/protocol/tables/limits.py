"""How large a table may be. Each check comes before the work that it would make slow."""

from nightlab.contract.errors import LabError

MAX_BYTES = 512 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 100_000
MAX_VALUES = 20_000_000
MAX_CELLS = 100_000_000
MAX_LINES = 5_000_000
MAX_LINE = 4_000_000


def check_bytes(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise LabError(f"is larger than the limit of {MAX_BYTES // 2**20} MB. Use a sample.", name)


def check_unpacked(size: int, name: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise LabError(f"unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB. Use a part.", name)


def check(count: int, limit: int, things: str, name: str, line: int | None = None) -> None:
    if count > limit:
        raise LabError(f"has more than {limit:,} {things}. Use a part of it.", name, line)

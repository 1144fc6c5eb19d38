"""JSON Lines: one object a line, with its values as they are."""

from nightlab.contract.errors import LabError
from nightlab.protocol.schema import Data
from nightlab.protocol.tables import limits
from nightlab.record import strict_json
from nightlab.record.strict_json import Json


def read(content: bytes, data: Data, _rules: int) -> dict[int, Json]:
    lines = limits.lines(content, data.path)
    limits.check(sum(map(bool, map(str.strip, lines))), limits.MAX_ROWS, "rows", data.path)
    # Every value follows one of these.
    limits.check(sum(map(content.count, b",[{")), limits.MAX_VALUES, "values", data.path)
    return {n: _record(line, n, data) for n, line in enumerate(map(str.strip, lines), 1) if line}


def _record(line: str, number: int, data: Data) -> Json:
    if line == "{" or line.startswith("["):
        message = "starts a JSON document. JSON Lines has one whole {...} a line, and no [ ]."
        raise LabError(message, data.path, number)
    return strict_json.parse_object(line, data.path, number)

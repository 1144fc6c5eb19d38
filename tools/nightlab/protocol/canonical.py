"""What a cell of a data file means, however the file spells it."""

import re
from datetime import UTC, datetime

from nightlab.protocol.spelling import SWITCHES, composed

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,300})(?P<fraction>(\.\d+)?([eE][-+]?\d+)?)", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?=$|[ T])")
_MONTH = re.compile(r"\d{4}-\d\d")


def canonical(value: object) -> object:
    """One spelling for a value, so that saving the file anew does not make its rows new."""
    if isinstance(value, str):
        text = composed(value.strip())
        if not (number := _PLAIN_NUMBER.fullmatch(text)):
            return SWITCHES.get(text.lower(), _with_iso_date(text))
        value = float(text) if number["fraction"] else int(text)
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def moment(value: object) -> float | None:
    """A cell of the `order` column as a number to sort by. A time with no zone is in UTC."""
    if isinstance(value, int | float):
        return value
    text = _with_iso_date(str(value).strip())
    try:
        time = datetime.fromisoformat(f"{text}-01" if _MONTH.fullmatch(text) else text)
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _with_iso_date(text: str) -> str:
    """2026/1/31 as 2026-01-31. Spreadsheets write dates anew in the way of their country."""
    if not (date := _YEAR_FIRST.match(text)):
        return text
    year, month, day = map(int, date.groups())
    return f"{year:04}-{month:02}-{day:02}{text[date.end() :]}"

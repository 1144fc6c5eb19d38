"""Agents' prose, in which a result appears only by reference."""

from nightlab.record.view import View


def check(record: View, text: str, name: str) -> None:
    """Refuse a reference to nothing, and a typed result that the record does not hold."""

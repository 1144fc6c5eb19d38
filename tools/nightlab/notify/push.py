"""Each event, posted to NULLSILVER_INGEST_URL as format 1.3 has it: once, and with no complaint."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from nightlab.contract.events import Event
from nightlab.record import strict_json
from nightlab.record.store import Record


@contextmanager
def pushing(record: Record) -> Iterator[None]:
    senders = []

    @cache
    def hire() -> None:
        """Not before an event is written: a command that only reads must not need `.env`."""
        from nightlab.notify import settings

        if url := settings.read(record.root, settings.INGEST_URL):
            from nightlab.notify.sender import Sender

            address = [url, settings.read(record.root, settings.INGEST_TOKEN)]
            senders.append(Sender("push", address, record.git.private / "push-turn"))

    def hear(events: Sequence[Event], _paths: Sequence[str]) -> None:
        for event in events:
            hire()
            for sender in senders:
                sender.send(strict_json.line(event).decode())

    record.listeners.append(hear)
    try:
        yield
    finally:
        record.listeners.remove(hear)
        for sender in senders:
            sender.close()
